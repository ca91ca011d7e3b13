import { isUtf8 } from 'node:buffer';
import { DataError, messageOf } from '../../support/errors.js';
import { currentScope } from '../../support/scope.js';
import { MAX_COLUMNS } from '../frame/relation.js';
import { Matcher } from '../inference/matcher.js';
import { scanInParallel } from '../inference/parallel-scan.js';
import { BLOCK_BYTES, type MatchedRange } from '../inference/parallel-scan-protocol.js';
import type { JsonPlan, Run } from '../inference/plan.js';
import type { TextProfile } from '../inference/text-profile.js';
import { Shape } from './shape.js';
import { ExactNumber, JSON_STRING, parseJson, quoteNonFinite, stringifyJson } from './text.js';

export const MAX_RECORD_BYTES = 64 * 2 ** 20;
const NEWLINE = 10;
const OPEN_OBJECT = 123;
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
  /** Takes a bare `NaN` or `Infinity` as a number. The caller then passes the lines through `quoteNonFinite`. */
  nonFinite?: boolean;
}

/** Checks JSON lines and finds the shape of them all, in one pass. */
export class JsonSurvey {
  readonly shape: Shape;
  readonly declared: ReadonlyMap<string, TextProfile>;
  records = 0;
  /** The size of all the lines. */
  bytes = 0;
  /** No line is longer than this. */
  longestLine = 0;
  /** The line being read, for messages. */
  line = 0;
  hasNonFinite = false;
  readonly #nonFinite: boolean;
  readonly #anyValue: boolean;
  readonly #matcher = new Matcher(() => this.#plan());

  constructor({ declared = new Map(), anyValue = false, nonFinite = false }: SurveyOptions = {}) {
    this.declared = declared;
    this.#anyValue = anyValue;
    this.shape = new Shape(anyValue ? undefined : MAX_COLUMNS);
    this.#nonFinite = nonFinite;
  }

  /** Surveys one source. An invalid line does not affect the shape, and goes to `onInvalid`, which may throw. */
  async scan(source: AsyncIterable<Buffer>, onInvalid: (misfit: InvalidRecord) => void): Promise<void> {
    this.line = 1;
    for await (const block of lineBlocks(source)) this.scanLines(block, onInvalid);
  }

  /** Surveys the next lines of a source, each of which ends in a newline. */
  scanLines(block: Buffer, onInvalid: (misfit: InvalidRecord) => void): void {
    const isText = isUtf8(block);
    this.bytes += block.length;
    for (let start = 0; start < block.length; ) {
      const run = isText ? this.#matcher.skip(block, start) : undefined;
      if (run) this.#count(run);
      start = run?.end ?? start;
      if (start === block.length) break;
      const line = block.subarray(start, block.indexOf(NEWLINE, start) + 1);
      this.longestLine = Math.max(this.longestLine, line.length);
      const misfit = this.study(line);
      if (misfit) onInvalid({ ...misfit, line: this.line, record: line.toString().trimEnd() });
      this.line++;
      start += line.length;
    }
  }

  /** A source for `scan`, which lets other threads share the work on a large file. */
  scanInParallel(path: string): AsyncIterable<Buffer> {
    const skipRange = (range: MatchedRange): true => {
      this.bytes += range.end - range.start;
      return this.#count(range);
    };
    return scanInParallel(path, { matcher: this.#matcher, skipRange });
  }

  /**
   * For records that are embedded in other text, which must be UTF-8: where the one at `start` ends, if it would not
   * change the shape. It is not counted. Otherwise -1, and the caller passes it to `study`.
   */
  skip(bytes: Buffer, start: number): number {
    return bytes[start] === OPEN_OBJECT ? this.#matcher.skipValue(bytes, start) : -1;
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
      throw new DataError(`the records have more than the limit of ${MAX_COLUMNS} distinct keys`, { hint });
    }
    this.#matcher.inspected(line.length);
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

  #count({ records, longest }: Run): true {
    this.records += records;
    this.line += records;
    this.longestLine = Math.max(this.longestLine, longest);
    return true;
  }

  #plan(): JsonPlan {
    const guards = new Map([...this.declared].map(([key, profile]) => [this.shape.members?.get(key), profile]));
    const value = this.shape.plan((member) => guards.get(member)?.rule());
    return { format: 'json', objectsOnly: !this.#anyValue, value };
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
