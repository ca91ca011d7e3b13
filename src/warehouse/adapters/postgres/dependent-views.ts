import type { Postgres } from '../../../connectors/postgres/connection.js';
import { codeOf, QueryError } from '../../../support/errors.js';
import { warn } from '../../../support/scope.js';
import { type TableName, tableLabel, tableSql } from '../../interface.js';

/**
 * PostgreSQL will not drop a table or change a type under a view, and CASCADE would destroy the view. So what depends on
 * a table is written down as statements, dropped by name, and made again in the same transaction.
 */

/** SQL for an array of the statements that give the relation `class` its grants. */
const GRANTS = `array(
  select format('grant %s %s on %s to %s %s', privilege_type, columns, class.oid::regclass,
    case grantee when 0 then 'public' else grantee::regrole::text end,
    case when is_grantable then 'with grant option' end)
  from (
    select class.relacl, null
    union all
    select attacl, format('(%I)', attname) from pg_attribute where attrelid = class.oid and not attisdropped
  ) as lists(list, columns), aclexplode(list)
  where grantee <> class.relowner
)`;

const indexes = (filter = ''): string => `array(
  select coalesce(
    'alter table ' || class.oid::regclass || ' add constraint ' || quote_ident(conname) || ' ' || pg_get_constraintdef(rule.oid),
    pg_get_indexdef(indexrelid))
  from pg_index left join pg_constraint as rule on conindid = indexrelid and conrelid = indrelid and contype <> 'f'
  where indrelid = class.oid ${filter}
)`;

/** Rowsmith makes its own anew. */
const TRIGGERS = `array(
  select pg_get_triggerdef(oid) || case tgenabled when 'O' then '' else format('; alter table %s %s trigger %I',
    class.oid::regclass, case tgenabled when 'D' then 'disable' when 'R' then 'enable replica' else 'enable always' end, tgname) end
  from pg_trigger where tgrelid = class.oid and not tgisinternal and not starts_with(tgname, 'rowsmith_')
)`;

/** Without these, the grants would show every row. */
const POLICIES = `array(
  select format('alter table %s %s row level security', class.oid::regclass, verb)
  from (values ('enable', class.relrowsecurity), ('force', class.relforcerowsecurity)) as settings(verb, is_set)
  where is_set
) || array(
  select format('create policy %I on %s as %s for %s to %s %s %s', policyname, class.oid::regclass, permissive, cmd,
    (select string_agg(case role when 'public' then 'public' else quote_ident(role) end, ', ') from unnest(roles) as role),
    'using (' || qual || ')', 'with check (' || with_check || ')')
  from pg_policies where quote_ident(schemaname) = class.relnamespace::regnamespace::text and tablename = class.relname
)`;

const UNDEFINED_COLUMN = '42703';

/** A model makes its own indexes anew. */
const USERS_OWN = `and not starts_with((select relname from pg_class where oid = indexrelid), 'rowsmith_')`;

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
    || array(select pg_get_ruledef(oid) from pg_rewrite where ev_class = class.oid and rulename <> '_RETURN')
    || ${TRIGGERS} || ${indexes()} || ${GRANTS}
  ) as statements
  from (select reader, max(depth) as depth from readers group by reader) as found
  join pg_class as class on class.oid = reader,
  lateral (select case relkind when 'm' then 'materialized view' else 'view' end as kind) as kinds
  order by depth, class.oid`;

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
}

/** With no search path, the catalog's functions write every name in full. */
async function described<Row>(postgres: Postgres, sql: string, values: unknown[]): Promise<Row[]> {
  const [setting] = await postgres.rows<{ search_path: string }>('show search_path');
  await postgres.run("set local search_path = ''");
  const rows = await postgres.rows<Row>(sql, values);
  await postgres.rows("select set_config('search_path', $1, true)", [setting?.search_path]);
  return rows;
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
  { keepsIndexes, isModel = false }: { keepsIndexes: boolean; isModel?: boolean },
): Promise<void> {
  const { postgres } = session;
  const lists = [GRANTS, ...(keepsIndexes ? [indexes(isModel ? USERS_OWN : '')] : []), TRIGGERS, POLICIES];
  const [kept] = await described<{ statements: string }>(
    postgres,
    `select to_json(${lists.join(' || ')}) as statements from pg_class as class where oid = to_regclass($1)`,
    [tableSql(table)],
  );
  await keepingViews(session, table, null, work, isModel);
  for (const statement of JSON.parse(kept?.statements ?? '[]') as string[]) {
    try {
      await postgres.run(`savepoint restoring; ${statement}; release restoring`);
    } catch (error) {
      if (!(error instanceof QueryError)) throw error;
      await postgres.run('rollback to restoring');
      const isIdle = codeOf(error.cause) === UNDEFINED_COLUMN && /^(grant|create index) /i.test(statement);
      if (!isIdle)
        throw new QueryError(
          `${tableLabel(table)} would be rebuilt without this, because ${error.message}: ${statement}`,
          {
            hint: 'Nothing was changed. Mend or drop it, and run again.',
          },
        );
      warn(`${tableLabel(table)} was rebuilt without this, because ${error.message}: ${statement}`);
    }
  }
}
