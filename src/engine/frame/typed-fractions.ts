import type { DuckDbNode } from '../../sql/duckdb-nodes.js';
import { OPEN_FRACTION } from '../../sql/fraction-vars.js';
import { callEnd } from '../../sql/lexer.js';
import { ident, literal } from '../../sql/quote.js';
import { applyEdits, type Edit, offsetOf } from '../../sql/replace-tables.js';
import { ConfigError } from '../../support/errors.js';
import { nodesOf, parseQuery } from '../duckdb/parse.js';
import { engine, type Queryable, withValuesInPlace } from '../duckdb/session.js';
import { isInteger } from '../types/rules.js';
import type { Column } from './relation.js';

/** Asks DuckDB's binder where it would round a text var such as `1.50`, and writes the var as a number there. */

interface PlanNode {
  error?: boolean;
  error_type?: string;
  type?: string;
  alias?: string;
  qname?: unknown;
  query_location?: number;
  value?: { value?: unknown; type?: { id: string } };
  children?: PlanNode[];
  groups?: PlanNode[];
  return_type?: { id: string; type_info?: { scale?: number } };
}

/** A query with these columns, which stands for a table while only types matter. */
export const standIn = (columns: readonly Pick<Column, 'name' | 'type'>[]): string =>
  `select ${columns.map(({ name, type }) => `cast(null as ${type}) as ${ident(name)}`).join(', ') || 'null'}`;

/** `around` gives the query to ask about, which has the same vars as `sql`, in their order. */
export async function withFractionsTyped(
  sql: string,
  around = (): string => sql,
  database: Queryable = engine,
): Promise<string> {
  const [first] = sql.matchAll(OPEN_FRACTION);
  if (!first) return sql;
  let query = withValuesInPlace(around());
  let plan = await planOf(query, database);
  if (isUnprintable(plan)) {
    query = await withoutReaders(query, database);
    plan = await planOf(query, database);
  }
  const places = [...query.matchAll(OPEN_FRACTION)];
  if (isUnprintable(plan) || places.length !== sql.match(OPEN_FRACTION)?.length) throw untypedFraction(`${first[2]}`);
  // The query itself reports its mistake.
  if (plan.error) return sql;

  const areNumbers: boolean[] = [];
  for (const place of places)
    areNumbers.push((await isNumber(place, plan, database)) || (await isRoundedLater(place, plan, database)));
  const typed = (text: string, index = 0): string =>
    text.replace(OPEN_FRACTION, (_, value: string) => (areNumbers[index++] ? `(${value})` : `'${value}'`));
  // A var that is selected once may meet both a number and text, which would now be read as a number too.
  const number = places[areNumbers.indexOf(true)];
  if (number) {
    const parsed = parsedTexts(plan);
    if (parsedTexts(await planOf(typed(query), database)).some((text) => !parsed.includes(text)))
      throw untypedFraction(`${number[2]}`);
  }
  return typed(sql);
}

export const untypedFraction = (name: string): ConfigError =>
  new ConfigError(`this SQL does not show whether the var "${name}" is a number or text`, {
    hint: `Write $${name}::text, or a cast such as $${name}::decimal(18,2).`,
  });

async function isNumber(place: RegExpExecArray, plan: PlanNode, database: Queryable): Promise<boolean> {
  const { 0: written, 1: value = '', index, input } = place;
  const [before, after] = [input.slice(0, index), input.slice(index + written.length)];
  const at = Buffer.byteLength(before);
  const hasValue = (node?: PlanNode): boolean => `${node?.value?.value}`.trim() === value;
  const isHere = (node?: PlanNode): boolean => hasValue(node) && node?.query_location === at;
  const isRounded = (root: unknown, isVar: typeof isHere): boolean =>
    partsOf(root).some((node) => node.type === 'OPERATOR_CAST' && isVar(node.children?.[0]) && rounds(node, value));

  // A plan has a repeated expression only once, unless it is spelled apart, which a term of GROUP BY cannot be.
  // The spelling also marks the copy that stands for an alias, which has the alias's place.
  const apart = await planOf(`${before}'${value} '${after}`, database);
  const isApart = (node?: PlanNode): boolean => node?.value?.value === `${value} `;
  if (partsOf(apart).some(isApart)) return isRounded(apart, isApart);
  if (partsOf(plan).some(isHere)) return isRounded(plan, isHere);
  if (apart.error) return partsOf(plan).some(({ groups = [] }) => isRounded(groups, hasValue));
  // What the binder evaluates, such as a table function's argument, leaves no trace.
  return (await planOf(`${before}cast('${value}' as text)${after}`, database)).error === true;
}

/** Whether the var is first selected as text, and rounded where that column is used. As a number, it needs no such cast. */
async function isRoundedLater(place: RegExpExecArray, plan: PlanNode, database: Queryable): Promise<boolean> {
  const { 0: written, 1: value = '', index, input } = place;
  const castsIn = (root: PlanNode): number =>
    partsOf(root).filter(
      (node) =>
        node.type === 'OPERATOR_CAST' && node.children?.[0]?.return_type?.id === 'VARCHAR' && rounds(node, value),
    ).length;
  if (castsIn(plan) === 0) return false;
  const asNumber = await planOf(`${input.slice(0, index)}(${value})${input.slice(index + written.length)}`, database);
  return !asNumber.error && castsIn(asNumber) < castsIn(plan);
}

/** The columns, calls and constants whose text is cast to another type. */
const parsedTexts = (plan: PlanNode): string[] =>
  partsOf(plan).flatMap(({ type, return_type: target, children: [text] = [] }) =>
    type === 'OPERATOR_CAST' && target?.id !== 'VARCHAR' && (text?.return_type ?? text?.value?.type)?.id === 'VARCHAR'
      ? [JSON.stringify(text?.value ?? text?.qname ?? text?.alias)]
      : [],
  );

const partsOf = (root: unknown): PlanNode[] => nodesOf(root as DuckDbNode) as PlanNode[];

async function planOf(sql: string, database: Queryable): Promise<PlanNode> {
  const [row] = await database.rows<{ plan: string }>(
    `select json_serialize_plan(${literal(sql)}, skip_null := true, skip_empty := true, optimize := false)::varchar as plan`,
  );
  return JSON.parse(row?.plan ?? '{}') as PlanNode;
}

const isUnprintable = ({ error_type: type = '' }: PlanNode): boolean =>
  /^(not implemented|invalid input|serialization)$/.test(type);

function rounds({ return_type: type }: PlanNode, value: string): boolean {
  if (!type || !(type.id === 'DECIMAL' || isInteger(type.id))) return false;
  const [, decimals = '', exponent = 0] = /(?:\.(\d*?)0*)?(?:e(.+))?$/i.exec(value) ?? [];
  return decimals.length - Number(exponent) > (type.type_info?.scale ?? 0);
}

/** DuckDB cannot print a plan that reads a file. */
async function withoutReaders(sql: string, database: Queryable): Promise<string> {
  const parsed = await parseQuery(sql);
  const edits: Edit[] = [];
  for (const node of nodesOf(parsed.tree).filter(({ type }) => type === 'TABLE_FUNCTION')) {
    const [start, at] = [node.query_location ?? 0, offsetOf(parsed.text, node.query_location)];
    const call = parsed.text.slice(at, callEnd(parsed.text, at));
    if (!/^(read_|parquet_)/i.test(call)) continue;
    const columns = await database.rows<Column>(
      `select column_name as name, column_type as type from (describe from ${call})`,
    );
    edits.push({ start, end: start + Buffer.byteLength(call), text: `(${standIn(columns)})` });
  }
  return applyEdits(parsed, edits);
}
