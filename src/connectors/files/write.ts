import { createReadStream } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { gzipSync } from 'node:zlib';
import { scratchPath } from '../../engine/duckdb/scratch.js';
import { type Queryable, withConnection } from '../../engine/duckdb/session.js';
import { checkRowCount, type Relation, refuseChanges } from '../../engine/frame/relation.js';
import { AS_JSON_LINES, jsonLinesSql, withJsonColumns } from '../../engine/json/output.js';
import { isNested, TEXT } from '../../engine/types/rules.js';
import { ident, literal } from '../../sql/quote.js';
import { removeAbandonedDrafts, whileFlushing, writeAtomically } from '../../support/atomic-file.js';
import { ConfigError, DataError } from '../../support/errors.js';
import { isRemote, splitRemote, upload } from '../remote/remote.js';
import { delimitedCopy } from './csv/write.js';
import { formatOfPath } from './options.js';
import type { Copy, WriteOptions } from './write-options.js';
import { OUTPUT_FORMATS, type OutputFormat } from './write-options.js';
import type { Sheet } from './xlsx/write.js';

const HOLDS_ROWS = /ORDER_BY|TOP_N|JOIN|CROSS_PRODUCT|GROUP_BY|AGGREGATE|(?<!STREAMING_)WINDOW|CTE|SAMPLE/;
/** Types that Parquet would round. */
const BEYOND_PARQUET = /HUGEINT|BIGNUM|INTERVAL|TIME WITH TIME ZONE/;

const filePart = (path: string): string => (isRemote(path) ? splitRemote(path).path : path);
const isGzip = (path: string): boolean => /\.gz$/i.test(filePart(path));

export function outputFormat(path: string, { format }: WriteOptions): OutputFormat {
  const found = format ?? (path === '-' ? 'jsonl' : formatOfPath(filePart(path)));
  const writable = OUTPUT_FORMATS.find((one) => one === found);
  if (writable === 'xlsx' && /\.(gz|xlsm)$/i.test(filePart(path)))
    throw new ConfigError(`a spreadsheet would not open ${path}`, { hint: 'End the name in .xlsx.' });
  if (writable) return writable;
  throw new ConfigError(`the name ${path} does not tell a format that can be written`, {
    hint: `End it in one of .${OUTPUT_FORMATS.join(', .')}, or set format.`,
  });
}

/** Replaces the file at `path` atomically, or writes to standard output for `-`. Returns the number of rows. */
export async function writeRelation(relation: Relation, path: string, options: WriteOptions = {}): Promise<number> {
  const format = outputFormat(path, options);
  if (format === 'xlsx') return writeSheets([['Sheet1', relation]], path);
  refuseChanges(relation, 'a write to a file');
  const gzip = isGzip(path) && format !== 'parquet';
  return replaceFile(path, async (target) => {
    if (relation.columns.length === 0) {
      if (format === 'parquet') throw new DataError('the input is empty, and a Parquet file needs at least one column');
      const text = format === 'json' ? '[]\n' : '';
      await writeFile(target, gzip ? gzipSync(text) : text);
      return 0;
    }
    const { sql, settings, around } = await COPIES[format](relation, options);
    const extras = `${options.anyOrder ? ', preserve_order false' : ''}${gzip ? ', compression gzip' : ''}`;
    const rows = await withConnection((connection) => {
      const copy = async (): Promise<number> => {
        if (format !== 'parquet') await limitBacklog(connection, sql);
        return connection.run(`copy (${sql}) to ${literal(target)} (${settings}, use_tmp_file false${extras})`);
      };
      return around?.(connection, copy) ?? copy();
    });
    checkRowCount(relation, rows);
    return rows;
  });
}

/** As `writeRelation`, for a workbook of any number of sheets. */
export async function writeSheets(sheets: readonly Sheet[], path: string): Promise<number> {
  for (const [, relation] of sheets) refuseChanges(relation, 'a write to a file');
  const { writeWorkbook } = await import('./xlsx/write.js');
  return replaceFile(path, (target) => writeWorkbook(sheets, target));
}

async function replaceFile(path: string, copyTo: (draft: string) => Promise<number>): Promise<number> {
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

const jsonLines = async ({ sql }: Relation): Promise<Copy> => ({
  sql: await jsonLinesSql(sql),
  settings: AS_JSON_LINES,
});

const COPIES: Record<Exclude<OutputFormat, 'xlsx'>, (relation: Relation, options: WriteOptions) => Promise<Copy>> = {
  csv: delimitedCopy,
  tsv: (relation, options) => delimitedCopy(relation, { ...options, delimiter: options.delimiter ?? '\t' }),
  jsonl: jsonLines,
  json: async (relation) => ({
    ...(await jsonLines(relation)),
    settings: `${AS_JSON_LINES}, prefix '[\n', new_line ',\n', suffix '\n]\n'`,
  }),
  parquet: async (relation) => {
    const { sql, columns } = await withJsonColumns(relation, ({ type }) => isNested(type) && BEYOND_PARQUET.test(type));
    const items = columns.map(({ name, type }) => {
      const exact = type === 'HUGEINT' ? 'DECIMAL(38,0)' : TEXT;
      return BEYOND_PARQUET.test(type) ? `cast(${ident(name)} as ${exact}) as ${ident(name)}` : ident(name);
    });
    return { sql: `select ${items.join(', ')} from (${sql})`, settings: 'format parquet' };
  },
};
