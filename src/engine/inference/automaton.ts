/**
 * Turns the pattern of one value into a deterministic automaton over UTF-8 bytes, so that a value is checked in one
 * step for each byte, whatever the pattern. A state is what must still follow; states are made as values reach them.
 * Patterns are regular expressions with groups, classes, `\d`, counts, lookaheads and `$`, and match whole values.
 */

export type State = { id: number; accepts: boolean } & (
  | { kind: 'byte'; bytes: readonly number[]; next: State }
  | { kind: 'any' | 'all' | 'not' | 'loop'; parts: State[] }
  | { kind: 'end' }
);

/** A part of a pattern, as a function from what follows it to what it and that match. */
type Piece = (next: State) => State;

const NOTHING: State = { id: 0, accepts: false, kind: 'any', parts: [] };
const EVERYTHING: State = { id: 1, accepts: true, kind: 'all', parts: [] };
const END: State = { id: 2, accepts: true, kind: 'end' };

const TOKEN = /\(\?[:=!]|\[(?:\\.|[^\]\\])*\]|\{\d+(?:,\d+)?\}|\\.|./gsu;
const COUNTS: Record<string, [number, number]> = { '?': [0, 1], '*': [0, Infinity], '+': [1, Infinity] };

export class Automaton {
  readonly start: State;
  readonly #known = new Map<string, State>();
  readonly #tokens: string[];
  #count = 3;

  constructor(pattern: string) {
    this.#tokens = (pattern.match(TOKEN) ?? []).reverse();
    this.start = this.#choice()(END);
  }

  next(state: State, byte: number): State {
    if (state.kind === 'end') return NOTHING;
    if (state.kind === 'byte') return state.bytes.includes(byte) ? state.next : NOTHING;
    const parts = state.parts.map((part) => this.next(part, byte));
    return state.kind === 'not'
      ? this.#not(parts[0] as State)
      : this.#join(state.kind === 'all' ? 'all' : 'any', parts);
  }

  /** Equal combinations are one state, which keeps their number finite. */
  #join(kind: 'any' | 'all', given: readonly State[]): State {
    const decisive = kind === 'any' ? EVERYTHING : NOTHING;
    const parts = [...new Set(given.flatMap((part) => (part.kind === kind ? part.parts : part)))];
    if (parts.includes(decisive)) return decisive;
    if (parts.length <= 1) return parts[0] ?? (kind === 'any' ? NOTHING : EVERYTHING);
    parts.sort((a, b) => a.id - b.id);
    const accepts = kind === 'any' ? parts.some((part) => part.accepts) : parts.every((part) => part.accepts);
    return this.#once(kind, parts, accepts);
  }

  #not(part: State): State {
    if (part === NOTHING || part === EVERYTHING) return part === NOTHING ? EVERYTHING : NOTHING;
    return this.#once('not', [part], !part.accepts);
  }

  #once(kind: 'any' | 'all' | 'not', parts: State[], accepts: boolean): State {
    const key = kind + parts.map(({ id }) => id).join();
    if (!this.#known.has(key)) this.#known.set(key, { id: this.#count++, accepts, kind, parts });
    return this.#known.get(key) as State;
  }

  #choice(): Piece {
    const choices: Piece[][] = [[]];
    for (let token = this.#tokens.pop(); token !== undefined && token !== ')'; token = this.#tokens.pop()) {
      if (token === '|') choices.push([]);
      else choices.at(-1)?.push(this.#counted(this.#atom(token)));
    }
    return (next) =>
      this.#join(
        'any',
        choices.map((pieces) => pieces.reduceRight((rest, piece) => piece(rest), next)),
      );
  }

  #atom(token: string): Piece {
    if (token === '$') return (next) => this.#join('all', [END, next]);
    if (!token.startsWith('(?')) return this.#oneOf(charactersOf(token));
    const inner = this.#choice();
    if (token === '(?:') return inner;
    return (next) => this.#join('all', [token === '(?=' ? inner(EVERYTHING) : this.#not(inner(EVERYTHING)), next]);
  }

  #oneOf(characters: readonly string[]): Piece {
    const step = (bytes: number[], next: State): State => ({
      id: this.#count++,
      accepts: false,
      kind: 'byte',
      bytes,
      next,
    });
    const ascii = characters.filter((character) => character < '\x80').map((character) => character.charCodeAt(0));
    const others = characters
      .filter((character) => character >= '\x80')
      .map((character) => [...Buffer.from(character)]);
    return (next) =>
      others.length === 0
        ? step(ascii, next)
        : this.#join('any', [
            step(ascii, next),
            ...others.map((bytes) => bytes.reduceRight((rest, byte) => step([byte], rest), next)),
          ]);
  }

  /** What repeats without a limit must not match the empty text. */
  #counted(piece: Piece): Piece {
    const token = this.#tokens.at(-1) ?? '';
    const counts = token.startsWith('{') ? token.match(/\d+/g)?.map(Number) : COUNTS[token];
    if (!counts) return piece;
    this.#tokens.pop();
    const [least = 0, most = least] = counts;
    return (next) => {
      let state = next;
      if (most === Infinity) {
        const parts = [next];
        state = { id: this.#count++, accepts: next.accepts, kind: 'loop', parts };
        parts.push(piece(state));
      } else for (let count = least; count < most; count++) state = this.#join('any', [piece(state), next]);
      for (let count = 0; count < least; count++) state = piece(state);
      return state;
    };
  }
}

function charactersOf(token: string): string[] {
  const members = token.startsWith('[') ? (token.slice(1, -1).match(/\w-\w|\\.|./gsu) ?? []) : [token];
  return members.flatMap((member) => {
    if (member === '\\d') return [...'0123456789'];
    if (member.startsWith('\\')) return member.slice(1);
    if (member[1] !== '-') return member;
    const [first, last] = [member.charCodeAt(0), member.charCodeAt(2)];
    return Array.from({ length: last - first + 1 }, (_, index) => String.fromCharCode(first + index));
  });
}
