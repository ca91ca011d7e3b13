import { DataError } from '../../support/errors.js';
import { ISO_DATE, MINUTES, SECONDS, ZONE } from '../inference/dates.js';
import { NumberRange } from '../inference/numbers.js';
import type { ValuePlan, ValueRule } from '../inference/plan.js';
import { INSTANT, TEXT } from '../types/rules.js';
import { JSON_STRING } from './text.js';

const MAX_LEVELS = 100;
/** An object with more distinct keys than this is a dictionary rather than a record. */
export const MAX_MEMBERS = 1500;

/** `local` is a timestamp without a zone. */
export type StringKind = 'date' | 'local' | 'instant' | 'other';

const LOCAL = `${ISO_DATE}T${MINUTES}${SECONDS}`;
const TIME_PATTERNS = { date: ISO_DATE, local: LOCAL, instant: `${LOCAL}${ZONE}` };
const TIME_KINDS = (['date', 'local', 'instant'] as const).map(
  (kind) => [kind, new RegExp(`^"${TIME_PATTERNS[kind]}"$`)] as const,
);
const TOKEN = new RegExp(String.raw`${JSON_STRING}|[{}[\]]|[^\s"{}[\],:]+`, 'g');

/** The types and members that have been seen at one path in many JSON documents. */
export class Shape {
  hasBooleans = false;
  numbers: NumberRange | undefined;
  readonly strings = new Set<StringKind>();
  /** Set once an object has been seen here, in order of first appearance. Empty for a dictionary. */
  members: Map<string, Shape> | undefined;
  /** The values of a dictionary: an object with more distinct keys than a record may have. */
  entries: Shape | undefined;
  /** Set once an array has been seen here. */
  elements: Shape | undefined;
  readonly #bySpelling = new Map<string, Shape>();
  #lostExactness = false;
  #hasRepeatedKey = false;
  readonly #maxMembers: number;

  constructor(maxMembers = MAX_MEMBERS) {
    this.#maxMembers = maxMembers;
  }

  /** Adds one valid JSON document to the shape, given as UTF-8 bytes in a Latin-1 string. */
  learn(bytes: string): void {
    const tokens = bytes.match(TOKEN) ?? [];
    this.#learn(tokens, 0, 0);
  }

  get isNested(): boolean {
    return this.members !== undefined || this.elements !== undefined;
  }

  /** Whether an object here might have the same key twice. */
  get mayRepeatKeys(): boolean {
    return this.#hasRepeatedKey || this.entries !== undefined || this.#bySpelling.size !== (this.members?.size ?? 0);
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

  /** The values that would leave this shape as it is. `guard` may add a rule for a member's value. */
  plan(guard?: (member: Shape) => ValueRule | undefined): ValuePlan {
    const { hasBooleans, numbers, strings } = this;
    const times = TIME_KINDS.filter(([kind]) => strings.has(kind)).map(([kind]) => TIME_PATTERNS[kind]);
    return {
      hasBooleans,
      strings: strings.has('other') ? 'any' : times.length > 0 ? { pattern: times.join('|') } : undefined,
      numbers: numbers && { pattern: numbers.pattern('.'), checksDouble: numbers.checksDouble },
      elements: this.elements?.plan(),
      entries: this.entries?.plan(),
      members:
        this.members &&
        [...this.#bySpelling].map(([key, shape]) => ({
          key: key.slice(1, -1),
          value: shape.plan(),
          guard: guard?.(shape),
        })),
      mayRepeatKeys: this.#hasRepeatedKey,
    };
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
      const spellings = new Set<string>();
      while (tokens[next] !== '}') {
        if (spellings.size === spellings.add(tokens[next] as string).size) this.#hasRepeatedKey = true;
        next = this.#member(tokens[next] as string).#learn(tokens, next + 1, depth + 1);
      }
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
    if (members.size <= this.#maxMembers) return shape;
    this.#lostExactness = !this.survivesParsing;
    members.clear();
    this.#bySpelling.clear();
    this.entries = new Shape();
    return this.entries;
  }
}
