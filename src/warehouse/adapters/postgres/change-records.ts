import type { Postgres } from '../../../connectors/postgres/connection.js';
import { literal, literals } from '../../../engine/sql/quote.js';
import type { TableName } from '../../interface.js';
import { tableSql } from '../../interface.js';
import type { TrackedTable } from '../../metadata/tracked-tables.js';
import {
  afterReset,
  changeLogOf,
  createChangeLog,
  dropChangeLog,
  holdStatements,
  prune,
  RESET_REASONS,
  readersOf,
  readTracked,
  rowLimitFor,
  trackedStatement,
  untrackStatements,
} from '../../metadata/tracked-tables.js';
import type { ChangeTracking, Rebuilt, TrackingNeed } from '../../model-site.js';
import { tableId } from '../../table-id.js';
import { POSTGRES_DIALECT } from '../dialects.js';

/**
 * Change records on PostgreSQL. Triggers make them, so they cover every writer. What fires no trigger, such as TRUNCATE
 * or ALTER TABLE, changes the table's seal: where its rows are stored, and which triggers it has.
 */

/** The update of the version also makes a table's writers take turns, so that versions commit in order. */
export const RECORD_CHANGES = `
  create or replace function rowsmith.record_changes() returns trigger
  language plpgsql security definer set search_path = pg_catalog as $$
  declare
    tracked rowsmith.tracked_table;
    has_rows boolean := tg_argv[1] = 'rows';
    log text := format('rowsmith.%I', 'changes_' || tg_argv[0]);
    changed bigint := 0;
    reason text := ${literal(RESET_REASONS.unrecorded)};
  begin
    if has_rows then
      if tg_op = 'DELETE' then select count(*) into changed from old_rows;
      else select count(*) * case tg_op when 'UPDATE' then 2 else 1 end into changed from new_rows;
      end if;
      if changed = 0 then return null; end if;
    end if;
    update rowsmith.tracked_table set version = version + 1, logged_rows = logged_rows + changed
    where table_id = tg_argv[0] returning * into tracked;
    if not found then return null; end if;

    if has_rows and tracked.logged_rows > tracked.row_limit then
      reason := ${literal(RESET_REASONS.large)};
    elsif has_rows then
      begin
        if tg_op <> 'INSERT' then execute format('insert into %s select $1, -1, * from old_rows', log) using tracked.version; end if;
        if tg_op <> 'DELETE' then execute format('insert into %s select $1, 1, * from new_rows', log) using tracked.version; end if;
        return null;
      exception when others then
        -- The table's columns are no longer those of its log. That must not fail the write.
        reason := ${literal(RESET_REASONS.retyped)};
      end;
    end if;
    update rowsmith.tracked_table set reset_version = version, reset_reason = reason, logged_rows = 0 where table_id = tg_argv[0];
    if tracked.logged_rows > changed and to_regclass(log) is not null then execute format('delete from %s', log); end if;
    return null;
  end $$`;

const TRIGGERS = ['insert', 'update', 'delete', 'write'].map((event) => `rowsmith_on_${event}`);

const idOf = (table: TableName): string => tableId(table, POSTGRES_DIALECT);

const typedNames = (oid: string, after: number): string => `array(
  select attname || ' ' || format_type(atttypid, atttypmod)
  from pg_attribute where attrelid = ${oid} and attnum > ${after} and not attisdropped order by attnum)`;

interface Physical {
  seal: string | null;
  logFits: boolean;
  partitions: string;
}

