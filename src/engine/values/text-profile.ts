import { capacityOf, INSTANT, isInteger, isNumeric, MOST_DIGITS, TEXT, typeLabel } from '../types.js';
import { excerpt } from '../words.js';
import { sizeOf, survivesDouble } from './numbers.js';
import {
  ANY_TIME,
  BOOLEAN,
  DATE_FORMATS,
  DateReading,
  ISO_ANY,
  ISO_DAY,
  ISO_INSTANT,
  ISO_LOCAL,
  ISO_MIDNIGHT,
  LOOSE_BOOLEAN,
  NumberReading,
  type Reading,
  TIME,
  UUID,
} from './readings.js';

/** How a file spells its values. */
export interface Conventions {
  decimal?: '.' | ',';
  /** A `strptime` format. */
  dateFormat?: string;
  /** Among semicolons `1.234` may be a thousand; among commas `"1,2"` may be a list. */
  delimiter?: string;
  /** The type was declared by a source, not a user, so a valid time that it cannot hold makes the column text. */
  keepsAnyTime?: boolean;
}

export interface Verdict {
  type: string;
  /** SQL from the column's text to its values. */
  sql(text: string): string;
  untyped?: boolean;
  /** Why the column stays text although it looks like something else, and what would settle it. */
  doubt?: string;
}

const INTEGER_BITS: Record<string, number> = { SMALLINT: 16, INTEGER: 32, BIGINT: 64, HUGEINT: 128 };

