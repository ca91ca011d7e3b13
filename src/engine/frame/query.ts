import type { Bound, Names } from '../../sql/bind/scope.js';
import { bindOver, traceQuery } from '../../sql/lineage.js';
import { wholeInputOperation } from '../../sql/partial-input.js';
import { refuseIgnoredFilters } from '../../sql/pivot-filters.js';
import { applyEdits, redirect } from '../../sql/replace-tables.js';
import { type ParsedSql, tableReferences } from '../../sql/syntax.js';
import { confusion, wordsOf } from '../../sql/twins.js';
import { folded } from '../../support/names.js';
import { currentScope } from '../../support/scope.js';
import { type ParsedDuckDb, parameterEdits } from '../duckdb/parse.js';
import { uniqueName } from '../duckdb/scratch.js';
import { type Parameters, project, rename } from './operations.js';
import { fileEdits } from './query-files.js';
import { combinedExtent, describe, namesOf, type Relation } from './relation.js';
import { namesForQuery } from './twin-names.js';
import { standIn, withFractionsTyped } from './typed-fractions.js';
import { noteWholeInput } from './whole-input.js';

/** A user's SELECT over relations. */

/** Finds the relation that a dotted name stands for. Names that it does not know are left to DuckDB. */
export type TableLookup = (path: readonly string[]) => Relation | undefined;

export async function query(parsed: ParsedDuckDb, tables: TableLookup, parameters: Parameters = {}): Promise<Relation> {
  const renames: [string, string][] = [];
  return withNamesRestored(await queryOver(parsed, namedFor(parsed, tables, renames), parameters), parsed, renames);
}

async function queryOver(parsed: ParsedDuckDb, lookup: TableLookup, parameters: Parameters): Promise<Relation> {
  refuseIgnoredFilters(parsed.text);
  const inputs = new Map<Relation, string>();
  const edits = parameterEdits(parsed, { ...currentScope().vars, ...parameters });
  edits.unshift(...(await fileEdits(parsed, edits)));
  for (const reference of tableReferences(parsed.syntax)) {
    const input = lookup(reference.path);
    if (!input) continue;
    if (!inputs.has(input)) inputs.set(input, uniqueName('rowsmith_input'));
    edits.push(redirect(parsed, reference, inputs.get(input) as string));
  }
  const [only] = inputs.keys();
  const choice = only && inputs.size === 1 ? columnChoice(parsed, only) : undefined;
  if (only && choice && isBare(parsed))
    return project(
      only,
      choice.filter((pair) => pair !== undefined),
    );

  const extent = combinedExtent([...inputs.keys()], 'this query');
  if (extent === 'delta')
    noteWholeInput(
      { extent },
      wholeInputOperation(parsed.syntax, (path) => lookup(path)?.extent === 'delta'),
    );
  const over = (body: string, sqlOf: (input: Relation) => string): string => {
    const ctes = [...inputs].map(([input, name]) => `${name} as not materialized (${sqlOf(input)})`);
    return ctes.length > 0 ? `with ${ctes.join(',\n')}\n${body}` : body;
  };
  const written = `select * from (\n${applyEdits(parsed, edits)}\n)`;
  const body = await withFractionsTyped(written, () => over(written, ({ columns }) => standIn(columns)));
  const bound = bindOver(parsed.syntax, (path) => lookup(path)?.columns);
  bound.twins.refuse(parsed, bound.operator);
  const result = await describe(over(body, ({ sql }) => sql));
  const marked = result.columns.map((column) => {
    const formerName = bound.twins.formerName(column.name);
    return formerName ? { ...column, formerName } : column;
  });
  const described = traced({ ...result, columns: marked }, parsed, lookup, undefined, bound);
  if (!only || choice?.length !== described.columns.length) return { ...described, extent };

  const columns = described.columns.map((column, index) => {
    const source = only.columns.find(({ name }) => name === choice[index]?.[0]);
    return source?.type === column.type
      ? { ...source, name: column.name, spelling: undefined, formerName: column.formerName }
      : column;
  });
  const key = only.key.flatMap((part) => columns[choice.findIndex((pair) => pair?.[0] === part)]?.name ?? []);
  return { ...described, columns, extent, key: key.length === only.key.length ? key : [] };

  function isBare({ tree }: ParsedDuckDb): boolean {
    const { type, select_list, from_table, cte_map, aggregate_handling, ...clauses } = tree;
    return Object.keys(clauses).length === 0 && !from_table?.sample && !choice?.includes(undefined);
  }
}