async function physicalOf(postgres: Postgres, tables: readonly TableName[]): Promise<Physical[]> {
  return postgres.rows<Physical>(
    `select
      (select md5(string_agg(concat_ws(' ', class.oid, relfilenode,
          (select count(*) from pg_attribute where attrelid = class.oid and attisdropped),
          array(select concat(oid, '.', xmin) from pg_trigger where tgrelid = class.oid and starts_with(tgname, 'rowsmith_on_') order by 1)
        ), ',' order by class.oid))
        from pg_class as class
        where class.oid = any(array[own::oid] || array(select inhrelid from pg_inherits where inhparent = own))
      ) as seal,
      ${typedNames('own', 0)} = ${typedNames('log', 2)} as "logFits",
      to_json(array(select inhrelid::regclass::text from pg_inherits where inhparent = own)) as partitions
    from unnest($1::text[], $2::text[]) with ordinality as wanted(own_name, log_name, place),
      to_regclass(own_name) as own, to_regclass(log_name) as log
    order by place`,
    [tables.map(tableSql), tables.map((table) => tableSql(changeLogOf(idOf(table))))],
  );
}

const dropTriggers = (tables: readonly string[]): string[] =>
  tables.flatMap((table) => TRIGGERS.map((name) => `drop trigger if exists ${name} on ${table}`));

/** A write straight to a partition fires only that partition's triggers, and has no rows on record. */
function triggerStatements(table: TableName, partitions: readonly string[], keepsRows: boolean): string[] {
  const trigger = (on: string, event: string, events: string, rows = ''): string => `
    create trigger rowsmith_on_${event} after ${events} on ${on} ${rows && `referencing ${rows}`}
    for each statement execute function rowsmith.record_changes(${literals([idOf(table), rows ? 'rows' : 'fact'])});
    alter table only ${on} enable always trigger rowsmith_on_${event}`;
  const own = tableSql(table);
  const facts = [...partitions, ...(keepsRows ? [] : [own])].map((on) =>
    trigger(on, 'write', 'insert or update or delete'),
  );
  if (!keepsRows) return facts;
  const [before, after] = ['old table as old_rows', 'new table as new_rows'];
  return [
    ...facts,
    trigger(own, 'insert', 'insert', after),
    trigger(own, 'update', 'update', `${before} ${after}`),
    trigger(own, 'delete', 'delete', before),
  ];
}

export interface Transactions {
  postgres: Postgres;
  /** Commits what is open, runs `work` in a short transaction of its own, and begins another. */
  aside<T>(work: () => Promise<T>): Promise<T>;
  sizes(tables: readonly TableName[]): Promise<number[]>;
}

export class TriggerTracking implements ChangeTracking {
  readonly #of: Transactions;
  readonly #untidy = new Set<string>();

  constructor(transactions: Transactions) {
    this.#of = transactions;
  }

  async current(needs: readonly TrackingNeed[]): Promise<(TrackedTable | undefined)[]> {
    if (needs.length === 0) return [];
    const { postgres } = this.#of;
    const tables = needs.map(({ object }) => object.table);
    const records = await readTracked(postgres, tables.map(idOf));
    const physical = records.size > 0 ? await physicalOf(postgres, tables) : [];
    return tables.map((table, index) => {
      const record = records.get(idOf(table));
      return record && holds(record, physical[index]) ? record : undefined;
    });
  }

  start({ object: { table }, keepsRows }: TrackingNeed, reader: string): Promise<TrackedTable> {
    const { postgres, aside, sizes } = this.#of;
    const id = idOf(table);
    return aside(async () => {
      // It waits for the table's writers, so that none is under way without the triggers.
      await postgres.run(`lock table ${tableSql(table)} in share row exclusive mode`);
      await postgres.run(`select 1 from rowsmith.tracked_table where table_id = ${literal(id)} for update`);
      const earlier = (await readTracked(postgres, [id])).get(id);
      const [physical] = await physicalOf(postgres, [table]);
      const isSound = earlier !== undefined && holds(earlier, physical);
      let record = isSound
        ? earlier
        : afterReset(
            id,
            earlier,
            earlier ? `${RESET_REASONS.unrecorded}, or ${RESET_REASONS.retyped}` : RESET_REASONS.started,
          );
      if (!isSound || (keepsRows && !record.keepsRows))
        record = await this.#install(table, { ...record, keepsRows: keepsRows || record.keepsRows }, physical);
      record.rowLimit = rowLimitFor((await sizes([table]))[0] ?? 0);
      await postgres.run(
        `${holdStatements(reader, [{ ...record, keepsRows }])}${trackedStatement(table, record, !earlier)}`,
      );
      return record;
    });
  }

