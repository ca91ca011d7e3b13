import { versionMark } from '../../../engine/duckdb/file-versions.js';
import { NOTHING, type Relation } from '../../../engine/frame/relation.js';
import { Matcher } from '../../../engine/inference/known-record-pattern.js';
import { scanInParallel } from '../../../engine/inference/parallel-scan.js';
import type { MatchedRange } from '../../../engine/inference/parallel-scan-protocol.js';
import { TextProfile } from '../../../engine/inference/text-profile.js';
import { fileLiteral, ident, literal } from '../../../engine/sql/quote.js';
import { declaredType, TEXT } from '../../../engine/types/rules.js';
import { DataError } from '../../../support/errors.js';
import { counted, suggest } from '../../../support/messages.js';
import { folded } from '../../../support/names.js';
import { warn } from '../../../support/scope.js';
import { withFileColumn, withFileName } from '../file-column.js';
import { conventionsOf, placed, type ReadRequest, setAside } from '../options.js';
import { detectEncoding, isUtf8Name, type SourceFile, spool, textOf } from '../source.js';
import { type CsvColumn, outputsOf } from './columns.js';
import { EmptyRows } from './empty-rows.js';
import { type CsvRecord, isBlank } from './grammar.js';
import { type CsvLayout, findLayout } from './layout.js';
import { CsvScanner } from './scanner.js';

/**
 * The CSV reader. DuckDB's sniffer misreads too much, so every file is surveyed here first: its layout, each record's
 * soundness and each column's type. DuckDB then reads it as text, in place if it can and from a clean copy if not.
 */

/** A file, or a sheet that was saved as one. */
export interface CsvSource extends SourceFile {
  /** How a sheet stores each column's cells, from the first line of data on. */
  cellKinds?(firstDataLine: number): Pick<CsvColumn, 'hasTextCells' | 'hasValueCells'>[];
}

interface CsvFile {
  source: SourceFile;
  encoding: string;
  layout: CsvLayout;
  columns: CsvColumn[];
  profiles: TextProfile[];
}

const LAYOUT_SAMPLE = 2 ** 20;

export async function readCsv(sources: readonly CsvSource[], request: ReadRequest): Promise<Relation> {
  const known: CsvColumn[] = [];
  const scans: { file: CsvFile; from: string }[] = [];
  let rows = 0;
  for (const source of sources) {
    try {
      const file = await openCsv(source, request, known);
      if (!file) continue;
      const survey = await surveyCsv(file, request);
      const readable = survey.needsCopy ? await spool(cleanCopy(file, request, survey.rejected), source.label) : source;
      scans.push({ file, from: scanSql(readable, file.layout, survey.needsCopy, survey.longest) });
      rows += survey.rows;
    } catch (error) {
      throw placed(error, source);
    }
  }
  if (scans.length === 0) return NOTHING;
  for (const name of Object.keys(request.columns ?? {})) {
    if (known.some(({ spelling }) => folded(spelling) === folded(name))) continue;
    const hint = suggest(
      name,
      known.map(({ spelling }) => spelling),
    );
    throw new DataError(`the declared column "${name}" is not in ${sources[0]?.label}`, { hint });
  }

  const outputs = outputsOf(known, request, scans.length);
  const selects = scans.map(({ file: { source: file, columns, layout }, from }) => {
    const items = outputs.map(({ source, sql, column }) => {
      const index = columns.indexOf(source);
      return `${index < 0 ? `cast(null as ${column.type})` : sql(`c${index}`, layout.grammar.delimiter)} as ${ident(column.name)}`;
    });
    return withFileName(`select ${items.join(', ')} from ${from}`, file, request);
  });
  return withFileColumn(
    {
      sql: selects.join('\nunion all\n'),
      columns: outputs.map(({ column }) => column),
      key: [],
      extent: 'snapshot',
      rows,
    },
    request,
  );
}

