import { expect, test } from 'vitest';
import { loggedRows } from '../support/models.js';
import { cases, randomFrom, SEED } from '../support/random.js';
import { queryMaker } from '../support/random-queries.js';
import { onBothWarehouses } from '../support/warehouses.js';

/** Random models over random loads in every mode. After each refresh, each model is its query, and was not rebuilt. */

const [MODELS, ROUNDS] = [10, 5];
/** A large result makes a case slow, and shows nothing that a small one does not. */
const MAX_ROWS = 1500;

function loadMaker({ below, chance, pick }, { file }) {
  const some = (count, make) => Array.from({ length: count }, make);
  const cell = () => (chance(0.15) ? null : below(6));
  const pair = () => ({ k: cell(), v: cell() });
  const keyed = (count, more) => [...new Set(some(count, () => below(9)))].map((id) => ({ id, ...pair(), ...more() }));
  let added = {};
  const loads = {
    merged: (size) => [keyed(size, () => added), { mode: 'merge', key: 'id' }],
    appended: (size) => [some(size, pair).flatMap((row) => (chance(0.3) ? [row, row] : [row])), { mode: 'append' }],
    replaced: () => [some(1 + below(6), pair), {}],
    nested: (size) => [
      keyed(size, () => ({ items: some(below(3), pair) })),
      { mode: 'merge', key: 'id', normalize: true },
    ],
    hist(size) {
      const rows = keyed(size + 2, () => ({
        list: some(below(3), () => below(6)),
        at: `2024-01-${10 + below(19)}T00:00:00Z`,
        ...added,
      }));
      // Either events that may come late, or a snapshot that deletes what it lacks.
      return [rows, { mode: 'history', key: 'id', ...pick([{ updatedAt: 'at' }, { missing: 'close' }]) }];
    },
  };
  return (round) => {
    if (round > 0 && chance(0.25)) added = { ...added, [`extra${round}`]: 1 };
    const chosen = Object.keys(loads).filter(() => round === 0 || chance(0.5));
    return Object.fromEntries(
      chosen.flatMap((table) => {
        const [rows, options] = loads[table](round === 0 ? 6 : 1 + below(3));
        // The first row settles every column's type.
        const typed = { ...rows[0], k: 1, v: 1, ...(table === 'nested' && { items: [{ k: 1, v: 1 }] }) };
        const read = file(round === 0 ? [typed, ...rows.slice(1)] : rows);
        return [
          [`read_${table}`, { read }],
          [table, { load: `s.${table}`, from: `read_${table}`, ...options }],
        ];
      }),
    );
  };
}

onBothWarehouses((open, isPostgres) => {
  test.each(Array.from({ length: cases(2) }, (_, index) => SEED * 10_000 + index))(
    'random models and loads, seed %i',
    async (seed) => {
      const random = randomFrom(seed);
      const warehouse = await open();
      const { run, values, sql } = warehouse;
      const loads = loadMaker(random, warehouse);
      await run(loads(0));

      const tables = ['s.merged', 's.appended', 's.replaced', 's.nested__items', 's.hist', 's.hist__'];
      const makeQuery = queryMaker(random, { tables, isPostgres });
      const models = {};
      while (Object.keys(models).length < MODELS) {
        const [name, model] = [`m${Object.keys(models).length}`, makeQuery()];
        const [[rows]] = await values(`select count(*) from (${model}) as q`);
        if (rows > MAX_ROWS / 10) continue;
        const isView = random.chance(0.15);
        models[name] = { model, into: `m.${name}`, ...(isView ? { materialize: 'view' } : { refresh: 'incremental' }) };
        if (!random.chance(0.4)) continue;
        // Later models read this one.
        await run(models);
        tables.push(`m.${name}`);
      }
      await run(models);

      for (let round = 1; round <= ROUNDS; round++) {
        const steps = { ...loads(round), ...models };
        if (random.chance(0.2)) {
          const signal = AbortSignal.timeout(random.below(600));
          await run(steps, { force: true, signal }).catch((error) => expect(error.name).toBe('InterruptedError'));
        }
        const record = await run(steps, { force: true });
        const differences = Object.entries(models).map(([name, { model }]) => {
          const [stored, wanted] = [`select * from m.${name}`, `select * from (${model}) as q`];
          return `select '${name}' as name, (select count(*) from (${stored} except all ${wanted}) as d) + (select count(*) from (${wanted} except all ${stored}) as d) as wrong`;
        });
        for (const { name, wrong } of await sql(differences.join('\nunion all\n'))) {
          const { refresh } = record.steps[name];
          expect({ wrong, reason: refresh.reason }, `round ${round}: ${models[name].model}`).toEqual({
            wrong: 0,
            reason: undefined,
          });
          expect(['incremental', 'unchanged']).toContain(refresh.kind);
        }
      }
      expect(await values(loggedRows(isPostgres))).toEqual([[0]]);
    },
  );
});
