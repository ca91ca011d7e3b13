import { literal, literals } from '../../sql/quote.js';
import { escapeRegExp } from '../../support/messages.js';
import { INSTANT, TEXT } from '../types/rules.js';
import { anyCase, formatPattern, ISO_DATE, MINUTES, SECONDS, ZONE } from './dates.js';
import { DOUBLE_DIGITS, NumberRange } from './numbers.js';

/** One way to interpret a column of text, such as "numbers with a decimal comma" or "day/month/year". */
export interface Interpretation {
  /** The option that selects this interpretation when several fit. */
  readonly setting?: string;
  readonly type: string;
  fits(text: string): boolean;
  /** Records a value that fits. */
  add(text: string): void;
  /** A regular expression for values that fit and would not change the inferred type. */
  pattern(): string;
  /** SQL from the text to the value. */
  sql(text: string, type: string): string;
}

const whole = (pattern: string): RegExp => new RegExp(`^(?:${pattern})$`);

function fixedInterpretation(type: string, pattern: string): Interpretation {
  const expression = whole(pattern);
  return {
    type,
    fits: (text) => expression.test(text),
    add: () => {},
    pattern: () => pattern,
    sql: (text, target) => `cast(${text} as ${target})`,
  };
}

export const BOOLEAN = fixedInterpretation('BOOLEAN', anyCase('true|false'));
export const LOOSE_BOOLEAN = fixedInterpretation('BOOLEAN', anyCase('true|false|yes|no|[01]|t|f|y|n'));
export const TIME = fixedInterpretation('TIME', `(?:${MINUTES}|\\d:[0-5]\\d)(?:${SECONDS})?`);
export const UUID = fixedInterpretation('UUID', '[\\da-fA-F]{8}(?:-[\\da-fA-F]{4}){3}-[\\da-fA-F]{12}');
export const ISO_DAY = fixedInterpretation('DATE', ISO_DATE);
export const ISO_LOCAL = fixedInterpretation('TIMESTAMP', `${ISO_DATE}(?:[T ]${MINUTES}(?:${SECONDS})?)?`);
export const ISO_INSTANT = fixedInterpretation(INSTANT, `${ISO_DATE}[T ]${MINUTES}(?:${SECONDS})?${ZONE}`);
/** For a declared instant, where a time without a zone is UTC. */
export const ISO_ANY = fixedInterpretation(INSTANT, `${ISO_DATE}(?:[T ]${MINUTES}(?:${SECONDS})?${ZONE}?)?`);
/** For a declared date, which spreadsheets and drivers often give a time of midnight. */
export const ISO_MIDNIGHT = fixedInterpretation(
  'DATE',
  `${ISO_DATE}(?:[T ]00:00(?::00(?:\\.0+)?)?(?:Z|\\+00(?::?00)?)?)?`,
);
/** RFC 3339 allows nanoseconds, leap seconds and times of day with a zone, which no type holds. */
export const ANY_TIME = fixedInterpretation(
  TEXT,
  `${ISO_DATE}|(?:${ISO_DATE}[T ])?${MINUTES}(?::(?:[0-5]\\d|60)(?:\\.\\d+)?)?${ZONE}?`,
);

/** Other ways to write a negative number: with a Unicode minus, in parentheses, or with a trailing minus. */
const ODD_SIGN = /^[−(](.*?)\)?$|^(.*)-$/;

const PLAIN_NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+)?$/;

/** How a spreadsheet saves a number of 12 digits or more that it shows in the general format, as in 4.00012E+15. */
export const ROUNDED = '[1-9](?:[.,]\\d{1,5})?E[+](?:1[1-9]|2\\d)';
const LONG_INTEGER = '[1-9]\\d{10}\\d*';
const [IS_ROUNDED, IS_LONG_INTEGER] = [whole(ROUNDED), whole(LONG_INTEGER)];

export class NumberInterpretation implements Interpretation {
  readonly range = new NumberRange();
  readonly setting: string;
  hasGroups = false;
  hasPoint = false;
  /** Whether a value such as `1.234` was seen, whose one separator could also be the decimal mark. */
  hasLoneGroup = false;
  /** The value most like a rounded id, and whether there are whole ones too. */
  rounded: string | undefined;
  hasLongInteger = false;
  #hasOddSigns = false;
  readonly #point: string;
  readonly #group: string;
  readonly #groupMarks: RegExp;
  readonly #expression: RegExp;

