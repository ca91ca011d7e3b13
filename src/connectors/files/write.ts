import { createReadStream } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { gzipSync } from 'node:zlib';
import { scratchPath } from '../../engine/duckdb/scratch.js';
import { type Queryable, withConnection } from '../../engine/duckdb/session.js';
import { type Column, checkRowCount, type Relation, refuseChanges } from '../../engine/frame/relation.js';
import { AS_JSON_LINES, isoTimestamp, jsonLinesSql, withJsonColumns } from '../../engine/json/output.js';
import { ident, literal } from '../../engine/sql/quote.js';
import { isNested, TEXT } from '../../engine/types/rules.js';
import { removeAbandonedDrafts, whileFlushing, writeAtomically } from '../../support/atomic-file.js';
import { ConfigError, DataError } from '../../support/errors.js';
import { counted } from '../../support/messages.js';
import { warn } from '../../support/scope.js';
import { isRemote, splitRemote, upload } from '../remote/remote.js';
import { formatOfPath } from './options.js';

export const OUTPUT_FORMATS = ['csv', 'tsv', 'jsonl', 'parquet'] as const;
export type OutputFormat = (typeof OUTPUT_FORMATS)[number];

export interface WriteOptions {
  /** From the extension unless set. */
  format?: OutputFormat;
  delimiter?: string;
  /** Puts `'` before text that a spreadsheet would run as a formula. */
  escapeFormulas?: boolean;
  /** Lets threads write their rows as they finish, instead of holding them in memory until their turn. */
  anyOrder?: boolean;
}

const HOLDS_ROWS = /ORDER_BY|TOP_N|JOIN|CROSS_PRODUCT|GROUP_BY|AGGREGATE|(?<!STREAMING_)WINDOW|CTE|SAMPLE/;
/** A sequence that counts the rows without a value as they are written, which spares a second pass. */
const EMPTY_ROWS = 'rowsmith_empty_rows';
const FORMULA_START = /^[=+\-@\t\r]/;
/** Types that Parquet would round. */
const BEYOND_PARQUET = /HUGEINT|BIGNUM|INTERVAL|TIME WITH TIME ZONE/;

const filePart = (path: string): string => (isRemote(path) ? splitRemote(path).path : path);

export function outputFormat(path: string, { format }: WriteOptions): OutputFormat {
  const found = format ?? (path === '-' ? 'jsonl' : formatOfPath(filePart(path)));
  const writable = OUTPUT_FORMATS.find((one) => one === found);
  if (writable) return writable;
  throw new ConfigError(`the name ${path} does not tell a format that can be written`, {
    hint: `End it in one of .${OUTPUT_FORMATS.join(', .')}, or set format.`,
  });
}

/** Replaces the file at `path` atomically, or writes to standard output for `-`. Returns the number of rows. */
export async function writeRelation(relation: Relation, path: string, options: WriteOptions = {}): Promise<number> {
  refuseChanges(relation, 'a write to a file');
  const format = outputFormat(path, options);
  const gzip = /\.gz$/i.test(filePart(path)) && format !== 'parquet';
  const copyTo = async (target: string): Promise<number> => {
    if (relation.columns.length === 0) {
      if (format === 'parquet') throw new DataError('the input is empty, and a Parquet file needs at least one column');
      await writeFile(target, gzip ? gzipSync('') : '');
      return 0;
    }
    const [sql, settings] = await COPIES[format](relation, options);
    const isDelimited = format === 'csv' || format === 'tsv';
    const extras = `${options.anyOrder ? ', preserve_order false' : ''}${gzip ? ', compression gzip' : ''}`;
    const rows = await withConnection(async (connection) => {
      if (isDelimited) await connection.run(`create temporary sequence ${EMPTY_ROWS}`);
      if (format !== 'parquet') await limitBacklog(connection, sql);
      const copied = await connection.run(
        `copy (${sql}) to ${literal(target)} (${settings}, use_tmp_file false${extras})`,
      );
      if (isDelimited) await warnOfEmptyRows(connection);
      return copied;
    });
    checkRowCount(relation, rows);
    return rows;
  };
  if (path !== '-' && !isRemote(path)) {
    await removeAbandonedDrafts(dirname(path));
    return writeAtomically(path, (draft) => whileFlushing(draft, () => copyTo(draft)));
  }
  const draft = scratchPath();
  const rows = await copyTo(draft);
  await (path === '-' ? pipeline(createReadStream(draft), process.stdout, { end: false }) : upload(draft, path));
  return rows;
}

