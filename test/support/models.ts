import { runPipeline } from 'rowsmith';
import { kinds } from '../../src/api/step-kinds.js';
import { loadProject } from '../../src/project/load.js';
import { planOf } from '../../src/run/inspect/plan.js';
import { withScope } from '../../src/support/scope.js';
import { project } from './folder.js';

const ORDERS = [
  { id: 1, day: 'mon', total: 5, customer: 1 },
  { id: 2, day: 'mon', total: 7, customer: 2 },
  { id: 3, day: 'tue', total: 1, customer: 1 },
];

/** A warehouse with `shop.orders`, and a project whose `models` folder has these files. */
export async function shop(warehouse, files = {}, steps = {}) {
  const { home, url } = warehouse;
  const write = (more) =>
    home.write(
      Object.fromEntries(
        Object.entries(more).map(([name, text]) => [name.includes('.') ? name : `models/${name}.sql`, text]),
      ),
    );
  const merge = (rows, table = 'shop.orders') => warehouse.load(rows, table, { mode: 'merge', key: 'id' });
  await merge(ORDERS);
  write({ ...project({ marts: { models: 'models' }, ...steps }, { warehouse: url, vars: { least: 2 } }), ...files });
  /** The record of a run, whether or not it succeeded. */
  const attempt = (options = {}) =>
    runPipeline(home.path(), options).catch((error) => error.run ?? Promise.reject(error));
  const build = async (options = {}) => (await runPipeline(home.path(), options)).steps;
  /** How one model was brought up to date. */
  const refresh = async (name, options = {}) => {
    const { kind, reason } = (await build(options))[name].refresh;
    return reason ? `${kind}: ${reason}` : kind;
  };
  const plan = () => withScope({}, async () => planOf(await loadProject(home.path(), kinds)));
  return { ...warehouse, write, merge, attempt, build, refresh, plan };
}

export const header = (yaml, sql) => `/* ---\n${yaml}\n--- */\n${sql}`;

/** A query for how many changed rows are on record. */
export const loggedRows = (isPostgres) =>
  isPostgres
    ? 'select cast(count(*) as integer) from rowsmith.change where sign <> 0'
    : "select cast(sum(cast(record ->> 'loggedRows' as integer)) as integer) from rowsmith.tracked_table";
