import { threadCount } from '../../../engine/duckdb/instance.js';
import { Matcher } from '../../../engine/inference/matcher.js';
import { scanInParallel } from '../../../engine/inference/parallel-scan.js';
import type { NearFit, Run } from '../../../engine/inference/plan.js';
import { DataError } from '../../../support/errors.js';
import { counted, excerpt } from '../../../support/messages.js';
import { currentScope } from '../../../support/scope.js';
import { type ReadRequest, setAside } from '../options.js';
import { bytesOf } from '../source.js';
import { EmptyRows } from './empty-rows.js';
import type { CsvFile } from './file.js';
import { footerLines, refuseLateFooter } from './footer-rows.js';
import { type CsvRecord, isBlank, linesIn } from './grammar.js';
import type { Parts } from './parts.js';
import { CsvScanner, type CsvVisitor } from './scanner.js';
import { END_BYTES, eachRecord, findInBytes, hasLaterMark } from './search.js';
import { continuesTable } from './top-rows.js';
import { refuseLateTotals, totalLines } from './total-rows.js';

const QUOTE_REMEDY = `Set quote to '"' if the file has quoting, or to none if it has not; else mend the line`;

const MARK = '\uFEFF';

const breaksLines = (cells: CsvRecord['cells']): boolean => cells.some((cell) => cell !== null && /[\r\n]/.test(cell));

/** Checks each record of one file, and adds its values to the profiles of its table. */
export class CsvSurvey {
  rows = 0;
  /** Whether DuckDB would misread the file itself. */
  needsCopy: boolean;
  /** No record has more bytes than this. */
  longest = 0;
  /** Whether a cell holds a line break. */
  hasLineBreaks = false;
  /** The lines on which the records start that are left out, in order. */
  readonly leftOut: number[] = [];
  readonly #file: CsvFile;
  readonly #request: ReadRequest;
  readonly #emptyRows: EmptyRows;
  /** The lines of the rows of totals and footers that are still to come, the next one last. */
  #notData: number[] = [];
  /** The next line, while no row has followed an empty one that may have ended the table. */
  #afterGap: number | undefined;
  /** How many rows stood above the last empty one. */
  #rowsAtGap: number | undefined;
  /** The first line with a quote that is evidently no quoting. */
  #bareQuoteLine: number | undefined;

  constructor(file: CsvFile, request: ReadRequest) {
    this.#file = file;
    this.#request = request;
    this.#emptyRows = new EmptyRows(file.table.columns.length, request);
    this.needsCopy = !file.layout.hasPlainTop;
  }

  /** Whether the file, as far as it has been surveyed, is to be read in parts if it can be. */
  get needsParts(): boolean {
    return this.hasLineBreaks && !this.needsCopy;
  }