/**
 * Rows that wait for the disk may fill a quarter of the machine's memory. The setting that limits them also limits
 * sorts and joins, so it is used only for a query that holds no rows of its own. With less, threads wait for each other.
 */
async function limitBacklog(connection: Queryable, sql: string): Promise<void> {
  const plan = JSON.stringify(await connection.rows(`explain (format json) ${sql}`));
  if (!HOLDS_ROWS.test(plan)) await connection.run("set operator_memory_limit = '512MB'");
}

async function warnOfEmptyRows(connection: Queryable): Promise<void> {
  const [row] = await connection.rows<{ n: string }>(`select nextval('${EMPTY_ROWS}') - 1 as n`);
  const count = Number(row?.n);
  if (count > 0)
    warn(
      `the file has ${counted(count, 'row')} with no value at all, which readers skip; read it with empty_rows: keep`,
    );
}

/** The same cell, which counts its row if it is null and no other has a value. A CASE would slow every row. */
function countingEmptyRows(cell: string, columns: readonly Column[]): string {
  const blanks = columns.map(({ name, type }) =>
    type === TEXT ? `coalesce(trim(${ident(name)}), '') = ''` : `${ident(name)} is null`,
  );
  return `coalesce(${cell}, if(${blanks.join(' and ')}, if(nextval('${EMPTY_ROWS}') > 0, ${cell}, null), null))`;
}

/** For each format, the query to copy and the settings to copy it with. */
const COPIES: Record<OutputFormat, (relation: Relation, options: WriteOptions) => Promise<[string, string]>> = {
  csv: delimited,
  tsv: (relation, options) => delimited(relation, { delimiter: '\t', ...options }),
  jsonl: async ({ sql }) => [await jsonLinesSql(sql), AS_JSON_LINES],
  parquet: async (relation) => {
    const { sql, columns } = await withJsonColumns(relation, ({ type }) => isNested(type) && BEYOND_PARQUET.test(type));
    const items = columns.map(({ name, type }) => {
      const exact = type === 'HUGEINT' ? 'DECIMAL(38,0)' : TEXT;
      return BEYOND_PARQUET.test(type) ? `cast(${ident(name)} as ${exact}) as ${ident(name)}` : ident(name);
    });
    return [`select ${items.join(', ')} from (${sql})`, 'format parquet'];
  },
};

async function delimited(
  relation: Relation,
  { delimiter = ',', escapeFormulas }: WriteOptions,
): Promise<[string, string]> {
  const { sql, columns } = await withJsonColumns(relation, ({ type }) => isNested(type));
  // A file of one column is read with its empty lines. Text may be empty without being null.
  const counter = columns.length > 1 && (columns.find(({ type }) => type !== TEXT) ?? columns[0]);
  const items = columns.map((column) => {
    const name = escapeFormulas ? column.name.replace(FORMULA_START, "'$&") : column.name;
    const cell = cellSql(column, escapeFormulas);
    return `${column === counter ? countingEmptyRows(cell, columns) : cell} as ${ident(name)}`;
  });
  return [`select ${items.join(', ')} from (${sql})`, `format csv, header true, delimiter ${literal(delimiter)}`];
}

function cellSql({ name, type }: Column, escapeFormulas = false): string {
  const value = ident(name);
  if (type.startsWith('TIMESTAMP')) return isoTimestamp(value);
  const text = type === 'BLOB' ? `to_base64(${value})` : value;
  if (!escapeFormulas || !/^(VARCHAR|BLOB|ENUM)/.test(type)) return text;
  return `regexp_replace(${text}, ${literal(FORMULA_START.source)}, '''\\0')`;
}
