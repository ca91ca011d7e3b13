// What the extension pg_ivm adds to a write, where it is installed.
import { run } from './support.mjs';

const ask = (warehouse, statements) => run([...warehouse.client(statements), '-At']).trim();

export const hasPgIvm = (warehouse) =>
  ask(warehouse, ["select 1 from pg_available_extensions where name = 'pg_ivm'"]) === '1';

/** The least milliseconds that `writes` take after `setup`, in transactions that are rolled back. */
export function timeWrites(warehouse, setup, { staging, writes }) {
  const clock = 'select extract(epoch from clock_timestamp()) * 1000';
  const tries = Array.from({ length: 3 }, () => ['savepoint timed', clock, ...writes, clock, 'rollback to timed']);
  const times = ask(warehouse, [...staging, 'begin', ...setup, ...tries.flat(), 'rollback'])
    .split('\n')
    .slice(-6)
    .map(Number);
  return Math.min(...[0, 2, 4].map((at) => times[at + 1] - times[at]));
}

/** The statements that make a query its view. It takes no ORDER BY or LIMIT, so those are left out. */
export const asPgIvmView = (sql) => [
  'create extension if not exists pg_ivm',
  `select pgivm.create_immv('timed_view', $query$${sql.replace(/(\border by\b[^)]*)?;\s*$/i, '')}$query$)`,
];
