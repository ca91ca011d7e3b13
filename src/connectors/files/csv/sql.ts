import { adjacentGroups, fileList, nameOfFile } from '../../../engine/duckdb/file-list.js';
import { bytesIn } from '../../../engine/duckdb/memory.js';
import { memoryLimit } from '../../../engine/duckdb/row-groups.js';
import { uniqueName } from '../../../engine/duckdb/scratch.js';
import { TEXT } from '../../../engine/types/rules.js';
import { ident, literal } from '../../../sql/quote.js';
import type { SourceFile } from '../source.js';
import type { CsvOutput } from './columns.js';
import type { CsvTable } from './tables.js';

/** A file that DuckDB reads as it is. */
export interface Readable {
  file: SourceFile;
  /** What a file column calls it. */
  name: string;
  table: CsvTable;
  delimiter: string;
  quote: string;
  rows: number;
  /** No record has more bytes than this. */
  longest: number;
  /** Then only one thread may read it: see parts.ts. */
  hasLineBreaks: boolean;
}

type Group = [Readable, ...Readable[]];

/** With more scans than this, sorting the rows costs less than planning them. */
const MAX_SCANS = 32;
/** About a vector of values. */
const SHARE_BYTES_PER_COLUMN = 2 ** 14;
const MAX_SHARE_BYTES = 2 ** 24;

/** The reader parses these as a cast does, and spares making a string first. */
const READER_TYPES = /^(BIGINT|BOOLEAN|DATE|DECIMAL\(.*|DOUBLE|TIMESTAMP)$/;

const isAlike = (a: Readable, b: Readable): boolean =>
  a.table === b.table && a.quote === b.quote && a.file.gzip === b.file.gzip;

/** The rows of the files, in their order. */
export function readablesSql(
  readables: readonly Readable[],
  outputs: readonly CsvOutput[],
  fileColumn: string | undefined,
): string {
  const neighbours = adjacentGroups(readables, isAlike);
  const select = (group: Group): string => selectSql(group, outputs, fileColumn);
  if (neighbours.length <= MAX_SCANS) return neighbours.map(select).join('\nunion all\n');

  // Layouts take turns. Each gets one scan, and its rows get their places from the files' counts.
  const scans: { group: Group; starts: number[] }[] = [];
  let start = 0;
  for (const readable of readables) {
    const scan = scans.find(({ group }) => isAlike(group[0], readable));
    scan?.group.push(readable);
    scan?.starts.push(start);
    if (!scan) scans.push({ group: [readable], starts: [start] });
    start += readable.rows;
  }
  const place = uniqueName('rowsmith_place');
  const placed = scans.map(
    ({ group, starts }) => `
      select * from (${select(group)})
      positional join (
        select unnest(range(start, start + size)) as ${place}
        from (select unnest([${starts}]::bigint[]) as start, unnest([${group.map(({ rows }) => rows)}]) as size)
      )`,
  );
  return `select * exclude (${place}) from (${placed.join('\nunion all\n')}) order by ${place}`;
}

/**
 * How many bytes one of DuckDB's threads is to read at a time, which is a quarter of its buffer. Each share has a cost
 * for each column, so a wide file needs large ones. Where memory is short for those, one thread does better.
 */
function threadShare(columns: number): number | undefined {
  const share = Math.min(columns * SHARE_BYTES_PER_COLUMN, MAX_SHARE_BYTES);
  const limit = memoryLimit();
  return limit && share > bytesIn(limit) / 64 ? undefined : share;
}

function selectSql(group: Group, outputs: readonly CsvOutput[], fileColumn: string | undefined): string {
  const [{ table, delimiter, quote, file }] = group;
  const places = new Map(table.columns.map((column, index) => [column, `c${index}`]));
  const types = new Map([...places.values()].map((place) => [place, TEXT]));
  const items = outputs.map(({ source, sql, column: { name, type } }) => {
    const place = places.get(source);
    if (!place) return `cast(null as ${type}) as ${ident(name)}`;
    const value = sql(place, delimiter);
    if (value !== `cast(${place} as ${type})` || !READER_TYPES.test(type)) return `${value} as ${ident(name)}`;
    types.set(place, type);
    return `${place} as ${ident(name)}`;
  });
  if (fileColumn) items.push(`${nameOfFile(group.map(({ name }) => name))} as ${ident(fileColumn)}`);
  const lineBytes = group.reduce((most, { longest }) => Math.max(most, longest + 2), 2 ** 21);
  const share = group.some(({ hasLineBreaks }) => hasLineBreaks) ? undefined : threadShare(table.columns.length);
  // DuckDB finds the line end itself, because it reads no rows at all if it is told that it is CRLF.
  return `select ${items.join(', ')}
    from read_csv(${fileList(group.map((readable) => readable.file))}, auto_detect = false, header = true,
      strict_mode = true, delim = ${literal(delimiter)}, quote = ${literal(quote)}, escape = ${literal(quote)}, comment = '',
      allow_quoted_nulls = false, max_line_size = ${lineBytes}, buffer_size = ${4 * Math.max(lineBytes, share ?? 0)},
      compression = '${file.gzip ? 'gzip' : 'none'}', hive_partitioning = false, parallel = ${share !== undefined},
      columns = {${Array.from(types, ([place, type]) => `${place}: '${type}'`).join(', ')}})`;
}
