import type { Postgres } from '../../../connectors/postgres/connection.js';
import { idents } from '../../../sql/quote.js';
import { asRowsmithError, RowsmithError } from '../../../support/errors.js';
import { KeyedQueue } from '../../../support/keyed-queue.js';
import { withScope } from '../../../support/scope.js';
import { type TableName, tableSql } from '../../interface.js';
import type { BuildSite } from '../../model-site.js';
import { net } from './multisets.js';
import { beginStatement } from './surroundings.js';
import { isLocked, isLockTimeout, lockKey } from './waiting.js';

/** Several models in one transaction, so that all of them read one state of their inputs and each other's new rows. */

const RESET = [
  'search_path',
  'random_page_cost',
  'default_statistics_target',
  'max_parallel_workers_per_gather',
  'from_collapse_limit',
  'join_collapse_limit',
]
  .map((name) => `set local ${name} to default`)
  .join('; ');

/** For work that would commit, or lock readers out until the end. */
export const refuseJointly = (): Promise<never> =>
  Promise.reject(new NeedsOwnTransaction('it must be built by itself'));

class NeedsOwnTransaction extends RowsmithError {}

export class JointBuild {
  readonly postgres: Postgres;
  /** The id of its transaction. */
  id = '';
  /** Set once nothing that it has done can be kept. */
  isSpoilt = false;
  readonly #tables: ReadonlySet<string>;
  readonly #turns = new KeyedQueue();

  constructor(postgres: Postgres, tables: readonly TableName[]) {
    this.postgres = postgres;
    this.#tables = new Set(tables.map(tableSql));
  }

  has(table: TableName): boolean {
    return this.#tables.has(tableSql(table));
  }

  /** Takes all its locks before its snapshot, and waits for none. False if one of them is taken. */
  async begin(inputs: readonly TableName[]): Promise<boolean> {
    const [found] = await this.postgres.rows<{ names: string | null }>(
      `select string_agg(distinct oid::regclass::text, ', ') as names from pg_class
      where oid = any(array(select to_regclass(name) from unnest($1::text[]) as name)) and relkind in ('r', 'p', 'v')
        and has_table_privilege(oid, 'select')`,
      [[...this.#tables, ...inputs.map(tableSql)]],
    );
    const locks = [...this.#tables].map((table) => `pg_try_advisory_xact_lock(${lockKey(table)})`);
    const isBegun = await isLocked(
      this.postgres,
      `${beginStatement('repeatable read')}; ${found?.names ? `lock table ${found.names} in access share mode nowait;` : ''}
      select ${locks.join(' and ')} as is_locked`,
    ).catch((error: unknown) => (isLockTimeout(error) ? false : Promise.reject(error)));
    if (isBegun) this.id = (await this.postgres.rows<{ id: string }>('select pg_current_xact_id() as id'))[0]?.id ?? '';
    return isBegun;
  }

  /** One model's part. If it fails, the others' stand. */
  run<T>(
    build: { site: BuildSite; replacements: { finish(): Promise<unknown> } },
    work: (site: BuildSite) => Promise<T>,
  ): Promise<T> {
    return this.#turns.run(['connection'], async () => {
      if (this.isSpoilt) return refuseJointly();
      try {
        await this.postgres.run('savepoint model');
        const result = await withScope({}, () => work(jointly(build.site)));
        await build.replacements.finish();
        await this.postgres.run(`release model; ${RESET}`);
        return result;
      } catch (error) {
        // Another try would have the same snapshot.
        this.isSpoilt = error instanceof NeedsOwnTransaction || asRowsmithError(error).retryable;
        if (this.isSpoilt) return refuseJointly();
        await this.postgres.run('rollback to model; release model').catch(() => (this.isSpoilt = true));
        throw error;
      }
    });
  }
}

function jointly(site: BuildSite): BuildSite {
  return {
    ...site,
    isJoint: true,
    beginSnapshot: async () => {},
    beginPublishing: async () => {},
    indexInputs: refuseJointly,
    async publish(table, source, { made, isAsBefore }) {
      if (!isAsBefore || !('draft' in source)) return refuseJointly();
      await takeRows(site, table, source.draft.table);
      return [...made];
    },
  };
}

/** Makes a table equal to its draft by the rows that differ, since a swap would keep readers waiting for later models. */
async function takeRows(site: BuildSite, table: TableName, draft: TableName): Promise<void> {
  const names = (await site.describe(`select * from ${tableSql(draft)}`)).map(({ name }) => name);
  const aliases = names.map((_, index) => `c${index}`);
  const signed = `
    select * from (
      select ${idents(names)}, -1, ctid from ${tableSql(table)}
      union all
      select ${idents(names)}, 1, null from ${tableSql(draft)}
    ) as both_ways(${aliases.join(', ')}, sign, address)`;
  const values = aliases.map((sql) => ({ sql, isExact: false }));
  const { table: differing } = await site.temporary(net(signed, values, 'sign', 'address'));
  await site.deleteAt(table, `select address from ${differing} where sign < 0`);
  await site.run(`
    insert into ${tableSql(table)} (${idents(names)}) select ${aliases.join(', ')} from ${differing} where sign > 0;
    drop table ${tableSql(draft)}`);
}
