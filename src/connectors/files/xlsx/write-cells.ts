import type { Column } from '../../../engine/frame/relation.js';
import { isoTimestamp } from '../../../engine/json/output.js';
import { capacityOf, INSTANT, isFloat } from '../../../engine/types/rules.js';
import { ident } from '../../../sql/quote.js';
import { FIRST_DAY, MAX_NUMBER_DIGITS } from './limits.js';

/** SQL that spells a column's values as a sheet's cells, so that DuckDB's threads write the XML. */

export interface CellWriter {
  /** The number format that shows its cells. */
  format: string;
  /** SQL for a value as text. */
  text: string;
  /** SQL for the XML of a cell from the end of its attributes on; null for no value. */
  xml: string;
  /** SQL for whether a time cell has a fraction of a second, which `format` would round away. */
  hasFraction?: string;
}

const TEXT_FORMAT = '@';
const MICROSECONDS_A_DAY = 86_400_000_000;
const EPOCH = '1899-12-30';
const NEEDS_ESCAPE = String.raw`[&<>\x00-\x08\x0b-\x1f\x{fffe}\x{ffff}]|_[xX]`;
const NOT_IN_XML = String.raw`[\x00-\x08\x0b-\x1f\x{fffe}\x{ffff}]`;

/**
 * A character that XML cannot hold is written as `_x000D_`, so text of that form has its first `_` escaped too.
 * LibreOffice also decodes shorter ones, as in `icon_x2_dark`.
 */
function escaped(text: string): string {
  const marked = `regexp_replace(${text}, '_([xX][0-9A-Fa-f])', '_x005F_\\1', 'g')`;
  const safe = `replace(replace(replace(${marked}, '&', '&amp;'), '<', '&lt;'), '>', '&gt;')`;
  const each = `if(regexp_matches(letter, '${NOT_IN_XML}'), printf('_x%04X_', unicode(letter)), letter)`;
  return `case
    when not regexp_matches(${text}, '${NEEDS_ESCAPE}') then ${text}
    when not regexp_matches(${text}, '${NOT_IN_XML}') then ${safe}
    else array_to_string(list_transform(string_split(${safe}, ''), lambda letter: ${each}), '') end`;
}

export const textCell = (text: string): string =>
  `' t="inlineStr"><is><t xml:space="preserve">' || ${escaped(text)} || '</t></is></c>'`;

/** `fits` says which values a cell holds exactly. The others are text. */
function typed(format: string, text: string, stored: string, fits?: string): CellWriter {
  const cell = `'><v>' || ${stored} || '</v></c>'`;
  const asText = `' t="inlineStr"><is><t>' || ${text} || '</t></is></c>'`;
  return { format, text, xml: fits ? `if(${fits}, ${cell}, ${asText})` : cell };
}

export function cellWriter({ name, type }: Column): CellWriter {
  const value = ident('source', name);
  const text = `cast(${value} as varchar)`;
  const capacity = capacityOf(type);
  if (capacity) return exactNumber(value, capacity);
  if (isFloat(type)) {
    const spelled = `replace(replace(${text}, 'inf', 'Infinity'), 'nan', 'NaN')`;
    return typed('General', spelled, text, `isfinite(${value})`);
  }
  if (type === 'BOOLEAN')
    return { format: 'General', text, xml: `' t="b"><v>' || cast(${value} as tinyint) || '</v></c>'` };
  const hasDay = `${value} >= '${FIRST_DAY}' and cast(${value} as date) < date '10000-01-01'`;
  if (type === 'DATE') return typed('yyyy-mm-dd', text, `(${value} - date '${EPOCH}')`, hasDay);
  const inMilliseconds = `not regexp_matches(${text}, '\\.\\d{4}')`;
  const time = (format: string, shown: string, stored: string, fits: string): CellWriter => ({
    ...typed(format, shown, stored, fits),
    hasFraction: `if(${fits}, epoch_us(${value}) % 1000000 <> 0, false)`,
  });
  if (type === 'TIME') return time('hh:mm:ss', text, `(epoch_us(${value}) / ${MICROSECONDS_A_DAY})`, inMilliseconds);
  if (type.startsWith('TIMESTAMP')) {
    const days = `((epoch_us(${value}) - epoch_us(timestamp '${EPOCH}')) / ${MICROSECONDS_A_DAY})`;
    const isExact = type === 'TIMESTAMP_NS' ? inMilliseconds : `epoch_us(${value}) % 1000 = 0`;
    const format = `yyyy-mm-dd hh:mm:ss${type === INSTANT ? ' "UTC"' : ''}`;
    return time(format, isoTimestamp(value), days, `if(${hasDay}, ${isExact}, false)`);
  }
  const shown = type === 'BLOB' ? `to_base64(${value})` : text;
  return { format: TEXT_FORMAT, text: shown, xml: textCell(shown) };
}

function exactNumber(value: string, { digits, scale }: { digits: number; scale: number }): CellWriter {
  const plain = `cast(${value} as varchar)`;
  // DuckDB leaves out the zero of 0.5 when the type has no room for one.
  const text = digits === 0 ? `replace(${plain}, '.', '0.')` : plain;
  const significant = `ltrim(replace(${scale > 0 ? `rtrim(${text}, '0')` : text}, '.', ''), '-0')`;
  const isShort = `abs(cast(${value} as double)) < 1e${MAX_NUMBER_DIGITS - scale - 1}`;
  const fits = `${isShort} or length(${significant}) <= ${MAX_NUMBER_DIGITS}`;
  // In the general format, a number of 12 digits is shown as 4.00012E+11.
  const format = scale > MAX_NUMBER_DIGITS ? 'General' : (0).toFixed(scale);
  return typed(format, text, text, digits + scale > MAX_NUMBER_DIGITS ? fits : undefined);
}
