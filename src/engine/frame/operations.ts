import type { DuckDbNode } from '../../sql/duckdb-nodes.js';
import { callEnd, codeOnly } from '../../sql/lexer.js';
import { mergeOrigins } from '../../sql/lineage.js';
import { WHOLE_ROW_DISTINCT, wholeInputCall } from '../../sql/partial-input.js';
import { ident, idents, literal, literals } from '../../sql/quote.js';
import { applyEdits } from '../../sql/replace-tables.js';
import { DataError } from '../../support/errors.js';
import { folded } from '../../support/names.js';
import { currentScope, type Scalar } from '../../support/scope.js';
import { nodesOf, parameterEdits, parseExpression } from '../duckdb/parse.js';
import {
  allKeysOf,
  CHANGE_COLUMNS,
  type Column,
  columnNamed,
  describe,
  namesOf,
  type Relation,
  refuseChanges,
} from './relation.js';
import { withTwinsNamed } from './twin-names.js';
import { standIn, withFractionsTyped } from './typed-fractions.js';
import { noteWholeInput } from './whole-input.js';

/** Operations on one relation. Each keeps the order of the rows. */

export type Parameters = Readonly<Record<string, Scalar>>;

/** Holds each row's position through an operation that would lose the order. */
export const PLACE = '__rowsmith_place';

export function numbered(relation: Relation, as = PLACE): string {
  return `select *, row_number() over () as ${as} from (${relation.sql})`;
}

export function refuseDuplicateNames(names: readonly string[]): void {
  const seen = new Set<string>();
  for (const name of names) {
    if (seen.has(folded(name))) {
      throw new DataError(`two columns would be named "${name}"`, { hint: 'Names must differ by more than case.' });
    }
    seen.add(folded(name));
  }
}

/** Chooses and renames columns, as `[old, new]` pairs. Types, origins and the key follow them. */
export function project(relation: Relation, chosen: readonly (readonly [string, string])[]): Relation {
  if (relation.columns.length === 0) return relation;
  if (chosen.length === 0) throw new DataError('no column would be left');
  const pairs = chosen.map(([old, name]) => [columnNamed(relation, old).name, name] as const);
  refuseDuplicateNames(pairs.map(([, name]) => name));
  const columns = pairs.map(([old, name]) => ({
    ...columnNamed(relation, old),
    ...(old !== name && { name, spelling: undefined, formerName: undefined }),
  }));
  const items = pairs.map(([old, name]) => `${ident(old)} as ${ident(name)}`);
  const key = relation.key.flatMap((part) => pairs.find(([old]) => old === part)?.[1] ?? []);
  const keepsKey = key.length === relation.key.length;
  if (relation.extent === 'changes') {
    if (!keepsKey) refuseChanges(relation, `a choice of columns without their key (${relation.key.join(', ')})`);
    const renames = pairs.map(([old, name]) => `if(${literal(old)} in __unavailable, [${literal(name)}], [])`);
    const unavailable = `if(__unavailable is null, null, flatten([${renames.join(', ')}])) as __unavailable`;
    items.push(...CHANGE_COLUMNS.map((name) => (name === '__unavailable' ? unavailable : name)));
  }
  const sql = `select ${items.join(', ')} from (${relation.sql})`;
  const allKeys = keepsKey && allKeysOf(relation);
  return {
    ...relation,
    sql,
    columns,
    key: keepsKey ? key : [],
    allKeys: allKeys ? { ...allKeys, key } : undefined,
    table: undefined,
  };
}

export function rename(relation: Relation, names: Readonly<Record<string, string>>): Relation {
  if (relation.columns.length === 0) return relation;
  const renames = new Map<string, string>();
  for (const [written, name] of Object.entries(names)) {
    const old = columnNamed(relation, written).name;
    if ((renames.get(old) ?? name) !== name) throw new DataError(`"${old}" is given two new names`);
    renames.set(old, name);
  }
  return project(
    relation,
    namesOf(relation.columns).map((name) => [name, renames.get(name) ?? name]),
  );
}

/** A user's expression over one relation, with its vars bound, and the columns that it reads. */
export async function bindExpression(
  relation: Relation,
  text: string,
  parameters: Parameters = {},
): Promise<{ sql: string; reads: (Column | undefined)[]; mayReorder: boolean }> {
  const parsed = await parseExpression(await withTwinsNamed(text, relation.columns));
  const written = applyEdits(parsed, parameterEdits(parsed, { ...currentScope().vars, ...parameters }));
  const bound = await withFractionsTyped(written, () => `${written} from (${standIn(relation.columns)}) as this`);
  noteWholeInput(relation, wholeInputCall(parsed.syntax));
  const nodes = nodesOf(parsed.expression);
  const locals = nodes.flatMap((node) => (node.class === 'LAMBDA' ? nodesOf(node.lhs as typeof node) : []));
  const reads = nodes.flatMap((node) => {
    if (node.class === 'STAR' || node.class === 'SUBQUERY') return [undefined];
    const name = node.column_names?.[0];
    if (name === undefined || locals.some((local) => local.column_names?.[0] === name)) return [];
    return relation.columns.filter((column) => folded(column.name) === folded(name));
  });
  const mayReorder = nodes.some((node) => node.class === 'WINDOW' || node.class === 'SUBQUERY');
  const sql = mayReorder ? await withStarsListed(bound, nodes, relation) : bound;
  return { sql: `(${sql.replace(/^select /, '')})`, reads, mayReorder };
}

