import type { Queryable } from '../../engine/duckdb/session.js';
import { type Column, namesOf } from '../../engine/frame/relation.js';
import { MAX_MEMBERS } from '../../engine/json/shape.js';
import { ident } from '../../sql/quote.js';
import { DataError } from '../../support/errors.js';
import { counted } from '../../support/messages.js';
import { type Field, type FoundArray, type Layout, Level } from './layout.js';
import { pathLabel } from './names.js';

/** Splits nested JSON into tables. The shapes say what the documents hold, so no query is needed to find out. */

/** Leaves room for the system columns within PostgreSQL's 1,600. */
export const MAX_COLUMNS = 1550;
const MAX_TABLES = 500;

/** The scratch database, with a way to store a query's rows in it. `keep` returns the table's name. */
export interface Scratch extends Queryable {
  keep(sql: string): Promise<string>;
}

/** The rows that one path in the documents gives. */
export interface ChildRows {
  /** The keys from the root of the record. */
  path: readonly string[];
  /** The suffix of the table's name. */
  id: string;
  parentPath: readonly string[] | undefined;
  /** Gives the carried columns and `columns`. */
  sql: string;
  /** The root key, the ordinals, then the values. */
  columns: Column[];
  ordinals: number;
  objects: Level['objects'];
}

export interface Splitting {
  layout: Layout;
  scratch: Scratch;
  /** Hidden columns that each row takes from its record, `__place` among them. */
  carried: readonly string[];
  /** Names that no column may get. */
  reserved: readonly string[];
}

/** The columns that identify a row's parent: the root key, then the ordinals. */
export interface Ancestry {
  fields: readonly Field[];
  ordinals: number;
  path?: readonly string[];
}

const itemsOf = (fields: readonly Field[]): string[] => fields.map(({ sql, name }) => `${sql} as ${ident(name)}`);
const byName = (fields: readonly Field[]): Field[] => fields.map((field) => ({ ...field, sql: ident(field.name) }));

/** The table for a level of `source`, followed by the tables of the arrays within it. */
export async function levelTables(
  splitting: Splitting,
  level: Level,
  source: string,
  self: Pick<ChildRows, 'path' | 'id'>,
  { fields, ordinals, path: parentPath }: Ancestry,
): Promise<ChildRows[]> {
  await refuseDictionaries(splitting.scratch, level, source);
  const taken = [...splitting.reserved, ...namesOf(fields)];
  const selected = level.select(source, [...splitting.carried, ...itemsOf(fields)], taken);
  // The arrays' tables read these rows again, and parsing is the expensive part.
  const sql = level.arrays.length > 0 ? `select * from ${await splitting.scratch.keep(selected.sql)}` : selected.sql;
  const columns = [...fields.map(({ sql, ...column }) => column), ...selected.columns];
  const below = await arrayTables(splitting, level.arrays, sql, { fields: byName(fields), ordinals, path: self.path });
  return [{ ...self, parentPath, sql, columns, ordinals, objects: level.objects }, ...below];
}

export async function arrayTables(
  splitting: Splitting,
  arrays: readonly FoundArray[],
  source: string,
  ancestry: Ancestry,
): Promise<ChildRows[]> {
  const tables: ChildRows[] = [];
  for (const array of arrays) {
    tables.push(...(await arrayTable(splitting, array, source, ancestry)));
    if (tables.length <= MAX_TABLES) continue;
    throw new DataError(`the records have arrays at more than the limit of ${MAX_TABLES} paths`, {
      hint: `Keep the object that holds ${pathLabel(array.path)} as JSON.`,
    });
  }
  return tables;
}

function arrayTable(splitting: Splitting, array: FoundArray, source: string, ancestry: Ancestry): Promise<ChildRows[]> {
  const { layout, carried } = splitting;
  const { path, id, elements: shape, isMarked } = array;
  const document = { sql: '__element', shape, isMarked };
  const spot = { shape, path, keys: [], guards: [] };
  const level = new Level(layout);
  const conditions = ['__element is not null'];
  if (shape.elements && !layout.keepsInnerArrays) conditions.push("json_type(__element) <> 'ARRAY'");
  if (layout.keepsInnerArrays && (shape.elements || shape.entries)) level.addJson(document, spot, array.value);
  else if (shape.isNested) {
    level.addScalars(document, spot, array.value);
    if (shape.members) level.addMembers(document, spot, '');
  } else if (shape.scalarKinds > 0) level.addText('__element', isMarked, spot, array.value);

  const isRepeat = ancestry.fields.some(({ name }) => name === `__ord__${id}`);
  const name = `__ord__${id}${isRepeat ? `_${ancestry.ordinals + 1}` : ''}`;
  const ordinal: Field = { name, type: 'INTEGER', sql: 'cast(__ordinal as integer)' };
  const elements = `
    select * from (
      select * exclude (__list), generate_subscripts(__list, 1) as __ordinal, unnest(__list) as __element
      from (
        select ${[...carried, ...itemsOf(ancestry.fields)].join(', ')},
          from_json(${array.column}, '["${shape.isNested ? 'JSON' : 'VARCHAR'}"]') as __list
        from (${source})
      )
    ) where ${conditions.join(' and ')}`;
  const fields = [...byName(ancestry.fields), ordinal];
  return levelTables(
    splitting,
    level,
    elements,
    { path, id },
    { ...ancestry, fields, ordinals: ancestry.ordinals + 1 },
  );
}

async function refuseDictionaries(scratch: Queryable, level: Level, source: string): Promise<void> {
  const [dictionary] = level.dictionaries;
  if (!dictionary) return;
  const [record] = await scratch.rows<{ place: string }>(`
    select min(__place) as place
    from (select __place, unnest(${dictionary.keysSql}) as key from (${source}))
    group by key order by place limit 1 offset ${MAX_MEMBERS}`);
  throw new DataError(
    `with record ${record?.place}, ${pathLabel(dictionary.path)} has more than the limit of ${counted(MAX_MEMBERS, 'distinct key')}`,
    { hint: 'Its keys are data rather than names. Drop the data mapping for that path.' },
  );
}
