import { DataError } from '../../support/errors.js';
import { escapeRegExp } from '../../support/messages.js';
import { ISO_DATE, MINUTES, SECONDS, ZONE } from '../inference/dates.js';
import { NumberRange } from '../inference/numbers.js';
import { INSTANT, TEXT } from '../types/rules.js';
import { KeyOrder } from './key-order.js';
import { JSON_STRING } from './text.js';

export const MAX_LEVELS = 100;
/** An object with more distinct keys than this is a dictionary rather than a record. */
export const MAX_MEMBERS = 1500;

/** `local` is a timestamp without a zone. */
export type StringKind = 'date' | 'local' | 'instant' | 'other';

const LOCAL = `${ISO_DATE}T${MINUTES}${SECONDS}`;
const PLAIN = '[^"\\\\\\0-\\x1f]*';
const HEX = '[\\da-fA-F]';
const ESCAPE = `\\\\(?:["\\\\/bfnrt]|u(?![dD][89a-fA-F])${HEX}{4}|u[dD][89abAB]${HEX}{2}\\\\u[dD][c-fC-F]${HEX}{2})`;
const STRING_PATTERNS: Record<StringKind, string> = {
  date: `"${ISO_DATE}"`,
  local: `"${LOCAL}"`,
  instant: `"${LOCAL}${ZONE}"`,
  other: `"${PLAIN}(?:${ESCAPE}${PLAIN})*"`,
};
const TIME_KINDS = (['date', 'local', 'instant'] as const).map(
  (kind) => [kind, new RegExp(`^${STRING_PATTERNS[kind]}$`)] as const,
);
const TOKEN = new RegExp(String.raw`${JSON_STRING}|[{}[\]]|[^\s"{}[\],:]+`, 'g');

/** The types and members that have been seen at one path in many JSON documents. */
export class Shape {
  hasBooleans = false;
  numbers: NumberRange | undefined;
  readonly strings = new Set<StringKind>();
  /** Set once an object has been seen here, in order of first appearance. Empty for a dictionary. */
  members: Map<string, Shape> | undefined;
  /** The values of a dictionary: an object with more than `MAX_MEMBERS` distinct keys. */
  entries: Shape | undefined;
  /** Set once an array has been seen here. */
  elements: Shape | undefined;
  readonly #bySpelling = new Map<string, Shape>();
  #lostExactness = false;
  /** The keys, as written, in an order that every object so far has followed; undefined once there is none. */
  #order: KeyOrder | undefined = new KeyOrder();

  /** Adds one valid JSON document to the shape, given as UTF-8 bytes in a Latin-1 string. */
  learn(bytes: string): void {
    const tokens = bytes.match(TOKEN) ?? [];
    this.#learn(tokens, 0, 0);
  }

  get isNested(): boolean {
    return this.members !== undefined || this.elements !== undefined;
  }

  /** Whether an object here might have the same key twice. It cannot if the keys always come in one order. */
  get mayRepeatKeys(): boolean {
    return this.#order === undefined || this.#bySpelling.size !== (this.members?.size ?? 0);
  }

  /** How many of boolean, number and string have been seen. */
  get scalarKinds(): number {
    return Number(this.hasBooleans) + Number(this.numbers !== undefined) + Number(this.strings.size > 0);
  }

  /** The narrowest type for the scalars seen here; undefined if there were none. */
  scalarType(withTimes = true): string | undefined {
    if (this.scalarKinds !== 1) return this.scalarKinds === 0 ? undefined : TEXT;
    if (this.hasBooleans) return 'BOOLEAN';
    if (this.numbers) return this.numbers.type;
    const [kind = 'other', ...others] = this.strings;
    if (!withTimes || others.length > 0) return TEXT;
    return { date: 'DATE', local: 'TIMESTAMP', instant: INSTANT, other: TEXT }[kind];
  }

  /** Whether DuckDB's JSON parser gives every number here and below exactly. If not, use `markNumbers`. */
  get survivesParsing(): boolean {
    const below = [...(this.members?.values() ?? []), this.entries, this.elements];
    const own = !this.#lostExactness && (this.numbers?.survivesParsing ?? true);
    return own && below.every((shape) => shape?.survivesParsing ?? true);
  }