/** Lists the names that COLUMNS() stands for, since it would take in the column that keeps the order. */
async function withStarsListed(sql: string, nodes: readonly DuckDbNode[], relation: Relation): Promise<string> {
  const stars = nodes.filter((node) => node.class === 'STAR' && node.columns);
  const inner = nodes.flatMap((node) => (node.class === 'SUBQUERY' ? nodesOf(node.subquery as DuckDbNode) : []));
  if (stars.every((star) => inner.includes(star))) return sql;
  // The tree does not say where a star is written.
  const starts = Array.from(codeOnly(sql).matchAll(/\bcolumns\s*\(/gi), ({ index }) => index);
  if (starts.length !== stars.length || stars.some((star) => inner.includes(star) || star.replace_list))
    throw new DataError('with this use of COLUMNS(), the order of the rows would be lost', {
      hint: 'Name the columns, or write a whole query with an ORDER BY.',
    });
  let listed = sql;
  for (const start of starts.toReversed()) {
    const end = callEnd(listed, start);
    const { columns } = await describe(`select ${listed.slice(start, end)} from (${relation.sql})`);
    listed = `${listed.slice(0, start)}columns([${literals(namesOf(columns))}])${listed.slice(end)}`;
  }
  return listed;
}

/** The relation with another query that gives the same columns. */
function reshaped(relation: Relation, operation: string, sql: string): Relation {
  refuseChanges(relation, operation);
  return relation.columns.length === 0 ? relation : { ...relation, sql, rows: undefined, table: undefined };
}

export async function filter(relation: Relation, condition: string, parameters?: Parameters): Promise<Relation> {
  const { sql, mayReorder } = await bindExpression(relation, condition, parameters);
  const query = mayReorder
    ? `select * exclude (${PLACE}) from (${numbered(relation)}) where ${sql} order by ${PLACE}`
    : `select * from (${relation.sql}) where ${sql}`;
  const filtered = reshaped(relation, 'a filter', query);
  await describe(filtered.sql);
  return filtered;
}

/** Adds a column, or replaces the one of that name. */
export async function withColumn(
  relation: Relation,
  name: string,
  expression: string,
  { at, parameters }: { at?: number; parameters?: Parameters },
): Promise<Relation> {
  refuseChanges(relation, 'a computed column');
  const { sql, reads, mayReorder } = await bindExpression(relation, expression, parameters);
  const existing = relation.columns.findIndex((column) => column.name === name);
  const others = relation.columns.filter((column) => column.name !== name);
  const position = at ?? (existing < 0 ? others.length : existing);
  refuseDuplicateNames([...namesOf(others), name]);
  const items = others.map((column) => ident(column.name)).toSpliced(position, 0, `${sql} as ${ident(name)}`);
  const source = mayReorder ? `(${numbered(relation)}) order by ${PLACE}` : `(${relation.sql})`;
  const described = await describe(`select ${items.join(', ')} from ${source}`);
  const added = { ...columnNamed(described, name), origins: mergeOrigins(reads) };
  return {
    ...relation,
    sql: described.sql,
    columns: others.toSpliced(position, 0, added),
    allKeys: relation.allKeys?.key.includes(name) ? undefined : relation.allKeys,
    rows: undefined,
    table: undefined,
  };
}

/** Keeps the first of the rows that agree on `columns`. */
export function distinct(relation: Relation, columns: readonly string[]): Relation {
  const names =
    columns.length > 0 ? columns.map((name) => columnNamed(relation, name).name) : namesOf(relation.columns);
  noteWholeInput(relation, columns.length > 0 ? 'distinct' : WHOLE_ROW_DISTINCT);
  return reshaped(
    relation,
    'distinct',
    `select * exclude (${PLACE})
     from (${numbered(relation)})
     qualify ${PLACE} = min(${PLACE}) over (partition by ${idents(names)})
     order by ${PLACE}`,
  );
}

export type SortKey = string | { column: string; descending?: boolean };

/** A stable sort, with nulls last. */
export function sort(relation: Relation, keys: readonly SortKey[]): Relation {
  const terms = keys.map((key) => {
    const { column, descending = false } = typeof key === 'string' ? { column: key } : key;
    return `${ident(columnNamed(relation, column).name)} ${descending ? 'desc' : 'asc'} nulls last`;
  });
  const sql = `select * exclude (${PLACE}) from (${numbered(relation)}) order by ${[...terms, PLACE].join(', ')}`;
  return reshaped(relation, 'a sort', sql);
}

export function head(relation: Relation, count: number): Relation {
  if (!Number.isSafeInteger(count) || count < 0) throw new DataError(`${count} is not a number of rows`);
  noteWholeInput(relation, 'head');
  return reshaped(relation, 'head', `select * from (${relation.sql}) limit ${count}`);
}
