import { engine, hasRows } from '../../../engine/duckdb/session.js';
import type { Column } from '../../../engine/frame/relation.js';
import { INSTANT, TEXT, typeLabel } from '../../../engine/types/rules.js';
import { ident, literal } from '../../../sql/quote.js';
import { ConfigError, DataError } from '../../../support/errors.js';
import type { Mapping } from '../../metadata/json-mappings.js';
import type { Transaction } from '../../transaction.js';
import { columnFor, type Rows, refuseRows, repeatsOf } from '../prepare-rows.js';
import { isMappedBy } from './children.js';

/** Rows as events: their query also gives the columns of changes. */
export interface Batch extends Rows {
  truncates: { place: number; at: string }[];
  /** The columns that some event left out. */
  unavailable: string[];
  /** Whether a record changes its key, and takes such a column along. */
  hasMoves?: boolean;
  /** Whether it holds only complete rows, one a key. */
  isSimple: boolean;
}

export const HANDS_OVER = "__op = 'delete' and __unavailable is not null";

export async function batchOf(rows: Rows, updatedAt: string | undefined, startedAt: string): Promise<Batch> {
  if (rows.extent === 'changes') {
    if (updatedAt !== undefined) throw new ConfigError('changes carry their own times, so updated_at cannot be set');
    return changesBatch(rows);
  }
  const at = updatedAt === undefined || rows.rows === 0 ? literal(startedAt) : await timeColumn(rows, updatedAt);
  const sql = `select *, 'upsert' as __op, cast(${at} as timestamptz) as __at from (${rows.sql})`;
  return { ...rows, sql, truncates: [], unavailable: [], isSimple: !rows.hasVersions };
}

async function timeColumn(rows: Rows, updatedAt: string): Promise<string> {
  const { name, type, untyped } = columnFor(rows, updatedAt);
  if (!untyped && !['DATE', 'TIMESTAMP', INSTANT].includes(type)) {
    throw new DataError(`updated_at names "${name}", which holds ${typeLabel(type)} rather than times`, {
      hint: `Declare it in the read or code step, as columns: { ${name}: timestamptz }; for rowsmith load, with --column ${name}=timestamptz.`,
    });
  }
  await refuseRows(
    rows,
    `${ident(name)} is null`,
    `"${name}" is null`,
    'A version needs a start. Fill it in, or leave out updated_at.',
  );
  return ident(name);
}

async function changesBatch(rows: Rows): Promise<Batch> {
  const truncates = await engine.rows<{ place: string; at: string }>(`
    select __place as place, cast(__at as varchar) as "at" from (${rows.sql}) where __op = 'truncate' order by __place`);
  const left = await engine.rows<{ name: string }>(
    `select distinct unnest(cast(__unavailable as varchar[])) as name from (${rows.sql}) where __op = 'upsert'`,
  );
  const isComplete = left.length === 0 && !(await hasRows(`from (${rows.sql}) where __op <> 'upsert'`));
  return {
    ...rows,
    truncates: truncates.map(({ place, at }) => ({ place: Number(place), at })),
    unavailable: left.map(({ name }) => name),
    hasMoves: left.length > 0 && (await hasRows(`from (${rows.sql}) where ${HANDS_OVER}`)),
    isSimple: isComplete && rows.key.length > 0 && (await repeatsOf(rows, rows.key)) === 0,
  };
}

/** A CSV file or a message without a schema can only hold a document as text. A mapping says that it is JSON. */
export async function withMappedText(
  transaction: Transaction,
  batch: Batch,
  mappings: readonly Mapping[],
): Promise<Batch> {
  const documents: Column[] = [];
  for (const column of batch.columns) {
    if (
      column.type !== TEXT ||
      column.untyped ||
      !mappings.some((mapping) => isMappedBy(mapping, column, batch.columns))
    )
      continue;
    const invalid = `from (${batch.sql}) where not json_valid(${ident(column.name)})`;
    if (!(await hasRows(invalid, transaction.scratch))) documents.push(column);
  }
  if (documents.length === 0) return batch;
  const items = documents.map(({ name }) => `cast(${ident(name)} as json) as ${ident(name)}`);
  const columns = batch.columns.map((column) => (documents.includes(column) ? { ...column, type: 'JSON' } : column));
  return { ...batch, columns, sql: `select * replace (${items.join(', ')}) from (${batch.sql})` };
}
