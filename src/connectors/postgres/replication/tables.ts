import { createHash } from 'node:crypto';
import { CHANGE_COLUMNS } from '../../../engine/frame/relation.js';
import { ident } from '../../../sql/quote.js';
import { AccessError, ConfigError, codeOf, QueryError } from '../../../support/errors.js';
import { someOf } from '../../../support/messages.js';
import { distinctNames, folded } from '../../../support/names.js';
import {
  chooseTables,
  idOf,
  isPattern,
  matchesAny,
  matchesPath,
  type NamedTable,
  type TableChoice,
} from '../../databases/table-patterns.js';
import type { Postgres } from '../connection.js';
import type { FollowedTable } from './followed-table.js';
import { KEY_COLUMNS, type Unfitness, unfitnessOf } from './identity.js';
import { unpublish } from './publication.js';

interface Described {
  oid: string;
  schema: string;
  name: string;
  kind: string;
  identity: string;
  readable: boolean;
  columns: string;
  key: string | null;
  heirs: string | null;
  traces: string;
}

/** The labels and members that spell the values of the table `c`, however deep in arrays, domains, ranges and rows. */
const TYPE_SPELLINGS = `
  with recursive used(oid) as (
    select atttypid from pg_attribute where attrelid = c.oid and attnum > 0
    union
    select part.oid
    from used
    join pg_type t on t.oid = used.oid
    cross join lateral (
      select unnest(array[t.typelem, t.typbasetype])
      union all
      select atttypid from pg_attribute where attrelid = t.typrelid and attnum > 0
      union all
      select rngsubtype from pg_range r where t.oid::text in (rngtypid::text, to_jsonb(r) ->> 'rngmultitypid')
    ) as part(oid)
  )
  select e.oid || ' ' || enumlabel from used join pg_enum e on enumtypid = used.oid
  union all
  select concat_ws(' ', attrelid, attnum, atttypid)
  from used
  join pg_type t on t.oid = used.oid
  join pg_attribute on attrelid = t.typrelid and attnum > 0
  order by 1`;

/**
 * The traces are what shows that a column was rewritten, a label renamed, a partition attached, detached or truncated,
 * or the table left out of the publication for a time.
 */
const DESCRIBE = `
  select
    c.oid, n.nspname as schema, c.relname as name, c.relkind as kind, c.relreplident as identity,
    has_table_privilege(c.oid, 'select') as readable,
    (
      select json_agg(json_build_array(attname, attgenerated <> '', attnum, atttypid, atttypmod) order by attnum)
      from pg_attribute
      where attrelid = c.oid and attnum > 0 and not attisdropped
    ) as columns,
    ${KEY_COLUMNS} as key,
    (
      select json_agg(json_build_object('schema', nspname, 'name', heir.relname))
      from pg_inherits
      join pg_class heir on heir.oid = inhrelid
      join pg_namespace space on space.oid = heir.relnamespace
      where inhparent = c.oid and c.relkind = 'r'
    ) as heirs,
    json_build_array(
      array(select xmin::text from pg_attribute where attrelid = c.oid and attnum > 0 order by attnum),
      array(${TYPE_SPELLINGS}),
      array(select pg_relation_filenode(relid) from pg_partition_tree(c.oid) where c.relkind = 'p' order by 1),
      array(select r.oid from pg_publication_rel r join pg_publication p on p.oid = prpubid where prrelid = c.oid and pubname = $2)
    ) as traces
  from pg_class c
  join pg_namespace n on n.oid = c.relnamespace
  where c.oid = to_regclass($1)`;

/** Says what to change if the server cannot send changes to this user. */
export async function checkServer(postgres: Postgres): Promise<void> {
  const [{ level, user, replicates } = { level: '', user: '', replicates: false }] = await postgres.rows<{
    level: string;
    user: string;
    replicates: boolean;
  }>(`
    select current_setting('wal_level') as level, rolname as user,
      rolsuper or rolreplication or exists (select from pg_roles r where r.rolname = 'rds_replication' and pg_has_role(r.oid, 'member')) as replicates
    from pg_roles
    where rolname = current_user`);
  if (level !== 'logical') {
    throw new ConfigError(`${postgres.label} has wal_level ${level}, and changes need logical`, {
      hint: 'Run ALTER SYSTEM SET wal_level = logical; and restart the server.',
    });
  }
  if (!replicates)
    throw new AccessError(`the user ${user} may not replicate from ${postgres.label}`, {
      hint: `Run ALTER ROLE ${ident(user)} REPLICATION;`,
    });
}

function keyless({ schema, name, key }: Described, written: string): Unfitness {
  const sql = ident(schema, name);
  return {
    message: `the table ${written} has no key by which to follow its rows`,
    hint: key
      ? `Run ALTER TABLE ${sql} REPLICA IDENTITY DEFAULT;`
      : `Add a primary key, or run ALTER TABLE ${sql} REPLICA IDENTITY USING INDEX on a unique index.`,
    blocksWrites: true,
  };
}

/**
 * Publishing a table without a usable replica identity makes the source refuse its updates. So that is checked first,
 * and a table that has since lost its own is taken out of `publication`.
 */
