import { DataError } from '../../support/errors.js';
import { someOf } from '../../support/messages.js';
import { MAX_RECORD_BYTES, syntaxFault } from './infer.js';
import { listPaths, type PathStep, parsePath } from './path.js';
import { parseJson, quoteNonFinite } from './text.js';

const LF = 10;
const CR = 13;
const SPACE = 32;
const QUOTE = 34;
const COMMA = 44;
const COLON = 58;
const BACKSLASH = 92;
const LOWER_N = 110;
const OPEN_LIST = 91;
const CLOSE_LIST = 93;
const OPEN_OBJECT = 123;
const CLOSE_OBJECT = 125;

/** A document with its records taken out. */
export interface Envelope {
  value: unknown;
  /** What stood at the path. */
  holds: 'list' | 'object' | 'null';
}

/**
 * Cuts the records at a path out of JSON documents, one record a line, without parsing them: their text stays as it
 * was written, and the survey checks it. The rest of each document is parsed, and goes to `onEnvelope`.
 */
export class RecordSplitter {
  /** The line of the input on which each record starts. */
  readonly startLines: number[] = [];
  line = 1;
  readonly #written: string;
  readonly #path: readonly PathStep[];
  readonly #onEnvelope: (envelope: Envelope) => void;
  #inString = false;
  #isEscaped = false;

  /** The key or index in each object or list that is open, outside the records. */
  readonly #place: (string | number)[] = [];
  #envelope: Buffer[] = [];
  #envelopeBytes = 0;
  #lastString: number[] = [];
  #expectsValue = true;
  #holds: Envelope['holds'] | undefined;

  /** Set while records are being read. */
  #reading: 'list' | 'object' | undefined;
  #depth = 0;
  #recordState: 'first' | 'after comma' | 'begun' = 'first';

  constructor(path: string, onEnvelope: (envelope: Envelope) => void = () => {}) {
    this.#written = path;
    this.#path = parsePath(path);
    this.#onEnvelope = onEnvelope;
  }

  /** Returns the records' bytes in this chunk, which it overwrites. A record may go on in the next chunk. */
  write(chunk: Buffer): Buffer {
    const pieces: Buffer[] = [];
    for (let at = 0; at < chunk.length; )
      at = this.#reading ? this.#readRecords(chunk, at, pieces) : this.#readEnvelope(chunk, at);
    return pieces.length === 1 ? (pieces[0] as Buffer) : Buffer.concat(pieces);
  }

  /** Whether the input so far stops in the middle of a document. */
  get isCutShort(): boolean {
    return this.#reading !== undefined || this.#place.length > 0 || this.#inString;
  }

