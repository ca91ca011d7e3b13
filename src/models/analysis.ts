import { type BoundQuery, bind } from '../sql/bind/query.js';
import { cast, column, idsAfter, project } from '../sql/build.js';
import { replaceInCode, tokensOf, withoutComments } from '../sql/lexer.js';
import { printQuery, withTemplates } from '../sql/print.js';
import type { Operator } from '../sql/tree.js';
import { columnsOf, operatorsOf } from '../sql/walk.js';
import { ConfigError, QueryError } from '../support/errors.js';
import { currentScope } from '../support/scope.js';
import type { Dialect } from '../warehouse/dialect.js';
import type { TableName } from '../warehouse/interface.js';
import { tableLabel, tableSql } from '../warehouse/interface.js';
import type { QuerySite } from '../warehouse/model-site.js';
import type { NativeColumn, StoredObject } from '../warehouse/stored-object.js';
import { digest } from '../warehouse/table-id.js';
import { macrosUsedBy } from './macros.js';
import type { Model } from './model.js';
import { declarationOf } from './model.js';
import { ColumnTypes } from './plan/column-types.js';
import { callsIn, whyCallVaries } from './plan/cut-stages.js';
import type { RefreshPlan } from './plan/plan.js';
import { readsWholeInput, scansOf } from './plan/plan.js';
import { planRefresh } from './plan/plan-refresh.js';
import { pruneColumns } from './plan/rules/prune-columns.js';
import type { Survey, Uses } from './survey.js';
import { catalogHash } from './survey.js';

/** All that follows from a model's SQL and the catalog. It is plain data, and is kept until one of the two changes. */

export interface Analysis {
  uses: Uses;
  /** Hashes: of what the warehouse has for `uses`, of all that decides its rows, and of its plan. */
  catalog: string;
  definition: string;
  planHash?: string;
  columns: NativeColumn[];
  /** The tables whose changes it follows. Unless it wants only the fact of a change, with the columns that it reads. */
  inputs: { table: TableName; columns?: string[] }[];
  plan?: RefreshPlan;
  /** Why it has no plan, or why a stage of that reads an input whole. */
  obstacle?: string;
  at?: number;
  /** Its rows may change although no input does. */
  isVolatile: boolean;
}

/** The same text for two spellings that differ only in comments and white space. */
export function withoutLayout(sql: string, { lexis }: Dialect): string {
  return tokensOf(withoutComments(sql, lexis), lexis)
    .map(({ kind, text }) => (kind === 'code' ? text.replace(/\s+/g, ' ') : text))
    .join('')
    .trim();
}

/** For comparing only. Once its file is opened again, DuckDB spells a view's types in capitals, and text as VARCHAR. */
const withSteadyCasts = (sql: string, { lexis }: Dialect): string =>
  replaceInCode(
    sql,
    / AS \w+(?=(\[\])*\))/g,
    (cast) => cast.toUpperCase().replace(/ (TEXT|STRING)$/, ' VARCHAR'),
    lexis,
  );

/** The part of a model's definition that the project's own text decides, and which a plan can therefore compare. */
export const queryHash = ({ query, written, indexes, afterBuild, macros }: Model, dialect: Dialect): string =>
  digest([
    withoutLayout(written ?? query.text, dialect),
    indexes,
    afterBuild ?? [],
    macrosUsedBy(query.text, macros, dialect).map(({ statement }) => statement),
    currentScope().timeZone,
  ]);

/** All that the project says of a model that its analysis depends on. */
export const settingsHash = (model: Model, dialect: Dialect, { tables }: Uses): string =>
  digest([
    queryHash(model, dialect),
    model.materialize,
    model.refresh,
    model.searchSchema,
    model.columns,
    tables.map((table) => declarationOf(model, table)?.isTracked),
  ]);

const signaturesOf = (columns: readonly NativeColumn[]): string[] =>
  columns.map(({ name, nativeType }) => `${name} ${nativeType}`);

export const haveSameColumns = (a: readonly NativeColumn[], b: readonly NativeColumn[]): boolean =>
  signaturesOf(a).join() === signaturesOf(b).join();

type Describer = Pick<QuerySite, 'dialect' | 'tryDescribe'>;

