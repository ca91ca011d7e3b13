import { isUtf8 } from 'node:buffer';
import { fileURLToPath } from 'node:url';
import type { Relation } from '../../engine/frame/relation.js';
import { lineBlocks } from '../../engine/json/infer.js';
import { JSON_STRING, parseJson } from '../../engine/json/text.js';
import { DataError } from '../../support/errors.js';
import { warn } from '../../support/scope.js';
import { type ReadRequest, setAside } from '../files/options.js';
import { readSources } from '../files/read.js';
import { bytesOf, sourceFile } from '../files/source.js';
import { type Catalog, findStream, isStreamLeftOut } from './catalog.js';
import { ChildStreams } from './child-streams.js';
import type { JsonSchema } from './schema.js';
import type { Segment } from './segment.js';
import { StreamBuffer } from './streams.js';

/** What is committed with a batch: the tap's state, and each stream's active table version. */
export interface SyncPosition {
  state?: unknown;
  versions?: Record<string, string>;
  /** The streams that seem to be children of incremental ones. */
  children?: string[];
}

interface SyncTerms extends Pick<ReadRequest, 'reject'> {
  label: string;
  catalog?: Catalog;
  start: SyncPosition;
  childStreams?: readonly string[];
}

interface Message {
  type?: unknown;
  stream?: unknown;
  version?: unknown;
  value?: unknown;
  schema?: JsonSchema;
  key_properties?: string[] | string | null;
  encoding?: { format?: string };
  manifest?: string[];
}

/** What follows the record in a RECORD message as taps usually write it. */
const USUAL_END = /(?:, ?"(?:version": ?(?:(\d+)|null)|time_extracted": ?(?:"[^"\\\n]*"|null)))*\}\r?\n/y;
const USUAL_START = /\{"type": ?"RECORD", ?"stream": ?"[^"\\\n]*", ?"record": ?/y;
const TOKEN = new RegExp(String.raw`${JSON_STRING}|[{}[\]]`, 'g');

/** The text of a valid message's record, untouched, so that its numbers keep their digits. */
function recordIn(message: string): string | undefined {
  let [depth, start, previous] = [0, -1, ''];
  for (const { 0: token, index } of message.matchAll(TOKEN)) {
    if (token === '{' && depth === 1 && previous === '"record"') start = index;
    if (token === '{' || token === '[') depth++;
    if ((token === '}' || token === ']') && --depth === 1 && start >= 0) return message.slice(start, index + 1);
    previous = token;
  }
  return undefined;
}

/** Sorts Singer messages into streams, and knows when they may be cut into a batch. */
export class MessageReader {
  /** Records since the last batch. */
  records = 0;
  /** Whether the last thing read was a state that covers every waiting record, so that a batch may end here. */
  isAtState = false;
  /** Whether there is a state that no batch has carried yet. */
  hasNewState = false;
  readonly #streams = new Map<string, StreamBuffer>();
  /** Streams by the start of their RECORD lines. */
  readonly #byStart = new Map<string, StreamBuffer>();
  readonly #terms: SyncTerms;
  readonly #children: ChildStreams;
  #state: unknown;
  #markedState: unknown;
  #line = 0;

  constructor(terms: SyncTerms) {
    this.#children = new ChildStreams(terms.catalog, terms.childStreams, terms.start.children);
    this.#terms = terms;
    this.#state = terms.start.state;
  }

