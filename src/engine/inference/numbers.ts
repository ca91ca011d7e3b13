import { decimalType, MAX_DIGITS, TEXT } from '../types/rules.js';

/** A double holds any decimal with this many digits exactly. */
export const DOUBLE_DIGITS = 15;
/** What Python writes in JSON for numbers that JSON cannot spell. */
export const NON_FINITE = 'NaN|-?Infinity';
const IS_NON_FINITE = new RegExp(`^(?:${NON_FINITE})$`);
const PARTS = /^-?(\d+)(?:\.(\d+))?(?:[eE]([-+]?\d+))?$/;

/** The digits that a number needs before and after the point. */
export function sizeOf(text: string): { digits: number; scale: number } {
  const [, whole = '', fraction = '', exponent = '0'] = PARTS.exec(text) ?? [];
  const leadingZeros = (whole + fraction).search(/[1-9]|$/);
  const shift = Number(exponent);
  return { digits: Math.max(0, whole.length + shift - leadingZeros), scale: Math.max(0, fraction.length - shift) };
}

/** Whether the nearest double prints as the same number. */
export function survivesDouble(text: string): boolean {
  const significant = (spelling: string): string => spelling.replace(/[eE].*|[-.]/g, '').replace(/^0+|0+$/g, '');
  const double = Number(text);
  const printed = String(double);
  return Number.isFinite(double) && (printed === text || significant(printed) === significant(text));
}

/** The precision and scale that a column's numbers need, measured on their text so that no digit is lost. */
export class NumberRange {
  digits = 1;
  scale = 0;
  hasExponent = false;
  fitsBigint = true;
  fitsDouble = true;
  hasNonFinite = false;

  static covering(ranges: readonly NumberRange[]): NumberRange {
    const all = new NumberRange();
    for (const range of ranges) {
      all.digits = Math.max(all.digits, range.digits);
      all.scale = Math.max(all.scale, range.scale);
      all.hasExponent ||= range.hasExponent;
      all.hasNonFinite ||= range.hasNonFinite;
      all.fitsBigint &&= range.fitsBigint;
      all.fitsDouble &&= range.fitsDouble;
    }
    return all;
  }

  /** `text` is a number as JSON, or Python's JSON, spells it. */
  add(text: string): void {
    if (IS_NON_FINITE.test(text)) {
      this.hasNonFinite = true;
      return;
    }
    const { digits, scale } = sizeOf(text);
    const hasExponent = /e/i.test(text);
    this.digits = Math.max(this.digits, digits);
    this.scale = Math.max(this.scale, scale);
    this.hasExponent ||= hasExponent;
    if (digits > 18) this.fitsBigint &&= /^-?\d{19}$/.test(text) && BigInt.asIntN(64, BigInt(text)) === BigInt(text);
    if (hasExponent || text.length > DOUBLE_DIGITS) this.fitsDouble &&= survivesDouble(text);
  }

  /** The narrowest type that holds them all exactly. */
  get type(): string {
    if (this.hasNonFinite || this.digits + this.scale > MAX_DIGITS) return this.fitsDouble ? 'DOUBLE' : TEXT;
    if (this.scale > 0) return decimalType(this.digits, this.scale);
    return this.fitsBigint ? 'BIGINT' : 'HUGEINT';
  }

  /** Whether DuckDB's JSON parser, which reads all but 64-bit integers as doubles, gives them exactly. */
  get survivesParsing(): boolean {
    if (this.hasExponent) return false;
    return this.scale === 0 ? this.fitsBigint : this.digits + this.scale <= DOUBLE_DIGITS;
  }

  /** Whether a long number that matches `pattern` changes this range unless a double holds it. */
  get checksDouble(): boolean {
    return this.fitsDouble && this.digits + this.scale > DOUBLE_DIGITS;
  }

  /** A regular expression for numbers that need no more digits than this range has. With no `point`, for whole ones. */
  pattern(point: string | undefined): string {
    const bigint = this.fitsBigint && this.digits > 18 ? '(?!9\\d{18})' : '';
    const fraction = point && this.scale > 0 ? `(?:[${point}]\\d{1,${Math.min(this.scale, 400)}})?` : '';
    const words = this.hasNonFinite ? `|${NON_FINITE}` : '';
    return `-?${bigint}(?:0|[1-9]\\d{0,${Math.min(this.digits - 1, 400)}})${fraction}${words}${this.#scientific(point)}`;
  }

  /** More choices for `pattern`: numbers such as `1.5e-05`, with as many digits as each exponent leaves room for. */
  #scientific(point: string | undefined): string {
    if (!this.hasExponent) return '';
    const choices: string[] = [];
    const largest = Math.min(this.digits - 1, this.fitsBigint ? 17 : MAX_DIGITS);
    for (let shift = -Math.min(this.scale, MAX_DIGITS); shift <= largest; shift++) {
      const room = Math.min(this.scale + shift, DOUBLE_DIGITS + 2);
      const fraction = point && room > 0 ? `(?:[${point}]\\d{1,${room}})?` : '';
      choices.push(`${fraction}[eE]${shift < 0 ? '-' : '[+]'}0?${Math.abs(shift)}`);
    }
    return `|-?[1-9](?:${choices.join('|')})`;
  }
}
