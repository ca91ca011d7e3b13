import type { Postgres } from '../../../connectors/postgres/connection.js';
import { BARE_FUNCTIONS, DIFFERS_BETWEEN_RUNS } from '../../../sql/functions.js';
import { namesIn, POSTGRES_LEXIS } from '../../../sql/lexer.js';
import type { TableName } from '../../interface.js';
import { tableSql } from '../../interface.js';
import type { Routine } from '../../model-site.js';
import type { NativeColumn, StoredColumn, StoredObject } from '../../stored-object.js';
import { membersSql } from './triggers.js';
import { typeFor } from './types.js';

/** What a model asks of PostgreSQL's catalog. */

/** Answers that no run can change. */
export interface CatalogMemo {
  types: Map<string, { type: string; sized: string }>;
  builtIns: Map<string, Routine[]>;
}

export async function describeQuery(postgres: Postgres, { types }: CatalogMemo, sql: string): Promise<NativeColumn[]> {
  const { fields } = await postgres.query(`select * from (\n${sql}\n) as described limit 0`, []);
  const keyOf = (field: (typeof fields)[number]): string => `${field.dataTypeID} ${field.dataTypeModifier}`;
  const unknown = fields.filter((field) => !types.has(keyOf(field)));
  if (unknown.length > 0) {
    const names = await postgres.rows<{ key: string; type: string; sized: string }>(
      `select id || ' ' || modifier as key, format_type(id, null) as type, format_type(id, modifier) as sized
      from unnest($1::oid[], $2::integer[]) as wanted(id, modifier)`,
      [unknown.map(({ dataTypeID }) => dataTypeID), unknown.map(({ dataTypeModifier }) => dataTypeModifier)],
    );
    for (const { key, ...name } of names) types.set(key, name);
  }
  return fields.map((field) => {
    const { type = '', sized = '' } = types.get(keyOf(field)) ?? {};
    return { name: field.name, type: typeFor(type, sized), nativeType: sized };
  });
}

const IS_USERS = '>= 16384';

const OBJECTS = (isFilled: string): string => `
  select case when class.oid is not null then json_strip_nulls(json_build_object(
    'columns', array(
      select json_build_object('name', attname, 'type', format_type(atttypid, null), 'nativeType', format_type(atttypid, atttypmod),
        'collation', case when attcollation <> typcollation then attcollation::regcollation::text end,
        'isVirtual', nullif(attgenerated = 'v', false),
        'uses', nullif(array_remove(array[
          case when atttypid ${IS_USERS} then typname end,
          case when attcollation ${IS_USERS} then (select collname from pg_collation where oid = attcollation) end], null), '{}'))
      from pg_attribute join pg_type as type on type.oid = atttypid
      where attrelid = class.oid and attnum > 0 and not attisdropped order by attnum),
    'definition', case
      when relkind = 'v' and class.oid ${IS_USERS} then rtrim(pg_get_viewdef(class.oid), ';')
      when relispartition and pg_partition_root(class.oid) = to_regclass(quote_ident(nspname) || '.' || quote_ident(relname || '__'))
        then format('select * from %I.%I where __current', nspname, relname || '__')
    end,
    'primaryKey', (select array(select attname from pg_attribute where attrelid = conrelid and attnum = any(conkey) order by attnum)
      from pg_constraint where conrelid = class.oid and contype = 'p'),
    'isCollated', nullif(exists (
      select from pg_attribute join pg_collation on pg_collation.oid = attcollation
      where attrelid = class.oid and attcollation ${IS_USERS} and not collisdeterministic), false),
    'hasChildren', nullif(relhassubclass and exists (select from pg_inherits where inhparent = class.oid), false),
    'hasRowSecurity', nullif(relrowsecurity, false),
    'readsAsOwner', case when relkind = 'v' and pg_get_userbyid(relowner) <> current_user
      and not coalesce(reloptions && '{security_invoker=true,security_invoker=on}', false) then true end,
    'needsConsent', nullif(not ${isFilled}, false),
    'obstacle', case
      when not class.oid ${IS_USERS} then 'is part of the catalog'
      when relkind = 'm' then 'is a materialized view'
      when relkind not in ('r', 'p', 'v') then 'is not stored here'
      when relkind <> 'v' and not has_table_privilege(class.oid, 'select') then 'may not be read in full by this role'
      when relrowsecurity and row_security_active(class.oid) then 'hides rows from this role by a policy'
      when relhassubclass and exists (${membersSql('class.oid')} select from members join pg_class using (oid) where relkind = 'f') then 'has a foreign partition'
    end)) end as object
  from unnest($1::text[]) with ordinality as wanted(name, place)
  left join pg_class as class on class.oid = to_regclass(name)
  left join pg_namespace as space on space.oid = relnamespace
  order by place`;

