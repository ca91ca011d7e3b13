import { scratchPath } from '../../engine/duckdb/scratch.js';
import type { Relation } from '../../engine/frame/relation.js';
import { fileLiteral } from '../../sql/quote.js';
import { DataError } from '../../support/errors.js';
import { distinctNames } from '../../support/names.js';
import type { Postgres } from './connection.js';
import { copyToFile } from './copy-out.js';
import { asJson, nestedTypes, warnOfSpelled } from './nested.js';
import { JSON_OID, type PostgresField, typedColumns } from './types.js';

/** The longest row that can be read, as text. */
const MAX_ROW_BYTES = 32 * 2 ** 20;

/** A query's columns. It is sent as a single prepared statement, so it cannot hold a second one. */
async function fieldsOf(postgres: Postgres, sql: string): Promise<PostgresField[]> {
  const { fields } = await postgres.query(`select * from (\n${sql}\n) as source limit 0`, []);
  const twice = fields.find((field, index) => fields.findIndex(({ name }) => name === field.name) < index);
  if (twice)
    throw new DataError(`the query has two columns named "${twice.name}"`, { hint: 'Give one another name with AS.' });
  const names = distinctNames(fields.map(({ name }) => name));
  return fields.map((field) => ({
    name: names.get(field.name) as string,
    oid: field.dataTypeID,
    modifier: field.dataTypeModifier,
  }));
}

/** Rows as PostgreSQL spells them: `source` has the text columns `c0`, `c1` and so on. */
export interface TextRows {
  fields: readonly PostgresField[];
  source: string;
  count: number;
}

interface ReadOptions {
  nestedAsText?: boolean;
  /** Sees the rows before they are typed, and may drop some or retype a column. */
  vet?(rows: TextRows): Promise<TextRows>;
}

/**
 * The rows of one SELECT (with no closing semicolon), exactly and in order, by way of a temporary file.
 * Arrays and composite values become JSON, unless `nestedAsText` leaves them as PostgreSQL spells them.
 */
export async function readQuery(
  postgres: Postgres,
  sql: string,
  { nestedAsText = false, vet }: ReadOptions = {},
): Promise<Relation> {
  const described = await fieldsOf(postgres, sql);
  const nested = nestedAsText
    ? undefined
    : await nestedTypes(
        postgres,
        described.map(({ oid }) => oid),
      );
  const aliases = described.map((_, index) => `c${index}`);
  const items = described.map(({ oid }, index) => {
    const type = nested?.get(oid);
    return type ? asJson(`c${index}`, type) : `c${index}`;
  });
  // With a second column, a row of one null is not an empty line.
  const filler = items.length < 2 ? ['0'] : [];
  const path = scratchPath('.csv');
  // With a header, a first value that starts with a byte order mark keeps it.
  const { rows, hasLineBreaks, mayHoldNaN, longest } = await copyToFile(
    postgres,
    `copy (select ${[...items, ...filler].join(', ')} from (\n${sql}\n) as source(${aliases.join(', ')})) to stdout (format csv, header)`,
    path,
  );
  const lineBytes = Math.min(MAX_ROW_BYTES, Math.max(2 ** 20, longest + 2));
  // DuckDB's threads can take a line inside a value for a row, so one thread reads such a file.
  const source = `read_csv(${fileLiteral(path)}, auto_detect = false, header = true, delim = ',', quote = '"', escape = '"',
    comment = '', strict_mode = true, allow_quoted_nulls = false, hive_partitioning = false,
    max_line_size = ${lineBytes}, buffer_size = ${lineBytes * 2}, parallel = ${!hasLineBreaks},
    columns = {${[...aliases, ...filler.map(() => 'filler')].map((alias) => `${alias}: 'varchar'`).join(', ')}})`;
  for (const [index, { name, oid }] of described.entries())
    if (nested?.has(oid)) await warnOfSpelled(name, `c${index}`, source);
  const fields = described.map((field) => (nested?.has(field.oid) ? { ...field, oid: JSON_OID } : field));
  const read = { fields, source, count: rows };
  const text = vet ? await vet(read) : read;
  const { columns, selectList } = await typedColumns(text.fields, text.source, mayHoldNaN);
  return { sql: `select ${selectList} from ${text.source}`, columns, key: [], extent: 'snapshot', rows: text.count };
}