/** `describe` takes the model's own SQL, changed in some way. Throws if it asks for an incremental refresh that cannot be. */
export async function analyse(
  site: Describer,
  model: Model,
  survey: Survey,
  columns: NativeColumn[],
  describe = site.tryDescribe,
): Promise<Analysis> {
  const { dialect } = site;
  const { uses, objects, routines } = survey;
  const tables = objects.filter((object) => object && object.definition === undefined) as StoredObject[];
  const isView = model.materialize === 'view';
  const bound = bind(model.query.syntax, survey.catalog);
  if (dialect.name === 'duckdb') bound.twins.refuse(model.query, bound.operator);
  const upkeep = isView ? { isVolatile: false } : await upkeepOf(site, model, survey, bound, columns, describe);
  const { plan, obstacle, read, isVolatile, at } = upkeep as Upkeep;
  if (obstacle && model.refresh === 'incremental')
    throw new ConfigError(`${tableLabel(model.table)} cannot be refreshed incrementally, since ${obstacle}`, {
      hint: 'Change the query, or use refresh: auto, which works that part out again and passes on what differs.',
    });

  const columnsRead = (object: StoredObject): StoredObject['columns'] =>
    object.columns.filter(({ name }) => read?.get(tableSql(object.table))?.has(name) ?? !read);
  const isFollowed = ({ table }: StoredObject): boolean =>
    !survey.untracked.has(tableSql(table)) && (read?.has(tableSql(table)) ?? true);
  const followed = isView || (isVolatile && !plan) ? [] : tables.filter(isFollowed);
  // A type is part of the definition only through a column that is read.
  const unread = new Set(tables.flatMap((object) => object.columns.flatMap(({ uses: used = [] }) => used)));
  for (const name of tables.flatMap((object) => columnsRead(object).flatMap(({ uses: used = [] }) => used)))
    unread.delete(name);
  const isUsed = (name: string): boolean =>
    !unread.has(name) ||
    [model.query.text, ...objects.map((one) => one?.definition ?? '')].some((text) => text.includes(name));
  const definition = digest([
    queryHash(model, dialect),
    model.materialize,
    model.searchSchema,
    ...(model.written ? [withoutLayout(model.query.text, dialect)] : []),
    isView
      ? []
      : objects.map(
          (object) => object?.definition && withSteadyCasts(withoutLayout(object.definition, dialect), dialect),
        ),
    isView ? [] : routines.flatMap(({ name, definition: text }) => (text && isUsed(name) ? [name, text] : [])),
    followed.map((object) =>
      columnsRead(object).map(({ name, nativeType, collation }) => [name, nativeType, collation]),
    ),
  ]);
  const inputs = followed.map((object) => ({
    table: object.table,
    columns: model.refresh === 'full' ? undefined : columnsRead(object).map(({ name }) => name),
  }));
  return {
    uses,
    catalog: catalogHash(objects, routines),
    definition,
    planHash: plan && hashOf(plan, dialect),
    columns,
    inputs,
    plan,
    obstacle,
    at,
    isVolatile,
  };
}

interface Upkeep extends Pick<Analysis, 'plan' | 'obstacle' | 'isVolatile' | 'at'> {
  /** The columns that it reads, by their table's SQL. Unset if that is not known. */
  read?: Map<string, Set<string>>;
}