  end(): void {
    if (this.isCutShort) throw new DataError('not valid JSON (it ends before a bracket is closed)');
    if (Buffer.concat(this.#envelope).toString().trim()) this.#endDocument();
  }

  #readEnvelope(chunk: Buffer, start: number): number {
    const place = this.#place;
    for (let at = start; at < chunk.length; at++) {
      const byte = chunk[at] as number;
      if (this.#inString) {
        this.#inString = this.#isEscaped || byte !== QUOTE;
        this.#isEscaped = !this.#isEscaped && byte === BACKSLASH;
        if (this.#lastString.length < 4096) this.#lastString.push(byte);
        continue;
      }
      if (byte === LF) this.line++;
      if (byte <= SPACE) continue;
      if (this.#expectsValue && byte !== CLOSE_LIST && this.#isAtPath(this.#path.length)) {
        if (byte === LOWER_N) this.#holds ??= 'null';
        if (byte === OPEN_LIST || byte === OPEN_OBJECT) {
          this.#keep(chunk.subarray(start, at));
          this.#reading = byte === OPEN_LIST ? 'list' : 'object';
          this.#holds = this.#path.includes(null) ? 'list' : this.#reading;
          [this.#expectsValue, this.#recordState] = [false, 'first'];
          return byte === OPEN_LIST ? at + 1 : at;
        }
      }
      // An empty list on the way to the records holds none, and shows that the path is right so far.
      if (this.#expectsValue && byte === CLOSE_LIST && this.#path[place.length - 1] === null)
        if (this.#isAtPath(place.length)) this.#holds ??= 'list';
      this.#expectsValue = byte === COLON || byte === OPEN_LIST;
      if (byte === QUOTE) [this.#inString, this.#lastString] = [true, [byte]];
      else if (byte === OPEN_LIST) place.push(0);
      else if (byte === OPEN_OBJECT) place.push('');
      else if (byte === COLON && place.length > 0) place[place.length - 1] = this.#key();
      else if (byte === COMMA && typeof place.at(-1) === 'number') {
        place.push((place.pop() as number) + 1);
        this.#expectsValue = true;
      } else if (byte === CLOSE_LIST || byte === CLOSE_OBJECT) {
        place.pop();
        if (place.length > 0) continue;
        this.#keep(chunk.subarray(start, at + 1));
        this.#endDocument();
        return at + 1;
      }
    }
    this.#keep(chunk.subarray(start));
    return chunk.length;
  }

  /** Turns the commas between records into line ends, and the line ends inside them into spaces. */
  #readRecords(chunk: Buffer, start: number, pieces: Buffer[]): number {
    const isList = this.#reading === 'list';
    const { length } = chunk;
    let depth = this.#depth;
    let inString = this.#inString;
    let at = this.#isEscaped ? start + 1 : start;
    for (; at < length; at++) {
      let byte = chunk[at] as number;
      if (inString) {
        while (byte !== QUOTE && byte !== BACKSLASH && at + 1 < length) byte = chunk[++at] as number;
        if (byte === BACKSLASH) at++;
        else inString = byte !== QUOTE;
      } else if (byte <= SPACE) {
        if (byte === LF) this.line++;
        if (byte === LF || byte === CR) chunk[at] = SPACE;
      } else if (depth === 0 && (byte === COMMA || byte === CLOSE_LIST || byte === CLOSE_OBJECT)) {
        const isEmptyList = byte === CLOSE_LIST && this.#recordState === 'first';
        if (byte === CLOSE_OBJECT || (this.#recordState !== 'begun' && !isEmptyList))
          throw new DataError(`not valid JSON (an unexpected ${String.fromCharCode(byte)})`);
        [chunk[at], this.#recordState] = [LF, 'after comma'];
        if (byte === COMMA) continue;
        if (!isEmptyList) pieces.push(chunk.subarray(start, at + 1));
        return this.#endRecords(at);
      } else {
        if (depth === 0 && this.#recordState !== 'begun') {
          this.#recordState = 'begun';
          this.startLines.push(this.line);
        }
        if (byte === QUOTE) inString = true;
        else if (byte === OPEN_OBJECT || byte === OPEN_LIST) depth++;
        else if ((byte === CLOSE_OBJECT || byte === CLOSE_LIST) && --depth === 0 && !isList) {
          pieces.push(chunk.subarray(start, at + 1), Buffer.of(LF));
          return this.#endRecords(at);
        }
      }
    }
    [this.#depth, this.#inString, this.#isEscaped] = [depth, inString, at > chunk.length];
    pieces.push(chunk.subarray(start));
    return chunk.length;
  }

  #endRecords(at: number): number {
    this.#keep(Buffer.from(this.#reading === 'list' ? '[]' : '{}'));
    [this.#reading, this.#depth, this.#inString, this.#isEscaped] = [undefined, 0, false, false];
    if (this.#place.length === 0) this.#endDocument();
    return at + 1;
  }

  /** Whether the present place is that of the path's first `steps` steps. */
  #isAtPath(steps: number): boolean {
    const isStep = (step: string | number, index: number): boolean =>
      this.#path[index] === step || (this.#path[index] === null && typeof step === 'number');
    return this.#place.length === steps && this.#place.every(isStep);
  }

  #key(): string {
    const text = Buffer.from(this.#lastString).toString();
    // A broken key is reported with the envelope.
    return syntaxFault(text) ? '' : String(JSON.parse(text));
  }

  #keep(bytes: Buffer): void {
    this.#envelope.push(bytes);
    this.#envelopeBytes += bytes.length;
    if (this.#envelopeBytes > MAX_RECORD_BYTES)
      throw new DataError(`more than the limit of 64 MiB lies outside ${this.#written}`, { hint: 'Check records.' });
  }

  #endDocument(): void {
    const [text, holds] = [quoteNonFinite(Buffer.concat(this.#envelope).toString()), this.#holds];
    [this.#envelope, this.#envelopeBytes, this.#holds, this.#expectsValue] = [[], 0, undefined, true];
    const fault = syntaxFault(text);
    // The parser's position counts from the envelope, and would mislead.
    if (fault)
      throw new DataError(
        `${fault.replace(/ at position \d+.*(?=\)$)/, '')}, outside the records of the document that ends here`,
      );
    const value = parseJson(text);
    if (!holds) throw new DataError(`there are no records at ${this.#written}`, { hint: recordsHint(value) });
    this.#onEnvelope({ value, holds });
  }
}

/** Says where the records of a document seem to be. */
export function recordsHint(document: unknown): string {
  const lists = listPaths(document);
  if (lists.length > 0) return `Set records to the path of a list: ${someOf(lists)}.`;
  return `It holds no list of objects; its keys are ${someOf(Object.keys(document ?? {})) || 'none'}.`;
}