/** The current table of a history is a partition, and is read as a view of its main table, whose triggers are cheaper. */
export async function objectsOf(
  postgres: Postgres,
  tables: readonly TableName[],
  hasRecords: boolean,
): Promise<(StoredObject | undefined)[]> {
  if (tables.length === 0) return [];
  const isFilled =
    "exists (select from rowsmith.table_update where schema_name = nspname and relname in (table_name, table_name || '__'))";
  const rows = await postgres.rows<{ object: string | null }>(OBJECTS(hasRecords ? isFilled : 'false'), [
    tables.map(tableSql),
  ]);
  return rows.map(({ object }, index) => {
    if (object === null) return undefined;
    const { columns, ...rest } = JSON.parse(object) as StoredObject;
    const typed = columns.map((column): StoredColumn => ({ ...column, type: typeFor(column.type, column.nativeType) }));
    return { ...rest, table: tables[index] as TableName, columns: typed };
  });
}

interface RoutineRow {
  name: string;
  /** As `pg_proc` has it, for a function. */
  kind: string | null;
  volatility: string | null;
  returns_set: boolean | null;
  is_built_in: boolean;
  language: string | null;
  source: string | null;
  definition: string | null;
  columns: string | null;
  uses: string | null;
  calls: string | null;
  defaults: string | null;
  /** Its text names a table where a FROM clause could, or runs SQL that it puts together. */
  may_read: boolean | null;
}

const catalogNameSql = (catalog: string, column: string, oid: string): string =>
  `(select ${column} from ${catalog} where oid = ${oid} and oid ${IS_USERS})`;
const functionName = (oid: string): string => catalogNameSql('pg_proc', 'proname', oid);
const typeName = (oid: string): string => catalogNameSql('pg_type', 'typname', oid);

/**
 * An extension's functions count as built in, since only its upgrade changes them, but a stable one may read tables, as
 * `crosstab` does. A table is a type too, unless its name is a function's. Among functions of one name in several
 * schemas, the search path chooses.
 */
