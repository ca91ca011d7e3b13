import { isUtf8 } from 'node:buffer';
import { DataError, messageOf } from '../../support/errors.js';
import { currentScope } from '../../support/scope.js';
import { Matcher } from '../inference/known-record-pattern.js';
import { scanInParallel } from '../inference/parallel-scan.js';
import { BLOCK_BYTES, type MatchedRange } from '../inference/parallel-scan-protocol.js';
import type { TextProfile } from '../inference/text-profile.js';
import { MAX_MEMBERS, Shape } from './shape.js';
import { ExactNumber, JSON_STRING, parseJson, quoteNonFinite, stringifyJson } from './text.js';

export const MAX_RECORD_BYTES = 64 * 2 ** 20;
const NEWLINE = 10;
const STRING_TOKEN = new RegExp(JSON_STRING, 'g');
const KEY_TOKEN = new RegExp(`${JSON_STRING}|[{}:]`, 'g');

/** An invalid record, and why it is invalid. */
export interface InvalidRecord {
  line: number;
  column?: string;
  cause: string;
  record: string;
}

/** Regroups bytes into blocks of whole lines, each ending in a newline. */
export async function* lineBlocks(source: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let pending: Buffer[] = [];
  let pendingBytes = 0;
  for await (const chunk of source) {
    currentScope().signal.throwIfAborted();
    const [first, last] = [chunk.indexOf(NEWLINE) + 1, chunk.lastIndexOf(NEWLINE) + 1];
    if (first > 0) {
      yield Buffer.concat([...pending, chunk.subarray(0, first)]);
      for (let start = first; start < last; ) {
        const end = chunk.indexOf(NEWLINE, Math.min(start + BLOCK_BYTES, last - 1)) + 1;
        yield chunk.subarray(start, end);
        start = end;
      }
      [pending, pendingBytes] = [[], 0];
    }
    pending.push(Buffer.from(chunk.subarray(last)));
    pendingBytes += chunk.length - last;
    if (pendingBytes > MAX_RECORD_BYTES) throw new DataError('the record is larger than the limit of 64 MiB');
  }
  if (pendingBytes > 0) yield Buffer.concat([...pending, Buffer.from('\n')]);
}

export interface SurveyOptions {
  /** Root members whose type is declared. */
  declared?: ReadonlyMap<string, TextProfile>;
  /** Whether a line may hold any JSON value, not just an object. */
  anyValue?: boolean;
  /**
   * The records are embedded in other text, so the caller passes each to `skip` and `study` instead of calling `scan`.
   */
  embedded?: boolean;
  /** Takes a bare `NaN` or `Infinity` as a number. The caller then passes the lines through `quoteNonFinite`. */
  nonFinite?: boolean;
}

/** Checks JSON lines and finds the shape of them all, in one pass. */
export class JsonSurvey {
  readonly shape = new Shape();
  readonly declared: ReadonlyMap<string, TextProfile>;
  records = 0;
  /** No line is longer than this. */
  longestLine = 0;
  /** The line being read, for messages. */
  line = 0;
  hasNonFinite = false;
  readonly #nonFinite: boolean;
  readonly #anyValue: boolean;
  readonly #embedded: boolean;
  readonly #matcher = new Matcher(() => this.#pattern());
  #space = '';

  constructor({ declared = new Map(), anyValue = false, embedded = false, nonFinite = false }: SurveyOptions = {}) {
    this.declared = declared;
    this.#anyValue = anyValue;
    this.#embedded = embedded;
    this.#nonFinite = nonFinite;
  }

  /** Surveys one source. An invalid line does not affect the shape, and goes to `onInvalid`, which may throw. */
  async scan(source: AsyncIterable<Buffer>, onInvalid: (misfit: InvalidRecord) => void): Promise<void> {
    this.line = 1;
    for await (const block of lineBlocks(source)) {
      const isText = isUtf8(block);
      // Latin-1 gives one character for each byte, so only the lines that are inspected need decoding.
      const bytes = block.toString('latin1');
      this.longestLine = Math.max(this.longestLine, bytes.length);
      for (let start = 0; start < bytes.length; this.line++) {
        let end = isText ? this.#matcher.skip(bytes, start) : -1;
        if (end >= 0) this.records++;
        else {
          end = bytes.indexOf('\n', start) + 1;
          const misfit = this.study(block.subarray(start, end), bytes.slice(start, end));
          if (misfit) onInvalid({ ...misfit, line: this.line, record: block.toString('utf8', start, end).trimEnd() });
        }
        start = end;
      }
    }
  }