/** The same tables, with columns that differ only by case named as the query spells them. Adds to `renames`. */
function namedFor(parsed: ParsedDuckDb, lookup: TableLookup, renames: [string, string][]): TableLookup {
  const known = new Map<Relation, Relation>();
  return (path) => {
    const input = lookup(path);
    if (input && !known.has(input)) {
      const names = namesForQuery(parsed, input);
      renames.push(...names);
      known.set(input, names.size > 0 ? rename(input, Object.fromEntries(names)) : input);
    }
    return input && known.get(input);
  };
}

/** The result, in which a column that a star has handed on has its name from before `renames` again, if that is free. */
function withNamesRestored(result: Relation, { text }: ParsedDuckDb, renames: [string, string][]): Relation {
  if (renames.length === 0) return result;
  const [words, names] = [wordsOf(text), namesOf(result.columns)];
  const restored = renames
    .filter(([, name]) => names.includes(name) && !words.includes(name))
    .filter(([old]) => !names.some((name) => folded(name) === folded(old)));
  return restored.length > 0 ? rename(result, Object.fromEntries(restored.map(([old, name]) => [name, old]))) : result;
}

/** The relation, with the origins of its columns as the query gives them. */
export function traced(
  relation: Relation,
  { syntax }: ParsedSql,
  lookup: (path: readonly string[]) => Pick<Relation, 'columns'> | undefined,
  dialect?: Names,
  bound: Bound = bindOver(syntax, (path) => lookup(path)?.columns, dialect),
): Relation {
  const outputs = traceQuery(bound, (path) => lookup(path)?.columns);
  // If DuckDB finds other columns than the lineage did, the lineage cannot be trusted.
  if (outputs?.length !== relation.columns.length) return relation;
  return { ...relation, columns: relation.columns.map((column, at) => ({ ...column, origins: outputs[at]?.origins })) };
}

/**
 * For a query that takes rows of one table without grouping them: each output as `[input name, output name]`,
 * or undefined where it is computed.
 */
function columnChoice({ tree }: ParsedDuckDb, input: Relation): ([string, string] | undefined)[] | undefined {
  const { type, from_table: table, select_list: items = [], cte_map, group_expressions, aggregate_handling } = tree;
  const isRowWise = type === 'SELECT_NODE' && !group_expressions && aggregate_handling === 'STANDARD_HANDLING';
  if (!isRowWise || table?.type !== 'BASE_TABLE' || table.column_name_alias || cte_map?.map) return undefined;
  if (items.some((item) => item.class === 'STAR' && (item.columns || item.replace_list || item.rename_list)))
    return undefined;
  if (items.some((item) => /^unnest$/i.test(`${item.function_name}`))) return undefined;

  const qualifier = folded(`${table.alias ?? table.table_name}`);
  const named = (name = ''): string | undefined =>
    confusion(input.columns, name) ? undefined : input.columns.find((c) => folded(c.name) === folded(name))?.name;
  return items.flatMap((item): ([string, string] | undefined)[] => {
    if (item.class === 'STAR') {
      const excluded = ((item.exclude_list ?? []) as string[]).map(named);
      const isPlain = !excluded.includes(undefined) && !item.qualified_exclude_list && !item.expr;
      if (!isPlain || folded(`${item.relation_name ?? qualifier}`) !== qualifier) return [undefined];
      return input.columns.filter(({ name }) => !excluded.includes(name)).map(({ name }) => [name, name]);
    }
    const path = item.column_names ?? [];
    const isColumn = path.length === 1 || (path.length === 2 && folded(path[0] ?? '') === qualifier);
    const name = isColumn ? named(path.at(-1)) : undefined;
    return [name === undefined ? undefined : [name, item.alias ?? name]];
  });
}