const ROUTINES = `
  select proname as name, prokind as kind,
    case when provolatile = 's' and is_built_in and routine.oid ${IS_USERS} and (proretset or lanname !~ '^(c|internal)$')
      then 'v' else provolatile end as volatility,
    proretset as returns_set, is_built_in, lanname as language,
    case when not is_built_in then coalesce(case when prosrc = '' then pg_get_functiondef(routine.oid) end, prosrc) end as source,
    case when is_built_in then null when prokind = 'a' then (select to_jsonb(own) - 'aggfnoid' from pg_aggregate as own where aggfnoid = routine.oid)::text
      else pg_get_functiondef(routine.oid) end as definition,
    case
      when proallargtypes is not null and proargmodes && '{o,b,t}' then to_json(array(
        select name from unnest(proargnames, proargmodes) as argument(name, mode) where mode in ('o', 'b', 't')))
      when typtype = 'c' then to_json(array(select attname from pg_attribute where attrelid = typrelid and attnum > 0 and not attisdropped order by attnum))
      when typname <> 'record' then '[]'
    end as columns,
    case when not is_built_in then to_json(array(
      select ${typeName('type')} from unnest(prorettype || coalesce(proallargtypes, proargtypes::oid[])) as type)) end as uses,
    case when not is_built_in then to_json(array(
      select ${functionName('support')} from pg_aggregate, unnest(array[aggtransfn, aggfinalfn, aggcombinefn, aggmtransfn, aggminvtransfn, aggmfinalfn]::oid[]) as support
      where aggfnoid = routine.oid)) end as calls,
    case when not is_built_in then pg_get_expr(proargdefaults, 0) end as defaults,
    not is_built_in and (prosrc ~* '\\mexecute\\M' or exists (
      select from regexp_matches(prosrc, '\\m(?:from|table)\\M[^;]*', 'gi') as clause(parts),
        regexp_matches(parts[1], '(?:\\m(?:from|join|table|only)\\M|,)[\\s(]*(?:only\\s+)?(?:(?:\\w+|"[^"]+")\\.)?(?:(\\w+)|"([^"]+)")', 'gi') as named(words), pg_class
      where relname = coalesce(lower(words[1]), words[2])::name)) as may_read
  from pg_proc as routine
  join pg_language on pg_language.oid = prolang
  join pg_type on pg_type.oid = prorettype,
    lateral (select not routine.oid ${IS_USERS} or exists (
      select from pg_depend where classid = 'pg_proc'::regclass and objid = routine.oid and deptype = 'e') as is_built_in) as origin
  where proname = any($1::name[])
  union all
  select oprname, null, null, null, false, null, null, concat(oprleft::regtype, ' ', oprright::regtype, ' ', oprcode), null, null, to_json(array[${functionName('oprcode')}]), null, null
  from pg_operator as operator
  where oprname = any($1::name[]) and oid ${IS_USERS}
    and not exists (select from pg_depend where classid = 'pg_operator'::regclass and objid = operator.oid and deptype = 'e')
  union all
  select typname, null, null, null, false, null, null,
    concat(array(select enumlabel from pg_enum where enumtypid = type.oid order by enumsortorder), format_type(typbasetype, typtypmod),
      array(select concat(attname, ' ', format_type(atttypid, atttypmod)) from pg_attribute where attrelid = typrelid and attnum > 0 and not attisdropped order by attnum),
      array(select castfunc::regprocedure::text from pg_cast where type.oid in (castsource, casttarget) order by 1)),
    null, to_json(array[${typeName('type.typelem')}, ${typeName('type.typbasetype')}]
      || array(select ${typeName('atttypid')} from pg_attribute where attrelid = type.typrelid and attnum > 0)
      || array(select ${typeName('rngsubtype')} from pg_range where type.oid in (rngtypid, rngmultitypid))),
    to_json(array(select ${functionName('castfunc')} from pg_cast where type.oid in (castsource, casttarget))), null, null
  from pg_type as type
  where typname = any($1::name[]) and oid ${IS_USERS} 
    and not exists (select from pg_class, pg_proc where pg_class.oid = typrelid and relkind <> 'c' and proname = typname)
  union all
  select proname, null, null, null, false, null, null, (select reset_val from pg_settings where name = 'search_path'), null, null, null, null, null
  from pg_proc where proname = any($1::name[]) and oid ${IS_USERS} group by proname having count(distinct pronamespace) > 1
  union all
  select collname, null, null, null, false, null, null, (to_jsonb(own) - 'oid' - 'collowner' - 'collnamespace')::text, null, null, null, null, null
  from pg_collation as own where collname = any($1::name[]) and oid ${IS_USERS}
  union all
  select name, null, null, null, false, null, null, md5(concat(current_setting('default_text_search_config'),
    array(select map::text from pg_ts_config_map as map order by 1), array(select concat(oid, dictinitoption) from pg_ts_dict order by 1))), null, null, null, null, null
  from unnest($1::name[]) as name where name ~ 'to_ts(vector|query)$|^ts_|^@@$'
  union all
  select name, null, null, null, false, null, null, array(
    select coalesce(nullif(current_setting('pg_trgm.' || kind || 'similarity_threshold', true), ''), usual)
    from (values ('', '0.3'), ('word_', '0.6'), ('strict_word_', '0.5')) as threshold(kind, usual))::text, null, null, null, null, null
  from unnest($1::name[]) as name
  where name ~ '^(<*%>*|show_limit|.*similarity(_commutator)?_op)$' and exists (select from pg_extension where extname = 'pg_trgm')
  order by 1, 8`;