/** Finds a file's layout, and matches its columns with those of the files before it. */
async function openCsv(source: CsvSource, request: ReadRequest, known: CsvColumn[]): Promise<CsvFile | undefined> {
  const encoding = request.encoding ?? (await detectEncoding(source));
  let [start, isFinal] = ['', true];
  for await (const chunk of textOf(source, encoding)) {
    start += chunk;
    isFinal = start.length <= LAYOUT_SAMPLE;
    if (!isFinal) break;
  }
  const layout = findLayout(start, isFinal, request, source.label);
  if (!layout) return undefined;

  const { delimiter } = layout.grammar;
  const conventions = conventionsOf({ ...request, delimiter });
  const kinds = source.cellKinds?.(layout.firstDataLine) ?? [];
  const spellings: string[] = [];
  for (const [index, cell] of layout.header.entries()) {
    let spelling = cell || `column_${index + 1}`;
    for (let n = 2; spellings.includes(spelling) || (spelling !== cell && layout.header.includes(spelling)); n++) {
      spelling = `${cell || 'column'}_${n}`;
    }
    if (cell && spelling !== cell)
      warn(`${source.label}: the header "${cell}" repeats; the later column is "${spelling}"`);
    spellings.push(spelling);
  }
  const columns: CsvColumn[] = [];
  const profiles: TextProfile[] = [];
  for (const [index, spelling] of spellings.entries()) {
    const isSame = (other: string): boolean =>
      other === spelling || (folded(other) === folded(spelling) && !spellings.includes(other));
    const earlier = known.find((column) => isSame(column.spelling) && !columns.includes(column));
    const declared = Object.entries(request.columns ?? {}).find(([name]) => isSame(name))?.[1];
    const isText = request.inferTypes === false || request.textColumns?.includes(spelling);
    const isNamed = layout.header[index] !== '' || request.header === false;
    const column: CsvColumn = earlier ?? { spelling, isNamed, profiles: new Map() };
    const type = declared ? declaredType(declared) : isText ? TEXT : undefined;
    const profile = column.profiles.get(delimiter) ?? new TextProfile(conventions, type);
    column.profiles.set(delimiter, profile);
    column.hasTextCells ||= kinds[index]?.hasTextCells;
    column.hasValueCells ||= kinds[index]?.hasValueCells;
    columns.push(column);
    profiles.push(profile);
  }
  known.push(...columns.filter((column) => !known.includes(column)));
  return { source, encoding, layout, columns, profiles };
}

/** A record's cells, one for each column, or the reason that it does not fit the table. */
function fitCells(record: CsvRecord, { layout, columns }: CsvFile, request: ReadRequest): (string | null)[] | string {
  const { cells, fault } = record;
  const width = columns.length;
  if (fault) return fault;
  if (cells.length === width) return cells;
  if (cells.length < width) {
    const lacksOnlyPadding = columns.slice(cells.length).every((column) => !column.isNamed);
    if (lacksOnlyPadding || request.shortRows === 'pad') return columns.map((_, index) => cells[index] ?? null);
  } else if (request.longRows === 'join') {
    return [...cells.slice(0, width - 1), cells.slice(width - 1).join(layout.grammar.delimiter)];
  } else if (cells.slice(width).every((cell) => !cell)) {
    return cells.slice(0, width);
  }
  return `the row has ${counted(cells.length, 'cell')}, but the table has ${counted(width, 'column')}`;
}