async function upkeepOf(
  site: Describer,
  model: Model,
  survey: Survey,
  bound: BoundQuery,
  columns: readonly NativeColumn[],
  describe: Describer['tryDescribe'],
): Promise<Upkeep> {
  const { dialect } = site;
  const whole = survey.obstacle ?? (await clockText(model, dialect, describe));
  if (whole) return { obstacle: whole, isVolatile: true };
  const volatile = whyVolatile(bound.operator, survey);
  const isKnown =
    !bound.open &&
    bound.fields.length === columns.length &&
    !operatorsOf(bound.operator).some((node) => node.kind === 'opaque' && node.isPartlyKnown);
  const pruned = isKnown ? pruneColumns(bound.operator) : undefined;
  const fallback = (obstacle: string, at?: number): Upkeep => ({
    obstacle: volatile ?? obstacle,
    at,
    isVolatile: volatile !== undefined,
    read: pruned && columnsReadIn([pruned]),
  });
  if (model.refresh === 'full') return { ...fallback('refresh is full'), read: undefined };
  if (bound.operator.kind === 'opaque' || !pruned) {
    const opaque = operatorsOf(bound.operator).findLast((node) => node.kind === 'opaque');
    const isConstant = !volatile && scansOf(bound.operator).length === 0;
    return isConstant
      ? { isVolatile: false }
      : fallback(`it has ${opaque?.reason ?? 'a call that gives several columns'}`, opaque?.at);
  }
  if (model.environment) return fallback('an environment tracks no changes');
  if (columns.some(({ name }) => name.toLowerCase() === dialect.rowAddress.name))
    return fallback(`it has a column named ${dialect.rowAddress.name}`);
  const virtual = survey.objects.flatMap(
    (object) =>
      object?.columns.filter(
        ({ name, isVirtual }) => isVirtual && columnsReadIn([pruned]).get(tableSql(object.table))?.has(name),
      ) ?? [],
  );
  if (virtual[0]) return { ...fallback(`it reads the virtual column ${virtual[0].name}`), read: undefined };

  const root = await withTemplates(bound.operator, dialect.printForms);
  if (!root) return fallback('it has an expression that cannot be printed as it was written');
  const types = new ColumnTypes(
    dialect,
    async (sql) => (await site.tryDescribe(sql)).map(({ nativeType }) => nativeType),
    survey.isCollated,
  );
  const planning = {
    newId: idsAfter(bound.lastId),
    types,
    isPostgres: dialect.name === 'postgres',
    untracked: survey.untracked,
    breaksTies: false,
  };
  let plan: RefreshPlan;
  try {
    const isAsDescribed = (found: readonly string[]): boolean =>
      columns.every(({ nativeType }, index) => nativeType === found[index]);
    const known = await types.of(root);
    const own = isAsDescribed(known) ? known : await types.described(root);
    // A type's size may be lost on the way through a subquery, and nothing else may differ.
    const sizeless = (type = ''): string =>
      planning.isPostgres ? type.replace(/\([\d,]+\)/, '').replace('bpchar', 'character') : type;
    if (columns.some(({ nativeType }, index) => sizeless(nativeType) !== sizeless(own[index])))
      return fallback('it has a part whose types depend on the rest of the query');
    const typed = isAsDescribed(own)
      ? root
      : project(
          root,
          columnsOf(root).map((id, index) => ({
            id: planning.newId(),
            value: columns[index] ? cast(id, columns[index].nativeType) : column(id),
          })),
        );
    plan = await planRefresh(typed, planning);
  } catch (error) {
    if (!(error instanceof QueryError)) throw error;
    return fallback(`it has a part that cannot be worked out by itself (${error.message.split('\n')[0]})`);
  }
  const { stages } = plan;
  if (planning.isPostgres && stages.some((stage) => stage.columns.some(({ type }) => type?.startsWith('record'))))
    return fallback('it has a part with a row as a column, which cannot be stored');
  const stage = stages.find(readsWholeInput);
  const obstacle = stage?.method === 'recompute' ? stage.obstacle : undefined;
  const read = columnsReadIn(stages.map(({ query }) => query));
  // Stages save nothing if every input is read whole anyway.
  const isSpared = (source: string): boolean =>
    !stages.some((one) => readsWholeInput(one) && scansOf(one.query).some((scan) => scan.source === source));
  if (obstacle && ![...read.keys()].some(isSpared)) return fallback(obstacle, stage?.at);
  return {
    plan,
    obstacle,
    at: stage?.at,
    read,
    isVolatile: stages.some((one) => one.method === 'recompute' && one.isVolatile),
  };
}

function columnsReadIn(roots: readonly Operator[]): Map<string, Set<string>> {
  const read = new Map<string, Set<string>>();
  for (const { source, table, columns } of roots.flatMap(scansOf))
    if (table) read.set(source, new Set([...(read.get(source) ?? []), ...columns.map(({ name }) => name)]));
  return read;
}

/** Why a query may give other rows although no tracked table has changed. */
export function whyVolatile(root: Operator, { untracked }: Pick<Survey, 'untracked'>): string | undefined {
  const reasons = operatorsOf(root).flatMap((node) => {
    if (node.kind === 'scan') return untracked.get(node.source) ?? [];
    if (node.kind === 'opaque' && node.volatility)
      return (node.sketch && whyVolatile(node.sketch, { untracked })) ?? 'a function in it may differ from run to run';
    const calls = [...(node.kind === 'function' ? [node] : []), ...callsIn(node)];
    return calls.filter(({ volatility }) => volatility).map((call) => whyCallVaries(call, untracked));
  });
  return reasons[0];
}

const CLOCK_TEXT = /^'\s*(now|today|tomorrow|yesterday)\b[^']*'$/i;

/** A text such as `'today'` reads the clock where it is taken for a time. Other text is refused there, which shows that. */
async function clockText(
  { query }: Model,
  { lexis }: Dialect,
  describe: Describer['tryDescribe'],
): Promise<string | undefined> {
  const tokens = tokensOf(query.text, lexis);
  const word = tokens.find(({ text }) => CLOCK_TEXT.test(text))?.text;
  if (!word) return undefined;
  const isTime = await describe(tokens.map(({ text }) => (CLOCK_TEXT.test(text) ? "'?'" : text)).join('')).then(
    () => false,
    (error: unknown) => (error instanceof QueryError ? /date|time/i.test(error.message) : Promise.reject(error)),
  );
  return isTime ? `${word} may differ from run to run` : undefined;
}

/** Leaves out the columns' ids, which change when an input gains a column. */
function hashOf({ stages }: RefreshPlan, dialect: Dialect): string {
  const numbers = new Map<string, number>();
  const renumbered = (id: string): string => `_${numbers.get(id) ?? numbers.set(id, numbers.size).size - 1}`;
  return digest(
    stages.map(({ method, query, columns }) => [
      method,
      withSteadyCasts(printQuery(query, dialect), dialect).replace(/(?<![\w"'])_\d+\b/g, renumbered),
      columns.map(({ type }) => type),
    ]),
  );
}
