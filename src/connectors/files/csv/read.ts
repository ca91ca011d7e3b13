import { NOTHING, type Relation } from '../../../engine/frame/relation.js';
import { decodeText, isUtf8Name, markedEncoding } from '../../../support/decode.js';
import { DataError } from '../../../support/errors.js';
import { suggest } from '../../../support/messages.js';
import { folded } from '../../../support/names.js';
import { withPauses } from '../../../support/pause.js';
import { withFileColumn } from '../file-column.js';
import { placed, type ReadRequest } from '../options.js';
import { JoinedCopy, mayJoin, smallContent } from '../small-files.js';
import { bytesOf, type SourceFile, spool, textOf } from '../source.js';
import { judgeBorrowedFormats, type SurveyedFile } from './borrowed-formats.js';
import { outputsOf } from './columns.js';
import { defaultEncoding, refuseLateUtf8 } from './encoding.js';
import type { CsvFile, CsvSource } from './file.js';
import { type CsvLayout, findLayout } from './layout.js';
import { isWorthCutting, Parts } from './parts.js';
import { wholeCharacters } from './scanner.js';
import { lastBytes } from './search.js';
import { type Readable, readablesSql } from './sql.js';
import { CsvSurvey } from './survey.js';
import { CsvTables } from './tables.js';

/**
 * The CSV reader. DuckDB's sniffer misreads too much, so every file is surveyed here first: its layout, each record's
 * soundness and each column's type. DuckDB then reads it, in place if it can and from a clean copy if not.
 */

const LAYOUT_SAMPLE = 2 ** 20;
const NEWLINE = 10;

export async function readCsv(sources: readonly CsvSource[], request: ReadRequest): Promise<Relation> {
  const files = new CsvFiles(request, mayJoin(sources, request));
  for await (const source of withPauses(sources)) {
    try {
      await files.add(source);
    } catch (error) {
      throw placed(error, source);
    }
  }
  if (files.surveyed.length === 0) return NOTHING;
  const spellings = files.tables.columns.map(({ spelling }) => spelling);
  const names = new Set(spellings.map(folded));
  const missing = Object.keys(request.columns ?? {}).find((name) => !names.has(folded(name)));
  if (missing !== undefined)
    throw new DataError(`the declared column "${missing}" is not in ${sources[0]?.label}`, {
      hint: suggest(missing, spellings),
    });

  const outputs = outputsOf(files.tables.columns, request, files.surveyed.length);
  await judgeBorrowedFormats(files.surveyed, outputs);
  const sql = readablesSql(files.finish(), outputs, request.fileColumn);
  const columns = outputs.map(({ column }) => column);
  return withFileColumn({ sql, columns, key: [], extent: 'snapshot', rows: files.rows }, request);
}

/** Surveys files one by one, and collects what DuckDB is to read for them. */
class CsvFiles {
  readonly tables: CsvTables;
  readonly surveyed: SurveyedFile[] = [];
  rows = 0;
  readonly #request: ReadRequest;
  readonly #mayJoin: boolean;
  readonly #readables: (Readable & { joined?: JoinedCopy })[] = [];
  /** By first line, where that settles a file's layout. */
  readonly #known = new Map<string, Pick<CsvFile, 'layout' | 'table'>>();

  constructor(request: ReadRequest, mayJoin: boolean) {
    this.tables = new CsvTables(request);
    this.#request = request;
    this.#mayJoin = mayJoin;
  }