  /** A `declared` number may also be spelled `007`, `+5`, `.5`, `(5)`, `5-` or `1 000`, which would otherwise be text. */
  constructor(point: '.' | ',', declared = false) {
    this.setting = `decimal: "${point}"`;
    this.#point = point;
    // Spreadsheets in many languages group thousands with a no-break space.
    this.#group = `${point === '.' ? ',' : '.'}\u00a0\u202f${declared ? " '’\u2009" : ''}`;
    this.#groupMarks = new RegExp(`[${this.#group}]`, 'g');
    const [mark, grouped] = [`[${point}]`, `[1-9]\\d{0,2}(?:[${this.#group}]\\d{3})+`];
    const unsigned = `(?:(?:\\d+|${grouped})(?:${mark}\\d+)?|${mark}\\d+)(?:[eE][-+]?\\d+)?`;
    // A bare exponent is more often a code, such as 2310009E13, than a number.
    this.#expression = declared
      ? whole(`[-−+]?${unsigned}|\\(${unsigned}\\)|${unsigned}-`)
      : whole(`[-−]?(?:0|[1-9]\\d*|${grouped})(?:${mark}\\d+(?:[eE][-+]?\\d{1,3})?|[eE][-+]\\d{1,3})?`);
  }

  get type(): string {
    return this.range.type;
  }

  /** Whether `rounded` has the six digits that a spreadsheet leaves. */
  get isSurelyRounded(): boolean {
    return this.rounded?.length === '4.00012E+15'.length;
  }

  fits(text: string): boolean {
    return this.#expression.test(text);
  }

