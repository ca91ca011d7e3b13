import type { Postgres } from '../../../connectors/postgres/connection.js';
import type { TableName } from '../../interface.js';
import { tableSql } from '../../interface.js';
import type { FunctionFacts, NativeColumn, StoredObject } from '../../model-site.js';
import { typeFor } from './types.js';

/** What a model asks of PostgreSQL's catalog. */

/** Built-in functions that are the same within one statement, but not from run to run. */
const CHANGES_BETWEEN_RUNS =
  /^(now|(statement|transaction)_timestamp|version|(current|pg|txid|has|inet_client|inet_server)_.*|.*_to_xml.*)$/;

/** Answers that no run can change. */
export interface CatalogMemo {
  types: Map<string, { type: string; sized: string }>;
  builtIns: Map<string, FunctionFacts[]>;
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

/**
 * Only a table that Rowsmith fills is given triggers. The current table of a history is a partition, and is read as a
 * view of its main table, whose triggers record the changes.
 */
export async function objectsOf(
  postgres: Postgres,
  tables: readonly TableName[],
  hasRecords: boolean,
): Promise<(StoredObject | undefined)[]> {
  if (tables.length === 0) return [];
  const isFilled = `exists (
    select from rowsmith.table_update where schema_name = nspname and relname in (table_name, table_name || '__'))`;
  const rows = await postgres.rows<{ columns: string | null; definition: string | null; is_trackable: boolean }>(
    `select
      case when class.oid is not null then to_json(array(
        select json_build_array(attname, format_type(atttypid, null), format_type(atttypid, atttypmod))
        from pg_attribute where attrelid = class.oid and attnum > 0 and not attisdropped order by attnum)) end as columns,
      case
        when relkind = 'v' then rtrim(pg_get_viewdef(class.oid), ';')
        when relispartition and pg_partition_root(class.oid) = to_regclass(quote_ident(nspname) || '.' || quote_ident(relname || '__'))
          then format('select * from %I.%I where __current', nspname, relname || '__')
      end as definition,
      relkind in ('r', 'p') and not relrowsecurity and pg_has_role(relowner, 'usage') and ${hasRecords ? isFilled : 'false'} as is_trackable
    from unnest($1::text[]) with ordinality as wanted(name, place)
    left join pg_class as class on class.oid = to_regclass(name)
    left join pg_namespace as space on space.oid = relnamespace
    order by place`,
    [tables.map(tableSql)],
  );
  return rows.map(({ columns, definition, is_trackable: isTrackable }, index) => {
    if (columns === null) return undefined;
    const typed = (JSON.parse(columns) as [string, string, string][]).map(([name, type, sized]) => ({
      name,
      type: typeFor(type, sized),
      nativeType: sized,
    }));
    return { table: tables[index] as TableName, columns: typed, definition: definition ?? undefined, isTrackable };
  });
}

interface FunctionRow {
  name: string;
  kind: string;
  volatility: string;
  is_built_in: boolean;
  definition: string | null;
  body: string | null;
}

export async function functionsOf(
  postgres: Postgres,
  { builtIns }: CatalogMemo,
  names: readonly string[],
): Promise<FunctionFacts[]> {
  const unknown = names.filter((name) => !builtIns.has(name));
  const rows =
    unknown.length === 0
      ? []
      : await postgres.rows<FunctionRow>(
          `select proname as name, prokind as kind, provolatile as volatility, is_built_in,
      case when not is_built_in and prokind = 'f' then pg_get_functiondef(routine.oid) end as definition,
      case when not is_built_in and lanname = 'sql' then coalesce(pg_get_function_sqlbody(routine.oid), prosrc) end as body
    from pg_proc as routine
    join pg_language on pg_language.oid = prolang,
      lateral (select pronamespace = 'pg_catalog'::regnamespace as is_built_in) as origin
    where proname = any($1::name[])
    order by routine.oid`,
          [unknown],
        );
  const factsOf = ({ name, kind, volatility, is_built_in, definition, body }: FunctionRow): FunctionFacts => ({
    name,
    isAggregate: kind === 'a',
    // A function in SQL is judged by its body, since few are declared immutable that are.
    isVolatile: is_built_in
      ? volatility === 'v' || (volatility === 's' && CHANGES_BETWEEN_RUNS.test(name))
      : body === null && volatility !== 'i',
    definition: definition ?? undefined,
    body: body?.replace(/^RETURN\s/, '') ?? undefined,
  });
  return names.flatMap((name) => {
    const own = rows.filter((row) => row.name === name);
    if (own.length > 0 && own.every((row) => row.is_built_in)) builtIns.set(name, own.map(factsOf));
    return builtIns.get(name) ?? own.map(factsOf);
  });
}