const namesOf = (json: string | null): string[] =>
  (JSON.parse(json ?? '[]') as (string | null)[]).filter((name) => name !== null);

const callsIn = (sql: string | null): string[] =>
  namesIn(sql ?? '', POSTGRES_LEXIS).flatMap(({ path, isCalled }) =>
    isCalled || /^(current_|localtime|session_user$)/i.test(path.join()) ? path.slice(-1) : [],
  );

/** Code that is not parsed may mean a type by any word, and an operator by any symbols. */
const wordsIn = (sql: string): string[] => [
  ...namesIn(sql, POSTGRES_LEXIS).flatMap(({ path }) => path.slice(-1)),
  ...(sql.match(/[-+*/<>=~!@#%^&|`?]+/g) ?? []),
];

function routineOf({
  name,
  kind,
  volatility,
  returns_set,
  is_built_in,
  language,
  source,
  definition,
  columns,
  uses,
  calls,
  defaults,
  may_read,
}: RoutineRow): Routine {
  const own = {
    name,
    definition: definition ?? undefined,
    uses: namesOf(uses),
    calls: [...namesOf(calls), ...callsIn(defaults)],
  };
  if (kind === null) return { ...own, place: 'elsewhere' };
  const facts = {
    ...own,
    isBuiltIn: is_built_in,
    isAggregate: kind === 'a',
    isSetReturning: returns_set === true,
    columns: columns === null ? undefined : (JSON.parse(columns) as string[]),
  };
  if (is_built_in)
    return {
      ...facts,
      volatility:
        volatility === 'v'
          ? 'volatile'
          : volatility === 's' && DIFFERS_BETWEEN_RUNS.test(name)
            ? 'statement'
            : undefined,
    };
  // A function in SQL is judged by its body, since few are declared immutable that are.
  if (language === 'sql')
    return {
      ...facts,
      body: source?.replace(/^CREATE OR REPLACE .*?\n(RETURN|BEGIN ATOMIC)\s(.*?)(\nEND)?\s*$/s, '$2'),
    };
  return {
    ...facts,
    uses: [...facts.uses, ...wordsIn(source ?? '')],
    calls: [...facts.calls, ...callsIn(source)],
    mayRead: may_read === true,
    // Many are declared immutable that are not, so that an index may use them.
    volatility: (volatility === 'i' && !may_read) || kind === 'a' ? undefined : 'volatile',
  };
}

export async function routinesOf(
  postgres: Postgres,
  { builtIns }: CatalogMemo,
  names: readonly string[],
): Promise<Routine[]> {
  const unknown = names.filter((name) => !builtIns.has(name));
  const rows = unknown.length > 0 ? await postgres.rows<RoutineRow>(ROUTINES, [unknown]) : [];
  return names.flatMap((name) => {
    const own = rows.filter((row) => row.name === name).map(routineOf);
    // These are words of the grammar, and not in the catalog.
    if (BARE_FUNCTIONS.has(name)) own.push({ name, isBuiltIn: true, volatility: 'statement' });
    if (unknown.includes(name) && own.every(({ isBuiltIn }) => isBuiltIn) && (own.length > 0 || /^\W+$/.test(name)))
      builtIns.set(name, own);
    return builtIns.get(name) ?? own;
  });
}
