import type { Column } from '../../engine/frame/relation.js';
import { markNumbers } from '../../engine/json/long-numbers.js';
import type { Shape } from '../../engine/json/shape.js';
import { INSTANT, isInteger, TEXT } from '../../engine/types/rules.js';
import { ident } from '../../sql/quote.js';
import { type Field, type Layout, Level } from './layout.js';
import { metadbName, pathLabel } from './names.js';
import { shapeOf } from './shapes.js';
import { type ChildRows, levelTables, type Splitting } from './split-tables.js';

/** Metadb's layout: only mapped paths are taken, and each is named by its mapping's identifier. */

function scalar(shape: Shape): Pick<Column, 'type' | 'numeric'> {
  const type = shape.scalarType() as string;
  if (shape.scalarKinds > 1 || shape.hasBooleans) return { type };
  if (shape.numbers) return { type, numeric: true };
  return { type: shape.strings.has('other') || shape.strings.has('date') ? TEXT : INSTANT };
}

function mappedLayout(targets: ReadonlyMap<string, string>): Layout {
  return {
    clean: metadbName,
    scalar,
    staysJson: () => false,
    prefix: (path) => {
      const id = targets.get(pathLabel(path));
      return id && `${id}__`;
    },
    table: (path) => {
      const id = targets.get(pathLabel(path));
      return id === undefined ? undefined : { id, value: id };
    },
    keepsInnerArrays: false,
  };
}

/** The record's key columns, for its child tables. */
export const rootFields = (key: readonly Field[]): Field[] =>
  key.map(({ name, type, sql }) => ({ name: name === '__row' ? '__root__row' : `__root__${name}`, type, sql }));

/** Puts each key column under its own name too, wherever the document has no such member. */
function addKey(level: Level, key: readonly Field[]): void {
  const added = key.flatMap((part) => {
    const member = level.fields.find(({ name }) => name === part.name);
    if (!member) return [{ name: part.name, type: part.type, sql: part.sql }];
    const holdsKey = member.type === part.type || (member.type === 'BIGINT' && isInteger(part.type));
    if (!holdsKey) Object.assign(member, { type: TEXT, numeric: false });
    Object.assign(member, { spelling: undefined, sql: `coalesce(${member.sql}, cast(${part.sql} as varchar))` });
    return [];
  });
  level.fields.unshift(...added);
}

/** The tables that one JSON column of `source` gives. `targets` has the identifier of each mapped path. */
export async function mappedTables(
  context: Omit<Splitting, 'layout'>,
  source: string,
  column: Column,
  key: readonly Field[],
  targets: ReadonlyMap<string, string>,
): Promise<ChildRows[]> {
  const id = targets.get('$');
  if (id === undefined) return [];
  const shape = await shapeOf(context.scratch, source, column);
  if (!shape.members) return [];
  const name = ident(column.name);
  const isMarked = !shape.survivesParsing || shape.spellsNumbers;
  const layout = mappedLayout(targets);
  const level = new Level(layout);
  level.addMembers({ sql: '__document', shape, isMarked }, { shape, path: [], keys: [], guards: [] }, '');
  addKey(level, key);
  const documents = `
    select *, ${isMarked ? markNumbers(name, shape.spellsNumbers) : name} as __document
    from (${source})
    where if(starts_with(${name}, '{'), true, json_type(${name}) = 'OBJECT')`;
  return levelTables(
    { ...context, layout },
    level,
    documents,
    { path: [], id },
    { fields: rootFields(key), ordinals: 0 },
  );
}