  async noteRebuilt(table: TableName, { rows, keepsRows }: Rebuilt): Promise<number> {
    const { postgres } = this.#of;
    const id = idOf(table);
    const earlier = (await readTracked(postgres, [id])).get(id);
    const record = await this.#install(table, {
      ...afterReset(id, earlier, RESET_REASONS.rebuilt),
      rowLimit: rowLimitFor(rows),
      keepsRows: earlier?.keepsRows ?? keepsRows,
    });
    await postgres.run(trackedStatement(table, record, !earlier));
    return record.version;
  }

  async noteChanged(table: TableName): Promise<number> {
    return (await readTracked(this.#of.postgres, [idOf(table)])).get(idOf(table))?.version ?? 0;
  }

  async tidy(ids: readonly string[]): Promise<void> {
    for (const id of ids) this.#untidy.add(id);
  }

  /** What cannot be tidied now, as while a long load holds the table, is tidied by a later refresh. */
  async afterCommit(): Promise<void> {
    const { postgres } = this.#of;
    for (const id of this.#untidy) {
      try {
        await postgres.run("begin; set local lock_timeout = '500ms'; set local synchronous_commit = off");
        await this.#tidyOne(id);
        await postgres.run('commit');
      } catch {
        await postgres.run('rollback');
      }
    }
  }

  async #tidyOne(id: string): Promise<void> {
    const { postgres, sizes } = this.#of;
    const [table] = await postgres.rows<TableName>(
      `select schema_name as schema, table_name as name from rowsmith.tracked_table where table_id = ${literal(id)} for update`,
    );
    const record = (await readTracked(postgres, [id])).get(id);
    if (!table || !record) return;
    const readers = await readersOf(postgres, record);
    const isLighter = !readers.isNeeded || (record.keepsRows && !readers.needsRows);
    const [physical] = isLighter ? await physicalOf(postgres, [table]) : [];
    if (!readers.isNeeded) {
      const triggered = physical?.seal ? [tableSql(table), ...(JSON.parse(physical.partitions) as string[])] : [];
      await postgres.run([...dropTriggers(triggered), untrackStatements(id)].join(';\n'));
      return;
    }
    const next =
      isLighter && holds(record, physical)
        ? await this.#install(table, { ...record, keepsRows: false }, physical)
        : await prune(postgres, record, readers);
    await postgres.run(
      trackedStatement(table, { ...next, rowLimit: rowLimitFor((await sizes([table]))[0] ?? 0) }, false),
    );
  }

  /** Gives a table its triggers and an empty log. `physical` is unset for a table that has just been made. */
  async #install(table: TableName, record: TrackedTable, physical?: Physical): Promise<TrackedTable> {
    const { postgres } = this.#of;
    const partitions = JSON.parse(physical?.partitions ?? '[]') as string[];
    const statements = [
      ...(physical ? dropTriggers([tableSql(table), ...partitions]) : []),
      dropChangeLog(record.id),
      ...(record.keepsRows ? [createChangeLog(record.id, table)] : []),
      ...triggerStatements(table, partitions, record.keepsRows),
    ];
    await postgres.run(statements.join(';\n'));
    const [{ seal = null } = {}] = await physicalOf(postgres, [table]);
    return { ...record, seal, resetVersion: record.version, loggedRows: 0 };
  }
}

const holds = (record: TrackedTable, physical: Physical | undefined): boolean =>
  physical !== undefined && physical.seal === record.seal && (physical.logFits || !record.keepsRows);