  /** Reads whole lines. It pauses after each state at which a batch of at least `enough` records could end. */
  async *read(block: Buffer, enough: number): AsyncGenerator<void> {
    const bytes = block.toString('latin1');
    const isText = isUtf8(block);
    for (let start = 0; start < bytes.length; ) {
      this.#line++;
      let end = isText ? this.#usualRecord(block, bytes, start) : -1;
      if (end < 0) {
        end = bytes.indexOf('\n', start) + 1;
        const batchFiles = this.#message(block.subarray(start, end), bytes.slice(start, end));
        if (batchFiles) await batchFiles;
        if (this.isAtState && this.records >= enough) yield;
      }
      start = end;
    }
    for (const stream of this.#streams.values()) for (const segment of stream.segments) segment.flush();
  }

  /** Forgets all that came after the last state that a batch could have ended at. Returns whether there is one. */
  rewind(): boolean {
    for (const [name, stream] of this.#streams) {
      // The state covers rows that can no longer be given by themselves.
      if (stream.files.length > 0 || (stream.isHeld && stream.hasMarkedRows)) return false;
      if (stream.isHeld) this.#streams.delete(name);
      for (const segment of stream.segments) segment.rewind();
    }
    this.#state = this.#markedState;
    return this.#markedState !== undefined;
  }

  async take(): Promise<{ output: Map<string, Relation>; position: SyncPosition }> {
    const { start } = this.#terms;
    const isResumed = Boolean((start.state as { currently_syncing?: unknown } | undefined)?.currently_syncing);
    const output = new Map<string, Relation>();
    const versions = new Map(Object.entries(start.versions ?? {}));
    for (const [name, stream] of this.#streams) {
      const relation = await stream.take(isResumed, () =>
        this.#children.isPartial(name, [start.state ?? undefined, this.#state]),
      );
      if (relation) output.set(name, relation);
      if (stream.version !== undefined) versions.set(name, stream.version);
    }
    [this.records, this.isAtState, this.hasNewState, this.#markedState] = [0, false, false, undefined];
    const { suspected } = this.#children;
    const children = suspected.size > 0 ? { children: [...suspected] } : {};
    return { output, position: { state: this.#state, versions: Object.fromEntries(versions), ...children } };
  }

  /** The fast lane: a record in the usual envelope that teaches its survey nothing new is never parsed. */
  #usualRecord(block: Buffer, bytes: string, start: number): number {
    USUAL_START.lastIndex = start;
    if (!USUAL_START.test(bytes)) return -1;
    const recordStart = USUAL_START.lastIndex;
    const stream = this.#byStart.get(bytes.slice(start, recordStart));
    const segment = stream?.segments.at(-1);
    const recordEnd = segment?.survey.skip(block, recordStart) ?? -1;
    if (!stream || !segment || recordEnd < 0) return -1;
    USUAL_END.lastIndex = recordEnd;
    const end = USUAL_END.exec(bytes);
    if (!end || end[1] !== segment.version) return -1;
    this.#children.noteRecord(stream.name);
    segment.survey.records++;
    this.#keep(segment, bytes.slice(recordStart, recordEnd));
    return USUAL_END.lastIndex;
  }

  #message(line: Buffer, bytes: string): Promise<void> | undefined {
    const text = line
      .toString()
      .replace(/^\uFEFF/, '')
      .trim();
    if (text === '') return undefined;
    let message: Message | undefined;
    try {
      message = parseJson(text) as Message;
    } catch {
      // Reported below, without the text, which may be data.
    }
    if (!message && /[:,[] ?(NaN|-?Infinity)[,}\]]/.test(text))
      return this.#misfit(text, 'not valid JSON, which has no NaN or Infinity');
    if (typeof message?.type !== 'string' || !message.type)
      return this.#misfit(text, 'not a Singer message: a JSON object with a type');
    const type = message.type.toUpperCase();
    if (type === 'STATE')
      return message.value === undefined
        ? this.#misfit(text, 'a STATE message has no value')
        : this.#onState(message.value);
    if (!['SCHEMA', 'RECORD', 'ACTIVATE_VERSION', 'BATCH'].includes(type))
      return void warn(`messages of type ${type} are not understood, and are passed over`);
    if (typeof message.stream !== 'string' || !message.stream)
      return this.#misfit(text, `a ${type} message has no stream`);

    const stream = this.#stream(message.stream, type, text);
    const version = message.version === undefined || message.version === null ? undefined : String(message.version);
    if (!stream) return undefined;
    if (
      type === 'BATCH' &&
      !(Array.isArray(message.manifest) && message.manifest.every((url) => typeof url === 'string'))
    )
      return this.#misfit(text, 'a BATCH message has no manifest');
    if (type === 'SCHEMA') this.#children.noteSchema(stream.name);
    else if (type !== 'ACTIVATE_VERSION') this.#children.noteRecord(stream.name);
    if (type === 'BATCH') return this.#onBatch(stream, message, version);
    if (type === 'RECORD') return this.#onRecord(stream, version, bytes, text);
    // The next record goes the slow way, and so finds the segment that it now belongs to.
    this.#byStart.clear();
    if (type === 'SCHEMA') stream.announce(message.schema ?? {}, [message.key_properties ?? []].flat());
    else if (version !== undefined) stream.activate(version, this.#terms.start.state === undefined);
    if (stream.isHeld) this.isAtState = false;
    return undefined;
  }

  #stream(name: string, type: string, text: string): StreamBuffer | undefined {
    const { catalog, start } = this.#terms;
    if (this.#streams.has(name)) return this.#streams.get(name);
    const entry = findStream(catalog, name);
    if (isStreamLeftOut(entry)) return undefined;
    if (type === 'RECORD' || type === 'BATCH')
      return this.#misfit(text, `a record of stream "${name}" comes before its SCHEMA message`);
    const version = Object.hasOwn(start.versions ?? {}, name) ? start.versions?.[name] : undefined;
    this.#streams.set(name, new StreamBuffer(name, entry, version));
    return this.#streams.get(name);
  }

  #onState(value: unknown): undefined {
    [this.#state, this.hasNewState] = [value, true];
    const streams = [...this.#streams.values()];
    this.isAtState = streams.every((stream) => !stream.isHeld);
    if (!this.isAtState) return;
    this.#markedState = value;
    for (const stream of streams) stream.mark();
  }

  #onRecord(stream: StreamBuffer, version: string | undefined, bytes: string, text: string): undefined {
    const record = recordIn(bytes);
    if (record === undefined) return this.#misfit(text, 'a RECORD message has no record object');
    USUAL_START.lastIndex = 0;
    const usualStart = USUAL_START.exec(bytes)?.[0];
    if (usualStart) this.#byStart.set(usualStart, stream);
    this.#study(stream.segmentFor(version), record, text);
  }

  async #onBatch(
    stream: StreamBuffer,
    { encoding, manifest = [] }: Message,
    version: string | undefined,
  ): Promise<void> {
    const { format = 'jsonl' } = encoding ?? {};
    for (const url of manifest) {
      if (!url.startsWith('file://') || !['jsonl', 'parquet'].includes(format)) {
        throw new DataError(`a BATCH of ${format} at ${url} cannot be read`, {
          hint: 'Have the tap write jsonl or parquet to a local folder.',
        });
      }
      const file = await sourceFile(fileURLToPath(url));
      this.isAtState = false;
      if (format === 'parquet') {
        stream.files.push(await readSources([file], { format }));
        continue;
      }
      const segment = stream.segmentFor(version);
      for await (const block of lineBlocks(bytesOf(file))) {
        for (const record of block
          .toString('latin1')
          .split('\n')
          .map((line) => line.replace(/^[ \t]+|[ \t\r]+$/g, ''))
          .filter(Boolean)) {
          const bytes = Buffer.from(record, 'latin1');
          if (!isUtf8(bytes) || segment.survey.skip(bytes, 0) !== record.length) this.#study(segment, record);
          else {
            segment.survey.records++;
            this.#keep(segment, record);
          }
        }
        segment.flush();
      }
    }
  }

  #study(segment: Segment, record: string, text?: string): void {
    const bytes = Buffer.from(record, 'latin1');
    const misfit = segment.survey.study(bytes, record);
    if (misfit) this.#misfit(text ?? bytes.toString(), misfit.cause, misfit.column);
    else this.#keep(segment, record);
  }

  #keep(segment: Segment, record: string): void {
    segment.add(record);
    this.records++;
    this.isAtState = false;
  }

  #misfit(record: string, cause: string, column?: string): undefined {
    const { reject, label } = this.#terms;
    setAside({ reject }, { label }, { line: this.#line, column, cause, record }, 'Mend the tap');
  }
}
