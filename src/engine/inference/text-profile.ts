import { literals } from '../../sql/quote.js';
import { escapeRegExp, excerpt } from '../../support/messages.js';
import { capacityOf, INSTANT, isInteger, isNumeric, MAX_DIGITS, TEXT, typeLabel } from '../types/rules.js';
import {
  ANY_TIME,
  BOOLEAN,
  DATE_FORMATS,
  DateInterpretation,
  type Interpretation,
  ISO_ANY,
  ISO_DAY,
  ISO_INSTANT,
  ISO_LOCAL,
  ISO_MIDNIGHT,
  LOOSE_BOOLEAN,
  MixedDateInterpretation,
  NumberInterpretation,
  TIME,
  UUID,
} from './interpretations.js';
import { LongIds } from './long-ids.js';
import { type NumberRange, sizeOf, survivesDouble } from './numbers.js';
import type { ValueRule } from './plan.js';
import { MANY_VALUES, Strays } from './stray-values.js';

/** How a file spells its values. */
export interface Conventions {
  decimal?: '.' | ',';
  /** A `strptime` format. */
  dateFormat?: string;
  /** Whether dates in ISO 8601 may stand among those in `dateFormat`. */
  hasDateCells?: boolean;
  /** The file's delimiter. With semicolons `1.234` may be a thousand; with commas `"1,2"` may be a list. */
  delimiter?: string;
  /** Texts that stand for null. */
  nullValues?: readonly string[];
  /** The type was declared by a source, not a user, so a valid time that it cannot hold makes the column text. */
  keepsAnyTime?: boolean;
}

export interface Verdict {
  type: string;
  /** SQL from the column's text to its values. */
  sql(text: string): string;
  /** As `sql`, converting to a wider type or to text. */
  sqlAs(text: string, type: string): string;
  range?: NumberRange;
  untyped?: boolean;
  /** Why the column stays text although it looks like another type, and which option would decide it. */
  doubt?: string;
}

const INTEGER_BITS: Record<string, number> = { SMALLINT: 16, INTEGER: 32, BIGINT: 64, HUGEINT: 128 };

const NON_FINITE_TEXT = /^[-+]?(nan|inf(inity)?)$/i;

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

const JSON_TEXT: Interpretation = { ...BOOLEAN, type: 'JSON', fits: isJson, pattern: () => '(?!)' };

function readingsFor(
  declared: string | undefined,
  { decimal, dateFormat, hasDateCells }: Conventions,
): Interpretation[] {
  const numbers = (decimal ? [decimal] : (['.', ','] as const)).map(
    (mark) => new NumberInterpretation(mark, !!declared),
  );
  const dates = (dateFormat ? [dateFormat] : DATE_FORMATS).map((format) => new DateInterpretation(format));
  // A date cell has no zone, and cannot be told from text that has the year first and the month last.
  const mixed = (cells: Interpretation): Interpretation[] =>
    hasDateCells && dateFormat && !/%z|^%Y-%d/.test(dateFormat) ? [new MixedDateInterpretation(dateFormat, cells)] : [];
  if (declared === undefined) {
    const iso = [ISO_DAY, ISO_LOCAL, ISO_INSTANT];
    return dateFormat
      ? [...dates, BOOLEAN, ...numbers, ...iso, ...mixed(ISO_LOCAL)]
      : [BOOLEAN, ...numbers, ...iso, ...dates];
  }
  if (declared === 'DECIMAL' || isNumeric(declared)) return numbers;
  const iso = { DATE: ISO_MIDNIGHT, TIMESTAMP: ISO_LOCAL, [INSTANT]: ISO_ANY }[declared];
  if (iso) return dateFormat ? [...dates, iso, ...mixed(iso)] : [iso, ...dates];
  return { BOOLEAN: [LOOSE_BOOLEAN], TIME: [TIME], UUID: [UUID], JSON: [JSON_TEXT] }[declared] ?? [];
}