  /** The number as JSON would spell it. */
  plain(text: string): string {
    if (this.#point === '.' && PLAIN_NUMBER.test(text)) return text;
    const dotted = text.replace(ODD_SIGN, '-$1$2').replace(this.#groupMarks, '').replace(this.#point, '.');
    return dotted.replace(/^(?:\+|(-))?0*(\d)?/, (_, sign = '', first = '0') => sign + first);
  }

  add(text: string): void {
    this.hasGroups ||= text.search(this.#groupMarks) >= 0;
    this.hasLoneGroup ||= this.hasGroups && /^\D?\d+[.,]\d{3}$/.test(text) && !text.includes(this.#point);
    this.#hasOddSigns ||= ODD_SIGN.test(text);
    this.hasPoint ||= text.includes(this.#point);
    if (IS_ROUNDED.test(text) && text.length > (this.rounded?.length ?? 0)) this.rounded = text;
    this.hasLongInteger ||= IS_LONG_INTEGER.test(text);
    this.range.add(this.plain(text));
  }

  pattern(): string {
    const { digits, scale } = this.range;
    const unseen = [
      this.range.hasExponent && !this.isSurelyRounded ? `(?!${ROUNDED}$)` : '',
      digits > 10 && !this.hasLongInteger ? `(?!${LONG_INTEGER}$)` : '',
    ];
    const ungrouped = `${unseen.join('')}(?:${this.range.pattern(this.hasPoint ? this.#point : undefined)})`;
    if (!this.hasGroups || digits + scale > DOUBLE_DIGITS) return ungrouped;
    const tooLong = `(?![\\d${this.#group}]{${digits + Math.floor((digits - 1) / 3) + 1}})`;
    const fraction = this.hasPoint && scale > 0 ? `(?:[${this.#point}]\\d{1,${scale}})?` : '';
    const notLone = this.hasLoneGroup ? '' : `(?!\\d+[${this.#group[0]}]\\d{3}$)`;
    return `${ungrouped}|-?${tooLong}${notLone}[1-9]\\d{0,2}(?:[${this.#group}]\\d{3})+${fraction}`;
  }

  sql(text: string, type: string): string {
    if (type === TEXT) return text;
    const signed = this.#hasOddSigns ? `regexp_replace(${text}, ${literal(ODD_SIGN.source)}, '-\\1\\2')` : text;
    const ungrouped = this.hasGroups ? `translate(${signed}, ${literal(this.#group)}, '')` : signed;
    return `cast(${this.#point === ',' ? `replace(${ungrouped}, ',', '.')` : ungrouped} as ${type})`;
  }
}

const CLOCKS = [' %H:%M', ' %H:%M:%S', ' %I:%M %p', ' %I:%M:%S %p'];

/** Every column tries the same few formats, so their large expressions are built once. */
const dateExpressions = new Map<string, { pattern: string; expression: RegExp }>();

function dateExpression(format: string): { pattern: string; expression: RegExp } {
  let found = dateExpressions.get(format);
  if (!found) {
    const pattern = formatPattern(format);
    found = { pattern, expression: whole(pattern) };
    dateExpressions.set(format, found);
  }
  return found;
}

const dateOutlines = new Map<string, RegExp>();
const FIELD_OUTLINES: Record<string, string> = {
  '%Y': '\\d{4}',
  '%m': '\\d\\d?',
  '%d': '\\d\\d?',
  '%b': '[A-Za-z]{3,9}',
};

/** A small expression for how a date in this format starts. It rules out most texts before a large one is compiled. */
function dateOutline(format: string): RegExp {
  let outline = dateOutlines.get(format);
  if (!outline) {
    const known = format.replace(/%[^Ymdb].*/s, '');
    outline = new RegExp(`^${known.replace(/%.|[^%]+/g, (token) => FIELD_OUTLINES[token] ?? escapeRegExp(token))}`);
    dateOutlines.set(format, outline);
  }
  return outline;
}

/** Dates in one `strptime` format, with or without a time of day after them. */
export class DateInterpretation implements Interpretation {
  readonly setting: string;
  readonly #format: string;
  readonly #clocks = new Set<string>();

  constructor(format: string) {
    this.setting = `date_format: "${format}"`;
    this.#format = format;
  }

  get type(): string {
    if (this.#format.includes('%z')) return INSTANT;
    return /%[HI]/.test(this.#format + [...this.#clocks].join()) ? 'TIMESTAMP' : 'DATE';
  }

  /** Whether the day and the month could stand in each other's place. */
  get maySwap(): boolean {
    return /^%[dm].%[dm]/.test(this.#format);
  }

  /** The time format that follows the date in this text, which is '' if none does. */
  clockOf(text: string): string | undefined {
    if (!dateOutline(this.#format).test(text)) return undefined;
    return (text.includes(':') ? ['', ...CLOCKS] : ['']).find((clock) =>
      dateExpression(this.#format + clock).expression.test(text),
    );
  }

  fits(text: string): boolean {
    return this.clockOf(text) !== undefined;
  }

  add(text: string): void {
    this.#clocks.add(this.clockOf(text) ?? '');
  }

  pattern(): string {
    return [...this.#clocks].map((clock) => dateExpression(this.#format + clock).pattern).join('|') || '(?!)';
  }

  sql(text: string, type: string): string {
    const spellings = new Set(['%b', '%B'].map((month) => this.#format.replace(/%[bB]/, month)));
    const formats = [...spellings].flatMap((format) =>
      [...new Set(['', ...this.#clocks])].map((clock) => format + clock),
    );
    return `cast(strptime(${text}, [${literals(formats)}]) as ${type})`;
  }
}

/** A sheet's dates: some are date cells, which arrive as ISO 8601, and the rest were typed as text in one format. */
export class MixedDateInterpretation extends DateInterpretation {
  readonly #cells: Interpretation;
  #seen = ISO_DAY;

  constructor(format: string, cells: Interpretation) {
    super(format);
    this.#cells = cells;
  }

  override get type(): string {
    return super.type === 'DATE' ? this.#seen.type : super.type;
  }

  override fits(text: string): boolean {
    return this.#cells.fits(text) || super.fits(text);
  }

  override add(text: string): void {
    if (!this.#cells.fits(text)) super.add(text);
    else if (!ISO_DAY.fits(text)) this.#seen = this.#cells;
  }

  override pattern(): string {
    return `${this.#seen.pattern()}|${super.pattern()}`;
  }

  override sql(text: string, type: string): string {
    const isCell = `regexp_full_match(${text}, ${literal(this.#seen.pattern())})`;
    return `if(${isCell}, ${this.#seen.sql(text, type)}, ${super.sql(text, type)})`;
  }
}

/**
 * The date formats that are tried without `date_format`. Two-digit years are left out, since `03-04-05` is ambiguous.
 */
export const DATE_FORMATS = [
  ...['-', '/', '.'].flatMap((mark) => [
    ['%Y', '%m', '%d'].join(mark),
    ['%d', '%m', '%Y'].join(mark),
    ['%m', '%d', '%Y'].join(mark),
  ]),
  '%d-%b-%Y',
  '%d %b %Y',
  '%b %d, %Y',
  '%b %d %Y',
];