async function surveyCsv(
  file: CsvFile,
  request: ReadRequest,
): Promise<{ rows: number; needsCopy: boolean; rejected: Set<number>; longest: number }> {
  const { source, encoding, layout, columns, profiles } = file;
  const emptyRows = new EmptyRows(columns.length, request.emptyRows);
  const survey = {
    rows: 0,
    needsCopy: !isUtf8Name(encoding) || !layout.hasPlainTop,
    rejected: new Set<number>(),
    longest: 0,
  };
  const cellPatterns = profiles.map((profile) => profile.pattern.bind(profile));
  const matcher = new Matcher(() => layout.grammar.recordPattern(cellPatterns, layout.lineEnd));

  const onRecord = (record: CsvRecord, line: number): undefined => {
    const reject = (cause: string, column?: string, remedy?: string): undefined => {
      setAside(
        request,
        source,
        { line, column, cause, record: record.text.slice(0, record.text.length - record.lineEnd.length) },
        remedy,
      );
      survey.rejected.add(line);
      survey.needsCopy = true;
    };
    const isSkipped = emptyRows.passesOver(record);
    const cells = fitCells(record, file, request);
    survey.longest = Math.max(survey.longest, record.text.length);
    survey.needsCopy ||=
      isSkipped ||
      isBlank(record) ||
      cells !== record.cells ||
      !record.isStrict ||
      ![layout.lineEnd, ''].includes(record.lineEnd);
    if (isSkipped) return;
    survey.rows += emptyRows.release();
    if (typeof cells === 'string')
      return reject(cells, undefined, 'Check the quoting, delimiter, header_row and short_rows');
    for (const [index, profile] of profiles.entries()) {
      const cause = profile.misfit(cells[index] ?? '');
      if (cause) return reject(cause, columns[index]?.spelling, 'Mend the value or the declared type');
    }
    for (const [index, cell] of cells.entries()) if (cell !== null) profiles[index]?.add(cell);
    survey.rows++;
  };
  const count = (records: number, longest: number): true => {
    survey.rows += records + emptyRows.release();
    survey.longest = Math.max(survey.longest, longest);
    return true;
  };
  const onRun = (text: string, records: number): void => void count(records, text.length);
  const scanner = new CsvScanner(layout, { matcher, onRun, onRecord }, source.label);
  const skipRange = ({ lines, longest }: MatchedRange): boolean => scanner.skipRange(lines) && count(lines, longest);
  const canScanInParallel = isUtf8Name(encoding) && !source.gzip;
  const bytes = canScanInParallel ? scanInParallel(source.path, { matcher, encoding: 'utf8', skipRange }) : undefined;
  for await (const text of textOf(source, encoding, bytes)) scanner.write(text);
  scanner.end();
  const last = emptyRows.release();
  if (last > 0)
    warn(
      `${source.label} has one column and ends with ${counted(last, 'empty line')}, not read as null; set empty_rows to keep or skip`,
    );
  return survey;
}

async function* cleanCopy(file: CsvFile, request: ReadRequest, rejected: Set<number>): AsyncGenerator<string> {
  const { grammar, lineEnd } = file.layout;
  // The copy has a header, so that a first value is never taken for a byte order mark or a gzip signature.
  const pieces = [`${file.columns.map((_, index) => `c${index}`).join(grammar.delimiter)}${lineEnd}`];
  const anyCells = file.columns.map(() => () => undefined);
  const emptyRows = new EmptyRows(file.columns.length, request.emptyRows);
  const nullRows = (): string => lineEnd.repeat(emptyRows.release());
  const visitor = {
    matcher: new Matcher(() => (rejected.size > 0 ? '(?!)' : grammar.recordPattern(anyCells, lineEnd))),
    onRun: (text: string) => pieces.push(nullRows() + text),
    onRecord: (record: CsvRecord, line: number) => {
      if (emptyRows.passesOver(record)) return;
      pieces.push(nullRows());
      const cells = fitCells(record, file, request);
      if (typeof cells !== 'string' && !rejected.has(line)) pieces.push(grammar.format(cells) + lineEnd);
    },
  };
  const scanner = new CsvScanner(file.layout, visitor, file.source.label);
  for await (const text of textOf(file.source, file.encoding)) {
    scanner.write(text);
    yield pieces.splice(0).join('');
  }
  scanner.end();
  yield pieces.join('');
}

function scanSql({ path, gzip, version }: SourceFile, layout: CsvLayout, isCopy: boolean, longest: number): string {
  // A character is at most three bytes, and a copy may add quotes.
  const lineBytes = Math.max(2 ** 21, longest * (isCopy ? 4 : 3));
  // DuckDB finds the line end itself, because it reads no rows at all if it is told that it is CRLF.
  return `read_csv(${fileLiteral(path)}${versionMark(version)}, auto_detect = false, header = true, strict_mode = true,
    delim = ${literal(layout.grammar.delimiter)}, quote = '"', escape = '"', comment = '', allow_quoted_nulls = false,
    max_line_size = ${lineBytes}, buffer_size = ${lineBytes * 4},
    compression = '${gzip ? 'gzip' : 'none'}', hive_partitioning = false,
    columns = {${layout.header.map((_, index) => `c${index}: 'varchar'`).join(', ')}})`;
}