/** Whether a declared type holds a number without rounding or overflow. */
function holdsNumber(type: string, number: string): boolean {
  if (type === 'DOUBLE') return survivesDouble(number);
  const { digits, scale } = sizeOf(number.replace(/(\.\d*?)0+(?=$|e)/i, '$1').replace(/\.(?!\d)/, ''));
  const room = capacityOf(type);
  if (!room) return digits + scale <= MAX_DIGITS;
  if (digits > room.digits || scale > room.scale) return false;
  if (!isInteger(type) || digits < room.digits) return true;
  const whole = /^(-?\d+)(\.0*)?$/.exec(number)?.[1];
  return whole !== undefined && BigInt.asIntN(INTEGER_BITS[type] ?? 0, BigInt(whole)) === BigInt(whole);
}

/** Infers the type of a column of text, by keeping the interpretations that fit every value so far. */
export class TextProfile {
  readonly declared: string | undefined;
  readonly #conventions: Conventions;
  #interpretations: Interpretation[];
  #example: string | undefined;
  #padded = false;
  #hasEmpty = false;
  #typedValues = 0;
  #isEmpty = true;
  /** Kept until a value is added. */
  #rule: ValueRule | undefined;
  readonly #passed = new Set<string>();
  readonly #strays = new Strays();
  readonly #ids = new LongIds();

  constructor(conventions: Conventions, declared?: string) {
    this.declared = declared;
    this.#conventions = conventions;
    this.#interpretations = readingsFor(declared, conventions);
    if (conventions.keepsAnyTime && /^(DATE|TIME)/.test(declared ?? '')) this.#interpretations.push(ANY_TIME);
  }

  /** Whether only empty values have been added. */
  get isEmpty(): boolean {
    return this.#isEmpty;
  }

  /** Whether its values so far, but for a few strays, have a type other than text. */
  get hasType(): boolean {
    return this.#typedValues > 0 && this.#interpretations.length > 0;
  }

  /** A long id that a spreadsheet has rounded, if one stands among whole ones. */
  get roundedId(): string | undefined {
    const [first] = this.#interpretations;
    const isAmongIds = first instanceof NumberInterpretation && first.hasLongInteger && first.range.scale === 0;
    return isAmongIds && this.declared !== 'DOUBLE' ? first.rounded : this.#ids.rounded;
  }