/** Whether a text is a number in a spreadsheet's dress, such as `$5`, `5%`, `(5)` or `５`. */
function isDressedNumber(text: string): boolean {
  return /[^-\d.,]|-$/.test(text) && /^[-−(]?(\p{Sc} ?)?-?[\d.,]*\d( ?[\p{Sc}%])?[-)]?$/u.test(text.normalize('NFKC'));
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

const JSON_TEXT: Reading = { ...BOOLEAN, type: 'JSON', fits: isJson, pattern: () => '(?!)' };

function readingsFor(declared: string | undefined, { decimal, dateFormat }: Conventions): Reading[] {
  const numbers = (decimal ? [decimal] : (['.', ','] as const)).map((mark) => new NumberReading(mark, !!declared));
  const dates = (dateFormat ? [dateFormat] : DATE_FORMATS).map((format) => new DateReading(format));
  if (declared === undefined) {
    const iso = [ISO_DAY, ISO_LOCAL, ISO_INSTANT];
    return dateFormat ? [...dates, BOOLEAN, ...numbers, ...iso] : [BOOLEAN, ...numbers, ...iso, ...dates];
  }
  if (declared === 'DECIMAL' || isNumeric(declared)) return numbers;
  const iso = { DATE: ISO_MIDNIGHT, TIMESTAMP: ISO_LOCAL, [INSTANT]: ISO_ANY }[declared];
  if (iso) return dateFormat ? [...dates, iso] : [iso, ...dates];
  return { BOOLEAN: [LOOSE_BOOLEAN], TIME: [TIME], UUID: [UUID], JSON: [JSON_TEXT] }[declared] ?? [];
}

/** Whether a declared type holds a number without rounding or overflow. */
function holdsNumber(type: string, number: string): boolean {
  if (type === 'DOUBLE') return survivesDouble(number);
  const { digits, scale } = sizeOf(number.replace(/(\.\d*?)0+(?=$|e)/i, '$1').replace(/\.(?!\d)/, ''));
  const room = capacityOf(type);
  if (!room) return digits + scale <= MOST_DIGITS;
  if (digits > room.digits || scale > room.scale) return false;
  if (!isInteger(type) || digits < room.digits) return true;
  const whole = /^(-?\d+)(\.0*)?$/.exec(number)?.[1];
  return whole !== undefined && BigInt.asIntN(INTEGER_BITS[type] ?? 0, BigInt(whole)) === BigInt(whole);
}

/** Finds the type of a column of text, by keeping the readings that every value so far allows. */
export class TextProfile {
  readonly declared: string | undefined;
  readonly #conventions: Conventions;
  #readings: Reading[];
  #example: string | undefined;
  #padded = false;
  #hasEmpty = false;
  #typedValues = 0;
  /** A value that turned a column of numbers or dates into text, as the label of a totals row does. */
  #spoiler: string | undefined;

  constructor(conventions: Conventions, declared?: string) {
    this.declared = declared;
    this.#conventions = conventions;
    this.#readings = readingsFor(declared, conventions);
    if (conventions.keepsAnyTime && /^(DATE|TIME)/.test(declared ?? '')) this.#readings.push(ANY_TIME);
  }

  /** Whether no value but the empty one has been added. */
  get isEmpty(): boolean {
    return this.#example === undefined;
  }

  /** Why a value cannot go in this column, which only a declared type can cause. */
  misfit(text: string): string | undefined {
    if (this.declared === undefined || this.declared === TEXT || text === '') return undefined;
    if (this.#allowing(text).length > 0) return undefined;
    return `${excerpt(text)} does not fit ${typeLabel(this.declared)}`;
  }

  add(text: string): void {
    this.#hasEmpty ||= text === '';
    if (text === '') return;
    const value = unpadded(text);
    const readings = this.#allowing(text);
    if (readings.length > 0) this.#typedValues++;
    else if (this.#readings.length > 0 && this.#isOutOfPlace(value)) this.#spoiler = value;
    this.#readings = readings;
    for (const reading of this.#readings) reading.add(value);
    this.#padded ||= value !== text;
    if (this.#example === undefined || /^-?\d+$/.test(this.#example)) this.#example = value;
  }

  /**
   * A regular expression for the values that need no `add`; undefined once that is all of them.
   * `end` matches what follows a value.
   */
  pattern(end: string): string | undefined {
    if (this.#example === undefined) return this.#hasEmpty ? '' : '(?!)';
    if (this.#readings.length === 0) return undefined;
    const pad = this.#padded ? ' *' : '';
    // The last resort takes whatever the others do, and so need not be tried beside them.
    const readings = this.#readings.filter((reading, index) => index === 0 || reading !== ANY_TIME);
    const [first, ...others] = new Set(readings.map((reading) => `${pad}(?:${this.#limited(reading)})${pad}`));
    return `(?:${others.map((other) => `(?=${other}${end})`).join('')}${first})${this.#hasEmpty ? '?' : ''}`;
  }

  verdict(): Verdict {
    const asText: Verdict = { type: TEXT, sql: (text) => text };
    if (this.#example === undefined && this.declared === undefined) return { ...asText, untyped: !this.#hasEmpty };
    const [first] = this.#readings;
    if (this.#spoiler !== undefined) {
      // No declared type reads a currency or a percent sign.
      const remedy = /\d.*[\p{Sc}%]|\p{Sc}.*\d/u.test(this.#spoiler)
        ? 'declare it text under columns, and take the sign off in SQL'
        : 'declare its type under columns';
      return { ...asText, doubt: `it holds ${excerpt(this.#spoiler)}; ${remedy}` };
    }
    if (!first || first === ANY_TIME) return asText;
    const example = excerpt(this.#example ?? '');
    if (this.#example !== undefined && this.#isDoubtful(first)) {
      const settings = this.#readings.map((reading) => reading.setting).join(' or ');
      return { ...asText, doubt: `${example} can be read in more than one way; set ${settings}` };
    }
    const type = this.declared === undefined || this.declared === 'DECIMAL' ? first.type : this.declared;
    if (type === TEXT) return { ...asText, doubt: 'no numeric type holds all its digits' };
    return { type, sql: (text) => first.sql(`nullif(${this.#padded ? `trim(${text}, ' ')` : text}, '')`, type) };
  }

  #isOutOfPlace(value: string): boolean {
    return isDressedNumber(value) || (this.#typedValues >= 3 && /^\D*$|^#/.test(value));
  }

  #allowing(text: string): Reading[] {
    const value = unpadded(text);
    return this.#readings.filter((reading) => {
      if (!reading.fits(value)) return false;
      if (this.declared === undefined) return true;
      if (reading instanceof NumberReading) return holdsNumber(this.declared, reading.plain(value));
      return !(reading instanceof DateReading && this.declared === 'DATE' && reading.clockOf(value));
    });
  }

  /** A range learned from `1.50` or `2147483647` would also let `1.55` or `2147483648` by. */
  #limited(reading: Reading): string {
    const room = this.declared === undefined ? undefined : capacityOf(this.declared);
    if (!room || !(reading instanceof NumberReading)) return reading.pattern();
    const { digits, scale } = reading.range;
    const safeDigits = isInteger(this.declared ?? '') ? room.digits - 1 : room.digits;
    if (digits <= safeDigits && scale <= room.scale) return reading.pattern();
    return safeDigits > 0 ? `-?[1-9]\\d{0,${safeDigits - 1}}` : '(?!)';
  }

  #isDoubtful(first: Reading): boolean {
    const { decimal, dateFormat, delimiter } = this.#conventions;
    const hasRival = this.#readings.length > 1;
    if (first instanceof DateReading) return hasRival && !dateFormat;
    if (!(first instanceof NumberReading) || decimal || !(first.hasPoint || first.hasGroups)) return false;
    if (first.setting.includes('.')) return hasRival && (first.hasGroups || delimiter === ';');
    return this.declared === undefined && (delimiter === ',' || !first.hasPoint);
  }
}

function unpadded(text: string): string {
  return text.slice(text.search(/[^ ]|$/), text.search(/(?<! ) *$/));
}
