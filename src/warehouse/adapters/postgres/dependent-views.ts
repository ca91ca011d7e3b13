import type { Postgres } from '../../../connectors/postgres/connection.js';
import { literals } from '../../../sql/quote.js';
import { codeOf, QueryError } from '../../../support/errors.js';
import { warn } from '../../../support/scope.js';
import { type TableName, tableLabel, tableSql } from '../../interface.js';
import type { Publication } from '../../model-site.js';
import type { Belonging } from '../carry-over.js';
import { carryOver, LOST_HINT } from '../carry-over.js';
import { belongingsOf, described, dropReferences, GRANTS, indexes, RULES, revoking, TRIGGERS } from './belongings.js';
import type { Replacements } from './differences.js';

/**
 * PostgreSQL will not drop a table or change a type under a view, and CASCADE would destroy the view. So what depends on
 * a table is written down as statements, dropped by name, and made again in the same transaction.
 */

const UNDEFINED_COLUMN = '42703';

const VIEWS = `
  with recursive edges as (
    select distinct ev_class as reader, refobjid as source, attname
    from pg_depend
    join pg_rewrite on classid = 'pg_rewrite'::regclass and pg_rewrite.oid = objid and rulename = '_RETURN'
    left join pg_attribute on attrelid = refobjid and attnum = refobjsubid
    where refclassid = 'pg_class'::regclass and ev_class <> refobjid
  ), readers as (
    select reader, 1 as depth from edges
    where (source = to_regclass($1) or source in (select inhrelid from pg_inherits where inhparent = to_regclass($1)))
      and ($2::text is null or attname = $2)
    union
    select edges.reader, depth + 1 from edges join readers on edges.source = readers.reader where depth < 100
  )
  select class.oid::regclass::text as name, kind, relkind = 'm' and relispopulated as filled,
    relnamespace::regnamespace::text as schema, relname as "table", to_json(
    array[
      format('create %s %s %s as %s %s', kind, class.oid::regclass, 'with (' || array_to_string(reloptions, ', ') || ')',
        rtrim(pg_get_viewdef(class.oid), ';'), case relkind when 'm' then 'with no data' end),
      format('alter %s %s owner to %s', kind, class.oid::regclass, relowner::regrole),
      format('comment on %s %s is %L', kind, class.oid::regclass, obj_description(class.oid, 'pg_class'))
    ]
    || array(
      select format('comment on column %s.%I is %L', class.oid::regclass, attname, col_description(class.oid, attnum))
      from pg_attribute where attrelid = class.oid and col_description(class.oid, attnum) is not null)
    || ${RULES} || ${TRIGGERS} || ${indexes()} || ${GRANTS}
  ) as statements
  from (select reader, max(depth) as depth from readers group by reader) as found
  join pg_class as class on class.oid = reader,
  lateral (select case relkind when 'm' then 'materialized view' else 'view' end as kind) as kinds
  order by depth, class.oid`;

/** A WITH clause whose `found` has the `id` and `depth` of these tables, their partitions, and the views over them. */
export const withReaders = (tables: readonly TableName[]): string => `
  with recursive edges as (
    select refobjid as source, ev_class as reader
    from pg_depend join pg_rewrite on classid = 'pg_rewrite'::regclass and pg_rewrite.oid = objid
    where refclassid = 'pg_class'::regclass and ev_class <> refobjid
    union
    select inhparent, inhrelid from pg_inherits
  ), found as (
    select to_regclass(name)::oid as id, 0 as depth from unnest(array[${literals(tables.map(tableSql))}]) as name
    union
    select reader, depth + 1 from edges join found on source = id where depth < 100
  )`;

interface View {
  name: string;
  kind: string;
  /** Whether it is a materialized view that has rows. */
  filled: boolean;
  schema: string;
  table: string;
  statements: string;
}

/** A transaction's connection, and the materialized views that are to be filled again once its loads are done. */
export interface Session {
  postgres: Postgres;
  emptied: Set<string>;
  replacements: Replacements;
  hasPublications: boolean;
}

async function exists(postgres: Postgres, name: string): Promise<boolean> {
  return (await postgres.rows('select 1 where to_regclass($1) is not null', [name])).length > 0;
}

/** Runs `work` with the views on a table, or on one `column` of it, out of the way. */
export async function keepingViews(
  { postgres, emptied }: Session,
  table: TableName,
  column: string | null,
  work: () => Promise<unknown>,
  isModel = false,
): Promise<void> {
  const views = await described<View>(postgres, VIEWS, [tableSql(table), column]);
  for (const { kind, name } of [...views].reverse()) await postgres.run(`drop ${kind} ${name}`);
  await work();
  for (const { name, filled, statements, schema, table: own } of views) {
    if (await exists(postgres, name)) continue;
    if (filled) emptied.add(name);
    try {
      await postgres.run(`savepoint restoring; ${(JSON.parse(statements) as string[]).join(';\n')}; release restoring`);
    } catch (error) {
      if (!(error instanceof QueryError)) throw error;
      await postgres.run('rollback to restoring');
      // A view that is a model too is made again by its own step, from its query as that is now.
      const models = 'select 1 from rowsmith.model where quote_ident(schema_name) = $1 and table_name = $2';
      if (isModel && (await postgres.rows(models, [schema, own])).length > 0) continue;
      throw new QueryError(`the view ${name} would no longer work on ${tableLabel(table)}: ${error.message}`, {
        hint: 'Nothing was changed. Mend or drop the view, and run again.',
      });
    }
  }
}

/**
 * Runs `work`, which drops a table and makes it again, and restores what its users had set on it. What was only about a
 * column that has gone goes with it; for anything else that cannot be restored, it throws.
 */
export async function keepingTable(
  session: Session,
  table: TableName,
  work: () => Promise<void>,
  { keepsIndexes, model }: { keepsIndexes: boolean; model?: Pick<Publication, 'made' | 'finish'> & { isNew: boolean } },
): Promise<string[]> {
  const { postgres } = session;
  const list = (): Promise<Belonging[]> =>
    belongingsOf(postgres, table, { keepsIndexes, isModel: model !== undefined });
  const old = model?.isNew ? [] : await list();
  if (model && !model.isNew) await dropReferences(postgres, table);
  await keepingViews(session, table, null, work, model !== undefined);
  // Default privileges must not give back what was revoked from the old table.
  const defaults =
    model && !model.isNew ? (await list()).filter(({ statement }) => statement.startsWith('grant ')) : [];
  for (const { statement } of defaults) await postgres.run(revoking(statement));

  const restore = async ({ statement }: Belonging): Promise<void> => {
    try {
      await postgres.run(`savepoint restoring; ${statement}; release restoring`);
    } catch (error) {
      if (!(error instanceof QueryError)) throw error;
      await postgres.run('rollback to restoring');
      const finding = `without this, because ${error.message}: ${statement}`;
      if (/^comment on /.test(statement)) return;
      if (
        codeOf(error.cause) !== UNDEFINED_COLUMN ||
        !/^(grant|create index|alter table \S+ alter column) /i.test(statement)
      )
        throw new QueryError(`${tableLabel(table)} would be rebuilt ${finding}`, { hint: LOST_HINT });
      warn(`${tableLabel(table)} was rebuilt ${finding}`);
    }
  };
  return carryOver({ old, made: model?.made ?? [], finish: model?.finish, list, restore });
}