  async scan(parts?: Parts): Promise<void> {
    const { source, content, layout, table } = this.#file;
    const { matcher } = table;
    const totals = await totalLines(this.#file, this.#request);
    this.#notData = [...new Set([...totals, ...(await footerLines(this.#file, this.#request))])].sort((a, b) => b - a);
    const isEndUnseen = !this.#file.end;
    const end: Buffer[] = [];
    let endBytes = 0;
    const visitor: CsvVisitor = {
      matcher,
      nextStop: () => this.#afterGap ?? this.#notData.at(-1),
      onRun: (run) => this.#count(run),
      onNearFit: (record) => this.#inspectCells(record),
      onRecord: (record, line) => this.#inspect(record, line),
    };
    const scanner = new CsvScanner(layout, visitor, source.label);
    if (content) scanner.write(content);
    else {
      const offerCut = (): void => {
        parts?.offer({ bytes: scanner.passed, rows: this.rows });
        if (this.needsParts) parts?.copyAhead();
      };
      const skipRange = (range: Run): boolean => {
        offerCut();
        return scanner.skipRange(range) && this.#count(range);
      };
      // The copy of the parts takes a thread.
      const threads = threadCount() - Number(parts !== undefined && layout.firstRows.some(breaksLines));
      const chunks = source.gzip ? bytesOf(source) : scanInParallel(source.path, { matcher, skipRange, threads });
      for await (const chunk of chunks) {
        currentScope().signal.throwIfAborted();
        offerCut();
        scanner.write(chunk as Buffer);
        if (!isEndUnseen) continue;
        end.push(chunk as Buffer);
        endBytes += (chunk as Buffer).length;
        while (endBytes - (end[0] as Buffer).length >= END_BYTES) endBytes -= (end.shift() as Buffer).length;
      }
    }
    scanner.end();
    await this.#refuseDoubtfulQuotes();
    await this.#leaveOutMarkedHeaders();
    if (isEndUnseen && totals.length === 0) await refuseLateTotals(this.#file, Buffer.concat(end), this.#request);
    if (isEndUnseen) await refuseLateFooter(this.#file, Buffer.concat(end), this.#request);
    const last = this.#emptyRows.release();
    if (last > 0)
      throw new DataError(`${source.label} has one column and ends with ${counted(last, 'empty line')}`, {
        hint: 'Set empty_rows to keep if an empty line is a null, or else to skip.',
      });
  }

  /** The usable records of the surveyed file, as strict CSV without a header. */
  async *cleanRecords(): AsyncGenerator<Buffer> {
    const { source, content, layout, table } = this.#file;
    const { grammar, lineEnd } = layout;
    const emptyRows = new EmptyRows(table.columns.length, this.#request);
    const leftOut = this.leftOut.toReversed();
    const anyCells = table.columns.map(() => undefined);
    // Bytes as Latin-1, which join faster than buffers do.
    let pending = '';
    const visitor: CsvVisitor = {
      matcher: new Matcher(() => (grammar.quote === '"' ? grammar.plan(anyCells, lineEnd) : undefined)),
      nextStop: () => leftOut.at(-1),
      onRun: (_, bytes) => {
        pending += lineEnd.repeat(emptyRows.release()) + bytes.toString('latin1');
      },
      onRecord: (record, line) => {
        if (emptyRows.passesOver(record)) return;
        pending += lineEnd.repeat(emptyRows.release());
        const cells = this.#fitCells(record);
        if (leftOut.at(-1) === line) leftOut.pop();
        else if (typeof cells !== 'string') pending += Buffer.from(grammar.format(cells) + lineEnd).toString('latin1');
      },
    };
    const scanner = new CsvScanner(layout, visitor, source.label);
    for await (const chunk of content ? [content] : bytesOf(source)) {
      scanner.write(chunk as Buffer);
      yield Buffer.from(pending, 'latin1');
      pending = '';
    }
    scanner.end();
    yield Buffer.from(pending, 'latin1');
  }

  async #refuseDoubtfulQuotes(): Promise<void> {
    const { source, layout } = this.#file;
    const found =
      this.#bareQuoteLine && (await findInBytes(source, layout.grammar.needlessQuotes, layout.firstDataLine));
    if (!found) return;
    throw new DataError(
      `the quotes around ${excerpt(found.text.slice(1, -1))} may be part of the value, as those in line ${this.#bareQuoteLine} are`,
      {
        place: { file: source.label, line: found.line },
        hint: `Set quote to none to keep them, or to '"' to take them off.`,
      },
    );
  }

  /** Among nothing but text, the fast lane passes the headers of joined files. Their byte order marks show them. */
  async #leaveOutMarkedHeaders(): Promise<void> {
    const { source, content, isMarked, table } = this.#file;
    if (!isMarked && !content) return;
    if (table.profiles.some((profile) => profile.hasType)) return;
    if (!(content ? content.includes(MARK, 1) : await hasLaterMark(source))) return;
    const known = new Set(this.leftOut);
    const onRecord = (record: CsvRecord, line: number): void => {
      if (known.has(line) || !record.text.startsWith(MARK) || !this.#repeatsHeader(record)) return;
      this.#leaveOut(line);
      this.rows--;
    };
    await eachRecord(this.#file, onRecord, () => false);
    this.leftOut.sort((a, b) => a - b);
  }

  #count({ records, lines, longest }: Run): true {
    this.hasLineBreaks ||= lines > records;
    this.rows += records + this.#emptyRows.release();
    this.longest = Math.max(this.longest, longest);
    return true;
  }

  #inspectCells(record: NearFit): boolean {
    const { profiles } = this.#file.table;
    const { header } = this.#file.layout;
    if (record.cells.some(({ column, text }) => text.trim() === header[column] || profiles[column]?.misfit(text)))
      return false;
    for (const { column, text } of record.cells) profiles[column]?.add(text);
    return this.#count(record);
  }

  #inspect(record: CsvRecord, line: number): void {
    const { columns, profiles } = this.#file.table;
    if (this.#afterGap || (isBlank(record) && this.#mayEndAtGap())) this.#afterGap = line + linesIn(record);
    const hasEnded = this.#afterGap && this.#request.emptyRows === 'end' && !isBlank(record);
    if (hasEnded || line === this.#notData.at(-1) || this.#repeatsHeader(record)) {
      if (line === this.#notData.at(-1)) this.#notData.pop();
      this.#leaveOut(line);
      return;
    }
    const isSkipped = this.#emptyRows.passesOver(record);
    const cells = this.#fitCells(record);
    // A character is at most three bytes.
    this.longest = Math.max(this.longest, 3 * record.text.length);
    this.hasLineBreaks ||= breaksLines(record.cells);
    this.needsCopy ||=
      isSkipped ||
      isBlank(record) ||
      cells !== record.cells ||
      !record.isStrict ||
      ![this.#file.layout.lineEnd, ''].includes(record.lineEnd);
    if (isSkipped) return;
    this.rows += this.#emptyRows.release();
    if (this.#afterGap && (typeof cells !== 'string' || !this.#request.reject)) this.#resume(record, line);
    if (typeof cells === 'string') {
      this.#reject(
        record,
        line,
        { cause: cells },
        record.fault ? QUOTE_REMEDY : 'Check the quoting, delimiter, header_row and short_rows',
      );
      return;
    }
    for (const [index, profile] of profiles.entries()) {
      const cause = profile.misfit(cells[index] ?? '');
      if (!cause) continue;
      this.#reject(record, line, { cause, column: columns[index]?.spelling }, 'Mend the value or the declared type');
      return;
    }
    if (!this.#bareQuoteLine && this.#file.layout.grammar.hasBareQuote(record)) this.#bareQuoteLine = line;
    for (const [index, cell] of cells.entries()) if (cell !== null) profiles[index]?.add(cell);
    for (const index of record.textCells ?? []) Object.assign(columns[index] ?? {}, { hasTextCells: true });
    this.rows++;
  }

  /** Notes an empty row. One below the header ends no table, and nor do those of a file that has one after each row. */
  #mayEndAtGap(): boolean {
    const { emptyRows } = this.#request;
    const adjacent = this.rows - (this.#rowsAtGap ?? -1);
    this.#rowsAtGap = this.rows;
    if (this.rows === 0 || this.#emptyRows.mayBeNulls) return false;
    return emptyRows === 'end' || (emptyRows === undefined && adjacent > 1);
  }

  #resume({ cells }: CsvRecord, line: number): void {
    const { source, layout, table } = this.#file;
    this.#afterGap = undefined;
    if (continuesTable(cells, layout.firstRows, (column) => table.profiles[column]?.hasType)) return;
    throw new DataError('what follows the empty row could be more of the table, or a footer or another table', {
      place: { file: source.label, line: source.lineOf?.(line) ?? line },
      hint: 'Set empty_rows to skip if the table goes on, or to end if it ends there.',
    });
  }

  #reject({ text, lineEnd }: CsvRecord, line: number, why: { cause: string; column?: string }, remedy: string): void {
    const record = text.slice(0, text.length - lineEnd.length);
    setAside(this.#request, this.#file.source, { line, column: why.column, cause: why.cause, record }, remedy);
    this.#leaveOut(line);
  }

  #leaveOut(line: number): void {
    this.leftOut.push(line);
    this.needsCopy = true;
  }

  /** As in files that were joined end to end, or a report of several pages. */
  #repeatsHeader(record: CsvRecord): boolean {
    const { header, grammar } = this.#file.layout;
    const isMarked = record.text.startsWith(MARK);
    const { cells } = (isMarked && grammar.parse(record.text, 1, true)) || record;
    const isHeader =
      cells.length === header.length && header.every((name, index) => name === (cells[index]?.trim() ?? ''));
    if (!isHeader || this.#file.source.isPlainTable || !header.some(Boolean)) return false;
    // In a table of nothing but text, the fast lane would let such a row pass.
    return isMarked || (header.length > 1 && this.#file.table.profiles.some((profile) => profile.hasType));
  }

  /** A record's cells, one for each column, or the reason that it does not fit the table. */
  #fitCells({ cells, fault }: CsvRecord): (string | null)[] | string {
    const { columns } = this.#file.table;
    const { shortRows, longRows } = this.#request;
    const width = columns.length;
    if (fault) return fault;
    if (cells.length === width) return cells;
    if (cells.length < width) {
      const lacksOnlyPadding = columns.slice(cells.length).every((column) => !column.isNamed);
      if (lacksOnlyPadding || shortRows === 'pad') return columns.map((_, index) => cells[index] ?? null);
    } else if (longRows === 'join') {
      return [...cells.slice(0, width - 1), cells.slice(width - 1).join(this.#file.layout.grammar.delimiter)];
    } else if (cells.slice(width).every((cell) => !cell)) {
      return cells.slice(0, width);
    }
    return `the row has ${counted(cells.length, 'cell')}, but the table has ${counted(width, 'column')}`;
  }
}
