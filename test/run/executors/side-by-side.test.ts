import fc from 'fast-check';
import { transformer } from 'rowsmith';
import { expect, test } from 'vitest';
import { writeDatabaseFile } from '../../../src/engine/duckdb/database-file.js';
import { countRows, engine, withConnection } from '../../../src/engine/duckdb/session.js';
import { fileLiteral } from '../../../src/sql/quote.js';
import { pause } from '../../../src/support/scope.js';
import { WarehouseFile } from '../../../src/warehouse/adapters/duckdb/lock.js';
import { folder } from '../../support/folder.js';
import { runs, SEED } from '../../support/random.js';
import { warehouseAt } from '../../support/warehouses.js';

test('a checkpoint is written whole while another transaction has been reading the catalog', async () => {
  const place = folder();
  await withConnection((load) =>
    writeDatabaseFile(engine, place.path('rows.duckdb'), async (catalog) => {
      await load.run('begin; select count(*) from duckdb_columns()');
      await engine.run(`create table ${catalog}.kept as from range(10)`);
    }),
  );
  expect(place.has('rows.duckdb.wal')).toBe(false);
  expect(await countRows(`from read_duckdb(${fileLiteral(place.path('rows.duckdb'))})`)).toBe(10);
});

test('a warehouse that a query of the catalog still holds open is waited for', async () => {
  const file = new WarehouseFile(folder().path('warehouse.duckdb'));
  let reading: Promise<number> | undefined;
  await withConnection(async (query) => {
    await file.use({ readOnly: false }, async ({ catalog }) => {
      await engine.run(`create table ${catalog}.kept as from range(10)`);
      await query.run('begin; select count(*) from duckdb_columns()');
    });
    reading = file.use({ readOnly: true }, ({ catalog }) => countRows(`from ${catalog}.kept`));
    await Promise.race([reading, pause(200)]);
  });
  expect(await reading).toBe(10);
});

/** A project of 30 to 60 steps, as choices. Each step reads earlier ones, which `pick` chooses among. */
const PROJECTS = fc.array(
  fc.record({
    kind: fc.constantFrom('read', 'load', 'load', 'load', 'checked', 'table', 'table', 'join', 'code', 'catalog'),
    pick: fc.nat(1000),
    other: fc.nat(1000),
    size: fc.constantFrom(1, 10, 10, 500, 3000, 60_000),
    mode: fc.constantFrom('replace', 'append', 'merge', 'history'),
  }),
  { minLength: 30, maxLength: 60, size: 'max' },
);

const csvOf = (size: number) =>
  `id,code\n${Array.from({ length: size }, (_, id) => `${id},code-${id % 977}\n`).join('')}`;
const shouting = transformer((rows) => rows.sql('select id, upper(code) as code from this'));

/** Every step gives a unique `id` and a `code`. */
function projectOf(choices) {
  const [steps, files, queries, tables] = [{}, {}, [], []];
  for (const [index, { kind, pick, other, size, mode }] of choices.entries()) {
    const name = `step${index}`;
    const readable = [...queries, ...tables];
    const [query, table] = [queries.at(-1 - ((pick % 4) % queries.length)), tables[pick % tables.length]];
    if (kind === 'read' || index < 3) {
      files[`${size}.csv`] ??= csvOf(size);
      steps[name] = { read: `${size}.csv` };
    } else if (kind === 'load') {
      steps[name] = {
        load: `s${other % 3}.t${index}`,
        from: query,
        mode,
        ...(['merge', 'history'].includes(mode) && { key: ['id'] }),
      };
      tables.push(steps[name].load);
      continue;
    } else if (kind === 'code') steps[name] = { code: shouting, from: query };
    else if (kind === 'join') {
      const sql = `select a.id, left(md5(a.code || coalesce(b.code, '')), 8) as code
        from ${query} as a left join ${readable[other % readable.length]} as b on a.id = b.id`;
      steps[name] = { sql };
    } else if (kind === 'catalog') {
      // A user's own query of the catalog touches every database that is attached at that moment.
      steps[name] = { sql: `select id, code from ${query} where exists (from duckdb_schemas())`, checkpoint: true };
    } else {
      const sql = `select id, code from ${(kind === 'table' && table) || query} where id % 7 <> ${1 + (other % 6)}`;
      steps[name] = { sql, expect: { unique: ['id'] } };
    }
    queries.push(name);
  }
  return { steps, files, tables };
}

/** The same steps, each of which waits for the one before it. */
const oneAtATime = (steps) =>
  Object.fromEntries(
    Object.keys(steps).map((name, index) => [
      name,
      { ...steps[name], ...(index > 0 && { after: `step${index - 1}` }) },
    ]),
  );

test.each(fc.sample(PROJECTS, runs(1)).map((choices, index) => [index, choices]))(
  `random project %i of seed ${SEED} gives side by side what it gives one step at a time`,
  async (_, choices) => {
    const { steps, files, tables } = projectOf(choices);
    const outcomeOf = async (definitions) => {
      const { home, run, values } = warehouseAt();
      home.write(files);
      let [running, mostAtOnce] = [0, 0];
      const onEvent = ({ type }) => {
        running += Number(type === 'started') - Number(type === 'finished');
        mostAtOnce = Math.max(mostAtOnce, running);
      };
      await run(definitions, { onEvent, strict: true });
      const digests = tables.map((table) => `select '${table}', count(*), sum(hash(id, code))::text from ${table}`);
      return { mostAtOnce, digests: await values(`${digests.join(' union all ')} order by 1`) };
    };
    const [together, inTurn] = [await outcomeOf(steps), await outcomeOf(oneAtATime(steps))];
    expect([together.mostAtOnce > 1, inTurn.mostAtOnce]).toEqual([true, 1]);
    expect(together.digests).toEqual(inTurn.digests);
    expect(together.digests.filter(([, rows]) => rows > 0)).toHaveLength(tables.length);
  },
);
