import { cpSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { psql, startPostgres } from '../postgres.mjs';
import { benchPath, countIn, rowsmith, run } from '../support.mjs';

const TABLES = Array.from({ length: 30 }, (_, index) => `table_${index + 1}`);

const COLUMNS = `
  n::bigint as id, md5(n::text) as code, 'Title number ' || n as title, n % 1000 as copies,
  (n % 100000 / 100.0)::numeric(10, 2) as price, n % 3 = 0 as active,
  timestamptz '2020-01-01 00:00:00+00' + n * interval '61 seconds' as updated_at`;

/** DLT_PYTHON names the Python of a virtual environment that has `dlt[duckdb,sql-database,parquet]`, connectorx and psycopg2. */
export default async function* mirror({ rows = 100_000, defer }) {
  const url = await startPostgres(defer);
  const make = (table) => [
    `create table ${table} as select ${COLUMNS} from generate_series(1, ${rows}) as n`,
    `alter table ${table} add primary key (id)`,
  ];
  run(psql(url, [...TABLES.flatMap(make), 'vacuum analyze']));
  const steps = {
    app: { extract: { tables: ['*'] }, connection: url, cursor: 'updated_at' },
    keep: { load: 'app', from: 'app' },
  };
  const before = (folder) => writeFileSync(join(folder, 'rowsmith.yaml'), JSON.stringify({ name: 'mirror', steps }));
  const check = async (folder) => {
    const found = await countIn(
      folder,
      `(${TABLES.map((table) => `select id from app.${table}`).join(' union all ')})`,
    );
    if (found !== rows * TABLES.length) throw new Error(`the tables have ${found} rows`);
  };
  const peers = (process.env.DLT_PYTHON ? ['connectorx', 'pyarrow'] : []).map((backend) => ({
    name: `dlt, ${backend}`,
    command: [process.env.DLT_PYTHON, benchPath('mirror_dlt.py'), url, backend],
    env: { RUNTIME__DLTHUB_TELEMETRY: 'false', DLT_DATA_DIR: 'dlt-data' },
    check,
  }));
  const copy = {
    name: 'psql \\copy',
    command: psql(
      url,
      TABLES.map((table) => `\\copy ${table} to '${table}.csv' csv`),
    ),
  };
  yield {
    title: `${TABLES.length} tables of ${rows} rows from PostgreSQL`,
    contenders: [
      ...peers,
      copy,
      { name: 'rowsmith', command: rowsmith('run'), before, check, limits: peers.length > 0 ? { ratio: 0.33 } : {} },
    ],
  };

  const loaded = mkdtempSync(join(tmpdir(), 'rowsmith-bench-'));
  defer(() => rmSync(loaded, { recursive: true, force: true }));
  before(loaded);
  run(rowsmith('run'), loaded);
  const again = (folder) => cpSync(loaded, folder, { recursive: true });
  yield {
    title: 'the same again, with nothing new and no index on the cursor',
    contenders: [
      { name: 'select 1', command: rowsmith('sql', 'select 1'), before: again },
      { name: 'rowsmith', command: rowsmith('run'), before: again, check, limits: { ratio: 4 } },
    ],
  };
}