  async add(source: CsvSource): Promise<void> {
    const request = source.isPlainTable ? asPlainTable(this.#request) : this.#request;
    const file = await this.#open(source, request);
    if (!file) return;
    const { content, layout, table } = file;
    const survey = new CsvSurvey(file, request);
    const parts = isWorthCutting(file.source) ? new Parts(file.source, layout, headerOfCopy(layout)) : undefined;
    await survey.scan(parts);
    for (const [index, kinds] of source.cellKinds?.(layout.firstDataLine, survey.leftOut).entries() ?? []) {
      const column = table.columns[index];
      if (!column) break;
      column.hasTextCells ||= kinds?.hasTextCells;
      column.hasValueCells ||= kinds?.hasValueCells;
    }
    this.surveyed.push({ source: file.source, layout, table, leftOut: survey.leftOut });
    this.rows += survey.rows;

    const isJoined = content !== undefined && this.#mayJoin;
    const needsCopy = survey.needsCopy || (isJoined && layout.grammar.quote !== '"');
    // A copy may add quotes and delimiters.
    const longest = needsCopy ? 3 * survey.longest + 4 * table.columns.length : survey.longest;
    const readable = {
      name: source.name ?? source.label,
      table,
      delimiter: layout.grammar.delimiter,
      quote: needsCopy ? '"' : layout.grammar.quote,
      longest,
      rows: survey.rows,
      hasLineBreaks: survey.hasLineBreaks,
    };
    if (isJoined) {
      const joined = this.#joinedCopy(readable, layout);
      if (!needsCopy) appendRecords(joined, content, layout.lineEnd);
      else for await (const records of survey.cleanRecords()) joined.append(records);
    } else if (parts && survey.needsParts) {
      for (const part of await parts.finish(survey.rows)) this.#append({ ...readable, ...part });
    } else {
      const copy = needsCopy ? await spool(cleanCopy(layout, survey), source.label) : undefined;
      this.#append({ ...readable, file: copy ?? file.source });
    }
  }

  finish(): Readable[] {
    this.#readables.at(-1)?.joined?.flush();
    return this.#readables;
  }

  /** Returns undefined for a file with no records. */
  async #open(original: CsvSource, request: ReadRequest): Promise<CsvFile | undefined> {
    let [source, content] = [original, smallContent(original)];
    let start = content ?? (await layoutSample(source));
    const encoding = request.encoding ?? defaultEncoding(start, source.label);
    const isMarked = markedEncoding(start) !== undefined;
    if (!isUtf8Name(encoding)) {
      if (!request.encoding && !isMarked && !content) await refuseLateUtf8(source);
      source = { ...source, ...(await spool(textOf(source, encoding), source.label)) };
      content = smallContent(source);
      start = content ?? (await layoutSample(source));
    }
    const bytes = { source, content, start, isMarked, end: content ?? (await lastBytes(source)) };
    const firstLine = start.toString('latin1', 0, start.indexOf(NEWLINE) + 1);
    const known = this.#known.get(firstLine);
    if (known) return { ...bytes, ...known };

    const isFinal = content !== undefined || start.length <= LAYOUT_SAMPLE;
    const { headerRow } = request;
    const options = { ...request, headerRow: headerRow && (original.lineOfRow?.(headerRow) ?? headerRow) };
    const text = decodeText(isFinal ? start : start.subarray(0, wholeCharacters(start)), source);
    const layout = findLayout(text, isFinal, options, source);
    if (!layout) return undefined;
    const table = this.tables.tableOf(layout, source.label);
    if (layout.isSettledByHeader) this.#known.set(firstLine, { layout, table });
    return { ...bytes, layout, table };
  }

  /** The copy that the last files went into, if they were of the same table. */
  #joinedCopy(readable: Omit<Readable, 'file'>, layout: CsvLayout): JoinedCopy {
    const last = this.#readables.at(-1);
    if (last?.joined && last.table === readable.table) {
      last.longest = Math.max(last.longest, readable.longest);
      last.rows += readable.rows;
      last.hasLineBreaks ||= readable.hasLineBreaks;
      return last.joined;
    }
    const joined = new JoinedCopy(readable.name);
    joined.append(headerOfCopy(layout));
    this.#append({ ...readable, file: joined.file, joined });
    return joined;
  }

  #append(readable: Readable & { joined?: JoinedCopy }): void {
    this.#readables.at(-1)?.joined?.flush();
    this.#readables.push(readable);
  }
}

function asPlainTable(request: ReadRequest): ReadRequest {
  const { headerRow = 1, unitsRow = 'keep', totalRows = 'keep', footerRows = 'keep', emptyRows = 'keep' } = request;
  return { ...request, headerRow, unitsRow, totalRows, footerRows, emptyRows };
}

async function layoutSample(source: SourceFile): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of bytesOf(source) as AsyncIterable<Buffer>) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > LAYOUT_SAMPLE) break;
  }
  return Buffer.concat(chunks);
}

/** A copy has a header, so that a first value is never taken for a byte order mark or a gzip signature. */
function headerOfCopy({ header, grammar, lineEnd }: CsvLayout): Buffer {
  return Buffer.from(header.map((_, index) => `c${index}`).join(grammar.delimiter) + lineEnd);
}

async function* cleanCopy(layout: CsvLayout, survey: CsvSurvey): AsyncGenerator<Buffer> {
  yield headerOfCopy(layout);
  yield* survey.cleanRecords();
}

/** Appends what a clean file has below its header. */
function appendRecords(copy: JoinedCopy, content: Buffer, lineEnd: string): void {
  const headerEnd = content.indexOf(lineEnd);
  if (headerEnd < 0) return;
  copy.append(content.subarray(headerEnd + lineEnd.length));
  if (content.at(-1) !== lineEnd.charCodeAt(lineEnd.length - 1)) copy.append(Buffer.from(lineEnd));
}
