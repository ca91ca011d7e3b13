import { engine, scratchTable } from '../../engine/duckdb/session.js';
import type { Column, Relation } from '../../engine/frame/relation.js';
import { markNumbers } from '../../engine/json/long-numbers.js';
import { MAX_MEMBERS, type Shape } from '../../engine/json/shape.js';
import { ident } from '../../sql/quote.js';
import { DataError } from '../../support/errors.js';
import { warn } from '../../support/scope.js';
import { type FoundArray, type Layout, Level } from './layout.js';
import { pathLabel, snakeName } from './names.js';
import { shapeOf } from './shapes.js';

/** The layout that needs no mappings: objects become columns and arrays become tables, unless a rule says otherwise. */

export const NESTING_RULES = ['columns', 'table', 'json'] as const;

/** What to do at some paths, such as `{'$.metadata': 'json'}`. The `$.` may be left out. */
export type NestingRules = Readonly<Record<string, (typeof NESTING_RULES)[number]>>;

export interface Normalized {
  /** Flat rows, which also hold the text of their arrays in hidden columns. */
  relation: Relation;
  arrays: readonly FoundArray[];
  layout: Layout;
}

function scalar(shape: Shape): Pick<Column, 'type' | 'numeric'> {
  const type = shape.scalarType() as string;
  return { type, numeric: shape.scalarKinds === 1 && shape.numbers !== undefined && type !== 'BIGINT' };
}

function normalLayout(rules: ReadonlyMap<string, string>): Layout {
  return {
    clean: snakeName,
    scalar,
    staysJson(path, shape) {
      const rule = rules.get(pathLabel(path));
      if (rule === 'columns' && shape.elements) {
        throw new DataError(`${pathLabel(path)} holds an array, which cannot become columns`, {
          hint: 'Choose table or json for it.',
        });
      }
      if (rule !== 'json' && shape.entries)
        warn(`${pathLabel(path)} stays JSON, because it has more than ${MAX_MEMBERS} distinct keys`);
      return rule === 'json' || shape.entries !== undefined;
    },
    prefix: (_, name) => `${name}__`,
    table: (path) => ({ id: path.map(snakeName).join('__'), value: snakeName(path.at(-1) as string) }),
    isTable: (path) => rules.get(pathLabel(path)) === 'table',
    keepsInnerArrays: true,
  };
}

/** A key may itself hold dots, so each member is tried as the start of the path. */
function holdsPath(members: ReadonlyMap<string, Shape> | undefined, path: string): boolean {
  const within = (shape: Shape | undefined, rest: string): boolean =>
    shape !== undefined && (holdsPath(shape.members, rest) || within(shape.elements, rest));
  return [...(members ?? [])].some(
    ([key, shape]) => key === path || (path.startsWith(`${key}.`) && within(shape, path.slice(key.length + 1))),
  );
}

/** Flattens rows that have the hidden columns `carried`. A column of nulls is left out, unless it is `wanted`. */
export async function normalize(
  input: Relation,
  written: NestingRules,
  { carried, reserved, wanted }: Record<'carried' | 'reserved' | 'wanted', readonly string[]>,
): Promise<Normalized> {
  const rules = new Map(Object.entries(written).map(([path, rule]) => [path.replace(/^(\$\.)?/, '$$.'), rule]));
  const layout = normalLayout(rules);
  const shapes = new Map<string, Shape>();
  const level = new Level(layout);
  const documents: string[] = [];
  for (const column of input.columns) {
    const key = column.spelling ?? column.name;
    const [name, sql] = [snakeName(key), ident(column.name)];
    if (column.untyped && !wanted.includes(column.name)) continue;
    if (column.type !== 'JSON') {
      level.fields.push({ ...column, name, spelling: key, sql });
      continue;
    }
    const shape = await shapeOf(engine, input.sql, column);
    shapes.set(key, shape);
    const document = {
      sql: `__document_${documents.length}`,
      shape,
      isMarked: !shape.survivesParsing || shape.spellsNumbers,
    };
    documents.push(`${document.isMarked ? markNumbers(sql, shape.spellsNumbers) : sql} as ${document.sql}`);
    level.add(document, { shape, path: [key], keys: [], guards: [] }, name);
  }
  // A batch may well lack a path, but if a whole snapshot lacks it, the path is probably a typo.
  for (const path of input.extent === 'snapshot' && input.rows ? rules.keys() : []) {
    if (!holdsPath(shapes, path.slice(2))) warn(`normalize has a rule for ${path}, where no record has a nested value`);
  }
  const source = `select ${['*', ...documents].join(', ')} from (${input.sql})`;
  const { sql, columns } = level.select(source, carried, reserved);
  const stored = documents.length > 0 ? `select * from ${(await scratchTable(sql)).table}` : sql;
  return { relation: { ...input, sql: stored, columns, table: undefined }, arrays: level.arrays, layout };
}