export async function describeTables(
  postgres: Postgres,
  choice: TableChoice,
  publication = '',
): Promise<FollowedTable[]> {
  const tables: FollowedTable[] = [];
  const [heirs, unsent]: [NamedTable[], string[]] = [[], []];
  for (const written of await namesFor(postgres, choice)) {
    const [table] = await postgres.rows<Described>(DESCRIBE, [written, publication]).catch((error: unknown) => {
      if (error instanceof QueryError && /^(42602|42601|0A000)$/.test(codeOf(error.cause) ?? '')) return [];
      throw error;
    });
    if (!table || !'rp'.includes(table.kind)) {
      throw new ConfigError(`${postgres.label} has no table ${written}`, {
        hint: 'Name it as in SQL: schema.table, with double quotes around a part that has capitals or spaces.',
      });
    }
    if (matchesAny(choice.except, table) || tables.some(({ oid }) => oid === Number(table.oid))) continue;
    const sql = ident(table.schema, table.name);
    if (!table.readable)
      throw new AccessError(`the table ${written} may not be read`, {
        hint: `Run GRANT SELECT ON ${sql} TO the user.`,
      });
    const own = table.kind === 'p' ? sql : `only ${sql}`;
    const key = JSON.parse(table.key ?? '[]') as string[];
    const unfit =
      key.length === 0 || table.identity === 'n'
        ? keyless(table, written)
        : await unfitnessOf(postgres, Number(table.oid), key);
    if (unfit) {
      const isOut = unfit.blocksWrites && (await unpublish(postgres, publication, Number(table.oid), own));
      const note = isOut ? ` Meanwhile ${written} is not published, and it will be read whole again.` : '';
      throw new ConfigError(unfit.message, {
        hint: `${unfit.hint}${note}${choice.tables.includes(written) ? '' : ' Or leave it out with except.'}`,
      });
    }
    heirs.push(...(JSON.parse(table.heirs ?? '[]') as NamedTable[]));
    if (tables.some(({ name }) => folded(name) === folded(table.name)))
      throw new ConfigError(`two tables are named ${table.name}`, { hint: 'Follow them in separate steps.' });
    const columns = JSON.parse(table.columns) as [name: string, isGenerated: boolean][];
    for (const [name] of columns.filter(([, isGenerated]) => isGenerated))
      if (
        !choice.except?.some(
          (pattern) => pattern.includes('.') && matchesPath(pattern, [table.schema, table.name, name]),
        )
      )
        unsent.push(`${table.name}.${name}`);
    tables.push({
      oid: Number(table.oid),
      schema: table.schema,
      name: table.name,
      sql: own,
      columns: columns.filter(([, isGenerated]) => !isGenerated).map(([name]) => name),
      key,
      signature: createHash('sha256')
        .update(table.oid + table.columns + table.key + table.traces)
        .digest('hex')
        .slice(0, 16),
    });
  }
  if (unsent.length > 0)
    throw new ConfigError(`PostgreSQL does not send generated columns, so the copy would lack ${someOf(unsent)}`, {
      hint: `To go without them, add except: [${unsent.join(', ')}]. A model can work them out again.`,
    });
  const isFollowed = (heir: NamedTable): boolean => tables.some((table) => idOf(table) === idOf(heir));
  const stray = heirs.filter((heir) => !isFollowed(heir) && !matchesAny(choice.except, heir));
  if (stray.length > 0)
    throw new ConfigError(
      `${someOf(stray.map(({ name }) => name))} inherits from a followed table, whose copy would lack its rows`,
      {
        hint: 'Add it to tables, for a copy of its own, or to except.',
      },
    );
  return tables;
}

/** Names as SQL takes them: those that are written out, and those of the tables that fit a pattern now. */
async function namesFor(postgres: Postgres, { tables, except }: TableChoice): Promise<string[]> {
  const patterns = tables.filter(isPattern);
  if (patterns.length === 0) return [...tables];
  const all = await postgres.rows<NamedTable & { written: string }>(`
    select nspname as schema, relname as name, c.oid::regclass::text as written
    from pg_class c
    join pg_namespace n on n.oid = c.relnamespace
    where relkind in ('r', 'p') and not relispartition
      and nspname !~ '^pg_' and nspname not in ('information_schema', 'rowsmith', 'metadb')
    order by 1, 2`);
  const fitting = chooseTables(all, { tables: patterns, except });
  return [...tables.filter((written) => !isPattern(written)), ...fitting.map(({ written }) => written)];
}

/** What each column is called in the changes, where names must differ by more than case, and from the changes' own. */
export const columnNames = (names: readonly string[]): Map<string, string> =>
  distinctNames(names, { taken: CHANGE_COLUMNS, maxBytes: 63 });

/** Each domain's underlying type. Queries report that, while the stream names the domain. */
export async function baseTypes(postgres: Postgres): Promise<Map<number, { oid: number; modifier: number }>> {
  const rows = await postgres.rows<{ domain: string; base: string; modifier: number }>(`
    with recursive chain as (
      select oid as domain, typbasetype as base, typtypmod as modifier, 1 as depth from pg_type where typtype = 'd'
      union all
      select domain, typbasetype, greatest(modifier, typtypmod), depth + 1 from chain join pg_type on oid = base and typtype = 'd'
    )
    select domain, base, modifier from chain order by depth`);
  return new Map(rows.map(({ domain, base, modifier }) => [Number(domain), { oid: Number(base), modifier }]));
}