  /** Whether fractions at or below this path are mixed with other scalars, and so become text as written. */
  get spellsNumbers(): boolean {
    const below = [...(this.members?.values() ?? []), this.entries, this.elements];
    return (Boolean(this.numbers?.scale) && this.scalarType() === TEXT) || below.some((shape) => shape?.spellsNumbers);
  }

  /** A regular expression for values that are valid JSON and would leave this shape as it is. */
  pattern(space: string): string {
    const kinds = this.strings.has('other') ? (['other'] as const) : [...this.strings];
    const choices = kinds.map((kind) => STRING_PATTERNS[kind]);
    if (this.numbers) choices.push(this.numbers.pattern());
    if (this.hasBooleans) choices.push('true|false');
    if (this.members) choices.push(this.objectPattern(space));
    if (this.elements) {
      choices.push(`\\[${space}(?:${this.elements.pattern(space)}${space}(?:,${space}(?![\\] \\t])|(?=\\])))*\\]`);
    }
    return `(?:${[...choices, 'null'].join('|')})`;
  }

  /** `guard` may add a lookahead that a member's value must also satisfy. */
  objectPattern(space: string, guard: (member: Shape) => string = () => ''): string {
    const spellings = this.#order?.keys ?? [...this.#bySpelling.keys()];
    const named = spellings.map((key) => [escapeRegExp(key), this.#bySpelling.get(key) as Shape] as const);
    const members = (this.entries ? [[STRING_PATTERNS.other, this.entries] as const] : named).map(
      ([key, shape]) => `${key}${space}:${space}${guard(shape)}${shape.pattern(space)}`,
    );
    const end = `${space}(?:,${space}(?=")|(?=\\}))`;
    if (this.#order) return `\\{${space}${members.map((member) => `(?:${member}${end})?`).join('')}\\}`;
    return `\\{${space}(?:(?:${members.join('|') || '(?!)'})${end})*\\}`;
  }

  /** Adds the value that starts at token `at` to the shape, and returns the index after it. */
  #learn(tokens: readonly string[], at: number, depth: number): number {
    const token = tokens[at] as string;
    if (token !== '{' && token !== '[') {
      this.#learnScalar(token);
      return at + 1;
    }
    if (depth >= MAX_LEVELS) throw new DataError(`the record is nested more than ${MAX_LEVELS} levels deep`);
    let next = at + 1;
    if (token === '[') {
      this.elements ??= new Shape();
      while (tokens[next] !== ']') next = this.elements.#learn(tokens, next, depth + 1);
    } else {
      this.members ??= new Map();
      const spellings: string[] = [];
      while (tokens[next] !== '}') {
        spellings.push(tokens[next] as string);
        next = this.#member(tokens[next] as string).#learn(tokens, next + 1, depth + 1);
      }
      if (this.entries || !this.#order?.add(spellings)) this.#order = undefined;
    }
    return next + 1;
  }

  #learnScalar(token: string): void {
    if (token.startsWith('"')) {
      if (this.strings.has('other')) return;
      this.strings.add((/^"\d{4}-/.test(token) && TIME_KINDS.find(([, kind]) => kind.test(token))?.[0]) || 'other');
    } else if (token === 'true' || token === 'false') {
      this.hasBooleans = true;
    } else if (token !== 'null') {
      this.numbers ??= new NumberRange();
      this.numbers.add(token);
    }
  }

  #member(spelling: string): Shape {
    const known = this.entries ?? this.#bySpelling.get(spelling);
    if (known) return known;
    const members = this.members as Map<string, Shape>;
    // Copying through a buffer also frees the large string that the key was sliced from.
    const bytes = Buffer.from(spelling, 'latin1');
    const key = JSON.parse(bytes.toString()) as string;
    const shape = members.get(key) ?? new Shape();
    members.set(key, shape);
    this.#bySpelling.set(bytes.toString('latin1'), shape);
    if (members.size <= MAX_MEMBERS) return shape;
    this.#lostExactness = !this.survivesParsing;
    members.clear();
    this.#bySpelling.clear();
    this.entries = new Shape();
    return this.entries;
  }
}
