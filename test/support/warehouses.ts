import { describe } from 'vitest';
import { runPipeline } from '../../src/index.js';
import { folder } from './folder.js';
import { hasPostgres, usePooler, useSharedPostgres } from './postgres.js';
import { queryLines } from './query.js';

const linesOf = (records) =>
  typeof records === 'string' ? records : records.map((record) => `${JSON.stringify(record)}\n`).join('');

/** Loads into one warehouse and queries it, in this process. `warnings` gathers those of every call. */
export function warehouseAt(location?: string) {
  const home = folder();
  const url = location ?? home.path('warehouse.duckdb');
  const warnings: string[] = [];
  let [files, runs] = [0, 0];
  const file = (records, extension = 'jsonl') => {
    const name = `input-${++files}.${extension}`;
    home.write({ [name]: linesOf(records) });
    return name;
  };
  const run = async (steps, options = {}) => {
    const record = await runPipeline(
      { name: `test_${++runs}`, steps },
      { directory: home.path(), warehouse: url, ...options },
    );
    warnings.push(...Object.values(record.steps).flatMap((step) => step.warnings));
    return record;
  };
  /** The last statement's rows, as JSON text. */
  const lines = (script: string) => queryLines(url, script, { warn: (message) => warnings.push(message) });
  const sql = async (script: string) => (await lines(script)).map((line) => JSON.parse(line));
  return {
    home,
    url,
    warnings,
    file,
    run,
    lines,
    sql,
    values: async (script: string) => (await sql(script)).map((row) => Object.values(row)),
    load: (records, load: string, step = {}, options = {}) =>
      run({ rows: { read: file(records) }, keep: { load, from: 'rows', ...step } }, options),
    feed: (messages, source = {}, step = {}, options = {}) =>
      run({ feed: { changes: file(messages), ...source }, keep: { load: '*', from: 'feed', ...step } }, options),
    map: (table: string, paths: Record<string, string>) =>
      sql(
        Object.entries(paths)
          .map(
            ([path, id]) => `create data mapping for json from table ${table}__ column doc path '${path}' to '${id}';`,
          )
          .join('\n'),
      ),
  };
}

/** Defines one suite twice. Each call of `open` gives an empty warehouse. ROWSMITH_TEST_POOLER puts PgBouncer before it. */
export function onBothWarehouses(
  define: (open: () => Promise<ReturnType<typeof warehouseAt>>, isPostgres: boolean) => void,
) {
  describe('on DuckDB', () => define(async () => warehouseAt(), false));
  describe.skipIf(!hasPostgres)('on PostgreSQL', () => {
    const server = useSharedPostgres();
    const { through } = process.env.ROWSMITH_TEST_POOLER ? usePooler(server) : { through: (url) => url };
    define(async () => warehouseAt(through(await server.database())), true);
  });
}

export const UNAVAILABLE = '__debezium_unavailable_value';

export const FIELDS = [
  { field: 'id', type: 'int32' },
  { field: 'note', type: 'string' },
  { field: 'doc', type: 'string', name: 'io.debezium.data.Json' },
];

/** A Debezium message, dated `second` seconds into 1970. A `doc` that is not text is written as JSON. */
export function message(op: string, second: number, row = {}, { schema = 's', table = 'x', fields = FIELDS } = {}) {
  const after = row.doc && typeof row.doc === 'object' ? { ...row, doc: JSON.stringify(row.doc) } : row;
  return {
    key: op === 't' ? null : { schema: { fields: [fields[0]] }, payload: { id: row.id } },
    value: {
      schema: { fields: [{ field: 'after', type: 'struct', fields }] },
      payload: { op, after: 'dt'.includes(op) ? null : after, source: { schema, table, ts_ms: second * 1000 } },
    },
  };
}

/** SQL for a version's start and end, as the seconds of `message`; the end is null while it is open. */
export const SPAN = `cast(extract(epoch from __start) as integer) as opened,
  case when not __current then cast(extract(epoch from __end) as integer) end as closed`;
