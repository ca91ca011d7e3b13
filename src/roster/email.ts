import { nearestHint } from '../transform/field-map/apply.js';
import { BLANK, once } from '../transform/field-map/cells.js';
import { formatSql, parseFormat, placeholdersOf } from '../transform/field-map/format.js';
import type { FieldOptions } from '../transform/field-map/mapping.js';
import { emailField } from './checks.js';
import { formattedDate } from './dates.js';
import type { Source } from './source.js';

/** Letters that are not a plain one with an accent. */
const SPELLED_OUT = { æ: 'ae', œ: 'oe', ß: 'ss', þ: 'th', ø: 'o', đ: 'd', ð: 'd', ł: 'l', ı: 'i' };

function transliterated(cell: string): string {
  const spell = (text: string, [letter, plain]: [string, string]): string =>
    `replace(${text}, '${letter}', '${plain}')`;
  return Object.entries(SPELLED_OUT).reduce(spell, `strip_accents(${cell})`);
}

/** SQL for a student's address. If a placeholder is unknown it is blank, and `fault` says why. */
export function emailAddress(options: FieldOptions, pupils: Source): { sql: string; fault?: string } {
  const { format, sanitize, transliterate, derived_dates: derived } = emailField.parse(options);
  const dates = new Map(Object.entries(derived ?? {}).map(([name, date]) => [name.toLowerCase(), date]));
  for (const { column } of dates.values()) pupils.require(column);
  const parts = parseFormat(format.toLowerCase());
  const unknown = placeholdersOf(parts).find((name) => !dates.has(name) && !pupils.has(name));
  if (unknown !== undefined) {
    const hint = nearestHint(unknown, [...dates.keys(), ...pupils.names]);
    return { sql: BLANK, fault: `the placeholder {${unknown}} is not a column, so the address is blank${hint}` };
  }
  const sql = formatSql(parts, (name) => {
    const date = dates.get(name);
    const value = date
      ? once(pupils.trimmed(date.column), (cell) => formattedDate(cell, date.date_format))
      : pupils.trimmed(name);
    const lower = transliterate ? transliterated(`lower(${value})`) : `lower(${value})`;
    return sanitize ? `regexp_replace(${lower}, '[^a-z0-9]', '', 'g')` : `replace(${lower}, ' ', '')`;
  });
  return { sql };
}
