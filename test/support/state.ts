import { runPipeline } from 'rowsmith';
import { inSqlite } from './database-files.js';

/** A warehouse beside a SQLite source, whose runs share one project name unless they give another. */
export function withSource(warehouse, sql = "(1, 'east', 10), (2, 'east', 20), (3, 'west', 30)") {
  const app = (statements: string, file = 'app.db') => inSqlite(warehouse.home.path(file), statements);
  app(`create table orders (id integer, branch text, amount integer); insert into orders values ${sql}`);
  const run = (steps, { name = 'shop', vars = undefined, ...options } = {}) =>
    runPipeline({ name, vars, steps }, { directory: warehouse.home.path(), warehouse: warehouse.url, ...options });
  const ids = async (table = 's.orders') => (await warehouse.values(`select id from ${table} order by id`)).flat();
  return { ...warehouse, app, run, ids };
}

export const orders = (more = {}) => ({ extract: 'select * from orders', connection: 'app.db', cursor: 'id', ...more });
export const warningsOf = (record) =>
  Object.values(record.steps)
    .flatMap((step) => step.warnings)
    .join('\n');