  /** A source for `scan`, which lets other threads share the work on a large file. */
  scanInParallel(path: string): AsyncIterable<Buffer> {
    const skipRange = ({ lines, longest }: MatchedRange): boolean => {
      this.records += lines;
      this.line += lines;
      this.longestLine = Math.max(this.longestLine, longest);
      return true;
    };
    return scanInParallel(path, { matcher: this.#matcher, encoding: 'latin1', skipRange });
  }

  /** Where the record at `start` ends, if it would not change the shape; otherwise -1. The record is not counted. */
  skip(bytes: string, start: number): number {
    return this.#matcher.skip(bytes, start);
  }

  /** Adds one record to the shape and counts it, or says why it is invalid. `bytes` is `line` as Latin-1. */
  study(line: Buffer, bytes = line.toString('latin1')): Pick<InvalidRecord, 'cause' | 'column'> | undefined {
    if (/^[ \t\r\n]*$/.test(bytes)) return undefined;
    if (!isUtf8(line)) return { cause: 'the text is not UTF-8; name its encoding with the encoding option' };
    const valid = this.#nonFinite ? quoteNonFinite(bytes) : bytes;
    const cause = syntaxFault(valid) ?? (this.#anyValue || /^\s*\{/.test(bytes) ? undefined : 'not a JSON object');
    if (cause) return { cause };
    const repeated = this.#anyValue ? undefined : repeatedKey(bytes);
    if (repeated) return { cause: `the record has the same key twice: ${Buffer.from(repeated, 'latin1')}` };
    const misfit = this.#studyDeclared(valid === bytes ? line : Buffer.from(valid, 'latin1'));
    if (misfit) return misfit;
    this.shape.learn(bytes);
    this.hasNonFinite ||= valid !== bytes;
    if (this.shape.entries && !this.#anyValue) {
      const hint = 'Keys that are data, such as ids, belong under a nested object.';
      throw new DataError(`the records have more than the limit of ${MAX_MEMBERS} distinct keys`, { hint });
    }
    if (!this.#space && /"\s*:[ \t]|"[ \t]+:|^[ \t]/.test(bytes)) this.#space = '[ \\t]*';
    this.records++;
    return undefined;
  }

  #studyDeclared(line: Buffer): Pick<InvalidRecord, 'cause' | 'column'> | undefined {
    if (this.declared.size === 0) return undefined;
    const record = parseJson(line.toString(), (number) => new ExactNumber(number)) as Record<string, unknown>;
    const values = [...this.declared].map(([column, profile]) => {
      const value = Object.hasOwn(record, column) ? (record[column] ?? '') : '';
      return { column, profile, text: typeof value === 'string' ? value : stringifyJson(value) };
    });
    for (const { column, profile, text } of values) {
      const cause = profile.misfit(text);
      if (cause) return { column, cause };
    }
    for (const { profile, text } of values) profile.add(text);
    return undefined;
  }

  #pattern(): string {
    const guards = new Map([...this.declared].map(([key, profile]) => [this.shape.members?.get(key), profile]));
    const guard = (member: Shape): string => {
      const [quoted, bare] = ['"', ' *[,}]'].map((end) => guards.get(member)?.pattern(end));
      return quoted === undefined ? '' : `(?=null|"${quoted}"|${bare} *[,}])`;
    };
    const value = this.#anyValue ? this.shape.pattern(this.#space) : this.shape.objectPattern(this.#space, guard);
    return this.#embedded ? value : `${this.#space}${value}${this.#space}\\r?\\n`;
  }
}

/** A key that a valid object has twice at its top level, as it is spelled. */
function repeatedKey(bytes: string): string | undefined {
  const keys = new Set<string>();
  let [depth, previous] = [0, ''];
  for (const token of bytes.match(KEY_TOKEN) ?? []) {
    if (token === '{') depth++;
    else if (token === '}') depth--;
    else if (token === ':' && depth === 1 && keys.size === keys.add(previous).size) return previous;
    previous = token;
  }
  return undefined;
}

/** Why a text is not JSON that DuckDB can read, if it is not. */
export function syntaxFault(bytes: string): string | undefined {
  try {
    JSON.parse(bytes);
  } catch (error) {
    // V8 quotes the text in some messages, and a record's content does not belong in a log.
    return `not valid JSON (${messageOf(error).replace(/, (\.\.\.)?"[\s\S]*| in JSON/, '')})`;
  }
  if (!/\\u[dD]/.test(bytes)) return undefined;
  const strings = bytes.match(STRING_TOKEN) ?? [];
  const wellFormed = strings.every((string) => (JSON.parse(string) as string).isWellFormed());
  return wellFormed ? undefined : 'a string holds half of a surrogate pair';
}