  /** The option that the values stand in for, if some of them alone might leave it open. */
  get inferredSetting(): string | undefined {
    const [first] = this.#interpretations;
    const { decimal, dateFormat, delimiter } = this.#conventions;
    if (this.#typedValues === 0) return undefined;
    if (first instanceof DateInterpretation) return first.maySwap && !dateFormat ? first.setting : undefined;
    if (!(first instanceof NumberInterpretation) || decimal) return undefined;
    const hasDoubtfulPoint = first.hasPoint && (delimiter === ';' || first.setting.includes(','));
    return first.hasGroups || hasDoubtfulPoint ? first.setting : undefined;
  }

  /** Whether the values so far can be read in more than one way. */
  get isAmbiguous(): boolean {
    const [first] = this.#interpretations;
    return first !== undefined && this.#typedValues > 0 && this.#isDoubtful(first);
  }

  /** Whether they have ruled out all ways but one. */
  get isSettled(): boolean {
    return this.#interpretations.length === 1 && !this.isAmbiguous;
  }

  emptyCopy(): TextProfile {
    return new TextProfile(this.#conventions, this.declared);
  }

  /** Why a value cannot go in this column, which only a declared type can cause. */
  misfit(text: string): string | undefined {
    if (this.declared === undefined || this.declared === TEXT || text === '') return undefined;
    if (this.#isPassed(text) || this.#allowing(text).length > 0) return undefined;
    return `${excerpt(text)} does not fit ${typeLabel(this.declared)}`;
  }

  add(text: string): void {
    this.#rule = undefined;
    this.#hasEmpty ||= text === '';
    if (text === '') return;
    if (this.#isPassed(text)) {
      this.#passed.add(text);
      return;
    }
    this.#isEmpty = false;
    const value = unpadded(text);
    if (this.declared === undefined) this.#ids.add(value, this.#interpretations.length === 0);
    if (this.#interpretations.length === 0) return;
    const interpretations = this.#allowing(text);
    if (interpretations.length === 0) {
      // The interpretations survive a few stray values, to find out whether the column would have a type without them.
      if (!this.#strays.add(text)) this.#interpretations = [];
      return;
    }
    this.#typedValues++;
    this.#interpretations = interpretations;
    for (const interpretation of this.#interpretations) interpretation.add(value);
    this.#padded ||= value !== text;
    if (this.#example === undefined || /^-?\d+$/.test(this.#example)) this.#example = value;
  }

  /** The values that need no `add`; undefined once that is all of them. */
  rule(): ValueRule | undefined {
    if (!this.#isEmpty && this.#interpretations.length === 0) return this.#ids.rule;
    this.#rule ??= this.#newRule();
    return this.#rule;
  }

  #newRule(): ValueRule {
    const choices = [...this.#passed, ...this.#strays.texts].map(escapeRegExp);
    if (this.#hasEmpty) choices.push('');
    if (this.#typedValues >= (this.declared === undefined ? MANY_VALUES : 1)) {
      const pad = this.#padded ? ' *' : '';
      // The last interpretation accepts all that the others do, so it need not be tried while they remain.
      const interpretations = this.#interpretations.filter(
        (interpretation, index) => index === 0 || interpretation !== ANY_TIME,
      );
      const [first, ...others] = new Set(interpretations.map((one) => `${pad}(?:${this.#limited(one)})${pad}`));
      choices.push(`${others.map((other) => `(?=${other}$)`).join('')}${first}`);
    }
    const checksDouble = this.#interpretations.some(
      (one) => one instanceof NumberInterpretation && one.range.checksDouble,
    );
    return { pattern: choices.length > 0 ? choices.join('|') : '(?!)', checksDouble };
  }

  /** `isShared` says that the values came from several files. */
  verdict(isShared = false): Verdict {
    const [first] = this.#interpretations;
    const { type, doubt } = this.#finding(isShared);
    const { nullValues = [] } = this.#conventions;
    const sqlAs = (text: string, target: string): string => {
      const value = nullValues.length > 0 ? `if(trim(${text}, ' ') in (${literals(nullValues)}), null, ${text})` : text;
      if (target === TEXT) return value;
      const trimmed = this.#padded ? `trim(${value}, ' ')` : value;
      // In a wide table, `nullif` costs more than all the rest.
      const filled = this.#hasEmpty ? `nullif(${trimmed}, '')` : trimmed;
      return first && !this.isEmpty ? first.sql(filled, target) : `cast(${filled} as ${target})`;
    };
    const untyped = this.isEmpty && this.declared === undefined ? !this.#hasEmpty : undefined;
    const range = first instanceof NumberInterpretation ? first.range : undefined;
    return { type, doubt, untyped, range, sqlAs, sql: (text) => sqlAs(text, type) };
  }

  #finding(isShared: boolean): Pick<Verdict, 'type' | 'doubt'> {
    const asText = (doubt?: string): Pick<Verdict, 'type' | 'doubt'> => ({ type: TEXT, doubt });
    if (this.#isEmpty && this.declared === undefined) return asText();
    if (this.#strays.texts.size > 0) {
      const example = this.#strays.example(this.#typedValues);
      return asText(example === undefined ? undefined : `it holds ${excerpt(example)}; ${remedyFor(example)}`);
    }
    const [first] = this.#interpretations;
    if (!first || first === ANY_TIME) return asText();
    if (this.#example !== undefined && this.isAmbiguous) {
      const settings = this.#interpretations.map((interpretation) => interpretation.setting).join(' or ');
      return asText(`${excerpt(this.#example)} can be read in more than one way; set ${settings}`);
    }
    if (!this.declared && first instanceof NumberInterpretation && first.isSurelyRounded && first.range.scale === 0)
      return asText(
        `${excerpt(`${first.rounded}`)} may be an id that a spreadsheet has rounded; if not, declare it double`,
      );
    if (isShared && this.#mayBorrowMark(first))
      return asText('its files may differ in their decimal mark; set decimal: "," if they do not, or read them apart');
    const type = this.declared === undefined || this.declared === 'DECIMAL' ? first.type : this.declared;
    return type === TEXT ? asText('no numeric type holds all its digits') : { type };
  }

  /** In a tab-separated file, `1.234` is a thousand only if a decimal comma was seen, perhaps in another file. */
  #mayBorrowMark(first: Interpretation): boolean {
    const { decimal, delimiter } = this.#conventions;
    return (
      first instanceof NumberInterpretation &&
      first.setting.includes(',') &&
      first.hasLoneGroup &&
      !decimal &&
      delimiter !== ';'
    );
  }

  /** Whether inference ignores a value: one that stands for null, or NaN in a declared double. */
  #isPassed(text: string): boolean {
    if (this.#conventions.nullValues?.includes(unpadded(text))) return true;
    return this.declared === 'DOUBLE' && NON_FINITE_TEXT.test(text);
  }

  #allowing(text: string): Interpretation[] {
    const value = unpadded(text);
    return this.#interpretations.filter((interpretation) => {
      if (!interpretation.fits(value)) return false;
      if (this.declared === undefined) return true;
      if (interpretation instanceof NumberInterpretation)
        return holdsNumber(this.declared, interpretation.plain(value));
      return !(
        interpretation instanceof DateInterpretation &&
        this.declared === 'DATE' &&
        interpretation.clockOf(value)
      );
    });
  }

  /** A pattern inferred from `1.50` or `2147483647` would also match `1.55` or `2147483648`. */
  #limited(interpretation: Interpretation): string {
    const room = this.declared === undefined ? undefined : capacityOf(this.declared);
    if (!room || !(interpretation instanceof NumberInterpretation)) return interpretation.pattern();
    const { digits, scale } = interpretation.range;
    const safeDigits = isInteger(this.declared ?? '') ? room.digits - 1 : room.digits;
    if (digits <= safeDigits && scale <= room.scale) return interpretation.pattern();
    return safeDigits > 0 ? `-?[1-9]\\d{0,${safeDigits - 1}}` : '(?!)';
  }

  #isDoubtful(first: Interpretation): boolean {
    const { decimal, dateFormat, delimiter } = this.#conventions;
    const hasRival = this.#interpretations.length > 1;
    if (first instanceof DateInterpretation) return hasRival && !dateFormat;
    if (!(first instanceof NumberInterpretation) || decimal || !(first.hasPoint || first.hasGroups)) return false;
    if (first.setting.includes('.')) return hasRival && (first.hasGroups || delimiter === ';');
    return this.declared === undefined && (delimiter === ',' || !first.hasPoint);
  }
}

function unpadded(text: string): string {
  if (!text.startsWith(' ') && !text.endsWith(' ')) return text;
  return text.slice(text.search(/[^ ]|$/), text.search(/(?<! ) *$/));
}

function remedyFor(value: string): string {
  // No declared type reads a currency or a percent sign.
  if (/\d.*[\p{Sc}%]|\p{Sc}.*\d/u.test(value)) return 'declare it text under columns, and take the sign off in SQL';
  if (/^\P{L}*\d\P{L}*$/u.test(value.normalize('NFKC')) && !/^(#|0000)/.test(value))
    return 'declare its type under columns';
  return 'list that under null_values if it stands for no value, or declare its type under columns';
}
