import { ConfigError } from '../engine/errors.js';
import { literal } from '../engine/sql.js';
import { anyDate } from '../transform/field-map/cells.js';

const TOKENS = new Map(Object.entries({ yyyy: '%Y', yy: '%y', MMMM: '%B', MMM: '%b', MM: '%m', dd: '%d' }));

/** A format such as `yyyy-MM-dd`, as strftime spells it. */
export function strftimeFormat(format: string): string {
  return format.replace(/%|([A-Za-z])\1*/g, (token) => {
    const field = token === '%' ? '%%' : TOKENS.get(token);
    if (field) return field;
    throw new ConfigError(`a date format cannot hold "${token}"`, { hint: `Use ${[...TOKENS.keys()].join(', ')}.` });
  });
}

/** A trimmed cell's date in a format; null if it is no date. */
export function formattedDate(cell: string, format: string): string {
  return `strftime(${anyDate(cell)}, ${literal(strftimeFormat(format))})`;
}

/** The day here, as YYYY-MM-DD. */
export function localToday(): string {
  const now = new Date();
  return new Date(now.getTime() - now.getTimezoneOffset() * 60_000).toISOString().slice(0, 10);
}
