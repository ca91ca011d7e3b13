import type { Catalog } from '../sql/bind/scope.js';
import type { FunctionFacts } from '../sql/functions.js';
import { BARE_FUNCTIONS } from '../sql/functions.js';
import { refuseIgnoredFilters } from '../sql/pivot-filters.js';
import type { Part, Query } from '../sql/syntax.js';
import { fieldsSelectedBy, namesUsedBy, partsOfKind, tableReferences } from '../sql/syntax.js';
import { folded } from '../support/names.js';
import type { TableName } from '../warehouse/interface.js';
import { tableLabel, tableSql } from '../warehouse/interface.js';
import type { QuerySite, Routine } from '../warehouse/model-site.js';
import type { StoredObject } from '../warehouse/stored-object.js';
import { digest, tableId } from '../warehouse/table-id.js';
import type { Model } from './model.js';
import { declarationOf, tableAt, tablesIn } from './model.js';

/** Finds all that a model's rows depend on, through views, functions and types. */

/** Where a survey looks things up. A plan puts the tables that it foresees in front of the stored ones. */
export type Lookup = Pick<QuerySite, 'dialect' | 'objects' | 'routines'>;

export interface Uses {
  tables: TableName[];
  routines: string[];
}

export interface Survey {
  catalog: Catalog;
  uses: Uses;
  /** What the warehouse has for `uses`, in their order. */
  objects: (StoredObject | undefined)[];
  routines: Routine[];
  /** Why the changes of a table, by its SQL, or of what a function reads, as `name()`, cannot be known. */
  untracked: Map<string, string>;
  /** Why no part of it can be understood. */
  obstacle?: string;
  /** Whether some of its text may be equal to other text. */
  isCollated: boolean;
}

/** Changes when anything does that a model uses in the warehouse. */
export const catalogHash = (objects: readonly (StoredObject | undefined)[], routines: readonly Routine[]): string =>
  digest([
    objects.map((object) => object && { ...object, table: undefined, isCollated: object.isCollated || undefined }),
    routines.flatMap(({ name, definition }) => (definition ? [name, definition] : [])),
  ]);

export async function surveyModel(lookup: Lookup, model: Model): Promise<Survey> {
  const { dialect } = lookup;
  const found = new Map<string, { table: TableName; object?: StoredObject; view?: Query }>();
  const untracked = new Map<string, string>();
  const queries = [model.query.syntax];
  let obstacle: string | undefined;
  for (const query of queries) {
    const references = tableReferences(query);
    const unseen = new Map(
      references.map(({ path }) => tableAt(path, model.searchSchema)).map((table) => [tableId(table, dialect), table]),
    );
    for (const id of found.keys()) unseen.delete(id);
    const objects = await lookup.objects([...unseen.values()]);
    for (const [index, [id, table]] of [...unseen].entries()) {
      const object = objects[index];
      refuseIgnoredFilters(object?.definition ?? '', `the view ${tableLabel(table)}`);
      const view =
        object?.definition === undefined
          ? undefined
          : (await dialect.parse(object.definition).catch(() => undefined))?.syntax;
      found.set(id, { table, object, view });
      if (view) queries.push(view);
      else if (object?.definition !== undefined) obstacle ??= `the view ${tableLabel(table)} cannot be analysed`;
      if (object?.isAmbiguous)
        obstacle ??= `the warehouse does not show how the view ${tableLabel(table)} groups its joins`;
      const why = view ? undefined : whyUntracked(model, table, object);
      if (why) untracked.set(tableSql(object?.table ?? table), why);
      if (!object) obstacle ??= why;
    }
    const reader = [...found.values()].find(({ view }) => view === query);
    for (const { path, isOnly } of references) {
      const { table, object } = found.get(tableId(tableAt(path, model.searchSchema), dialect)) ?? {};
      if (table && path.length > 2 && dialect.name === 'duckdb')
        obstacle ??= `Rowsmith cannot track changes to ${path.join('.')}`;
      if (table && object?.hasRowSecurity && reader?.object?.readsAsOwner)
        obstacle ??= `the view ${tableLabel(reader.table)} reads ${tableLabel(table)} under its owner's row security`;
      if (table && isOnly && object?.hasChildren)
        obstacle ??= `it reads ONLY ${tableLabel(table)}, whose changes are recorded with its children's`;
    }
  }

  const entries = [...found.values()];
  const names = [
    ...queries.flatMap(namesUsedBy),
    ...entries.flatMap(({ object }) => object?.columns.flatMap(({ uses = [] }) => uses) ?? []),
  ];
  const functions = await followRoutines(lookup, names, untracked);
  const catalog: Catalog = {
    dialect,
    function: functions.factsOf,
    table(path) {
      const { table, object, view } = found.get(tableId(tableAt(path, model.searchSchema), dialect)) ?? {
        table: tableAt(path, model.searchSchema),
      };
      const columns = object?.columns.map(({ name, nativeType }) => ({ name, type: nativeType }));
      return {
        source: tableSql(object?.table ?? table),
        table: object?.table ?? table,
        columns,
        primaryKey: object?.primaryKey,
        view,
      };
    },
  };
  const isCollated =
    entries.some(({ object }) => object?.isCollated) ||
    [...queries, ...functions.bodies].some((query) =>
      partsOfKind(query, 'call').some(({ name }) => name === 'collate'),
    );
  const uses = { tables: entries.map(({ table }) => table), routines: functions.names };
  return {
    catalog,
    uses,
    objects: entries.map(({ object }) => object),
    routines: functions.routines,
    untracked,
    obstacle: obstacle ?? functions.obstacle,
    isCollated,
  };
}

/** For each of these that is a view, all that it reads at any depth. */
export async function tablesBehind(
  { dialect, objects }: Lookup,
  tables: readonly TableName[],
): Promise<(view: TableName) => TableName[]> {
  const reads = new Map<string, TableName[]>();
  for (let next = tables; next.length > 0; ) {
    const asked = new Map(next.map((table) => [tableId(table, dialect), table]));
    for (const id of reads.keys()) asked.delete(id);
    const found = await objects([...asked.values()]);
    for (const [index, id] of [...asked.keys()].entries()) {
      const definition = found[index]?.definition;
      const query = definition === undefined ? undefined : await dialect.parse(definition).catch(() => undefined);
      reads.set(id, query ? tablesIn(query, dialect.defaultSchema) : []);
    }
    next = [...asked.keys()].flatMap((id) => reads.get(id) ?? []);
  }
  return (view) => {
    const found = new Map([[tableId(view, dialect), view]]);
    for (const id of found.keys()) for (const table of reads.get(id) ?? []) found.set(tableId(table, dialect), table);
    return [...found.values()].slice(1);
  };
}

function whyUntracked(model: Model, table: TableName, object: StoredObject | undefined): string | undefined {
  const cannot = `Rowsmith cannot track changes to ${tableLabel(table)}`;
  const declared = declarationOf(model, table);
  // Tracking would put triggers and records on production's tables.
  if (model.environment) return 'an environment tracks no changes';
  if (!object || object.obstacle) return object ? `${cannot}, which ${object.obstacle}` : cannot;
  if (declared?.isTracked === false) return `${cannot}, for which the step "${declared.step}" has track: false`;
  return object.needsConsent && !declared
    ? `${cannot} until a step declares it with external: ${tableLabel(table)}`
    : undefined;
}

interface Followed {
  names: string[];
  routines: Routine[];
  bodies: Query[];
  factsOf: Catalog['function'];
  /** Why a function behind an operator, a cast or an aggregate may give another result. */
  obstacle?: string;
}

/** The facts of everything that is named, and of what that names in turn. Adds to `untracked`. */
async function followRoutines(
  { routines: find, dialect }: Lookup,
  first: readonly string[],
  untracked: Map<string, string>,
): Promise<Followed> {
  const [names, routines, bodies] = [new Set<string>(), [] as Routine[], new Map<Routine, Query | undefined>()];
  /** PostgreSQL takes `t.f`, too, for `f(t)`. */
  const dottedIn = (body: Query): string[] =>
    dialect.name === 'postgres' ? partsOfKind(body, 'name').flatMap(({ path }) => path.slice(1).slice(-1)) : [];
  for (let next = first; next.length > 0; ) {
    const asked = [...new Set(next)].filter((name) => !names.has(name));
    for (const name of asked) names.add(name);
    const found = asked.length > 0 ? await find(asked) : [];
    routines.push(...found);
    for (const routine of found.filter(({ body }) => body !== undefined)) {
      refuseIgnoredFilters(`${routine.body}`, `${routine.name}()`);
      const parsed = await dialect
        .parse(`${routine.body}`)
        .catch(() => dialect.parse(`select ${routine.body}`).catch(() => undefined));
      bodies.set(routine, parsed?.syntax);
    }
    next = found.flatMap((routine) => [
      ...(routine.uses ?? []),
      ...(routine.calls ?? []),
      ...[bodies.get(routine)].flatMap((body) => (body ? [...namesUsedBy(body), ...dottedIn(body)] : [])),
    ]);
  }

  const known = new Map<string, FunctionFacts>();
  const factsOf = (name: string, inFrom: boolean): FunctionFacts => {
    const key = `${inFrom} ${name}`;
    if (known.has(key)) return known.get(key) as FunctionFacts;
    // One that calls itself adds nothing by that.
    known.set(key, {});
    const own = routines.filter(
      (routine) =>
        routine.name === name &&
        (routine.place ?? (inFrom ? 'from' : 'expression')) === (inFrom ? 'from' : 'expression'),
    );
    known.set(key, agreedFacts(name, own.map(factsOfOne)));
    return known.get(key) as FunctionFacts;
  };
  /** A function is no steadier than those that it calls. */
  const factsOfOne = (routine: Routine): FunctionFacts => {
    const facts = bodies.has(routine) ? judged(routine, bodies.get(routine)) : routine;
    return !routine.isAggregate && routine.calls?.some((name) => factsOf(name, false).volatility)
      ? { ...facts, volatility: 'volatile' }
      : facts;
  };
  /** A macro is pasted into its query, so an aggregate or a window in it is that query's. */
  const judged = (routine: Routine, body: Query | undefined): FunctionFacts => {
    const inFrom = body
      ? partsOfKind(body, 'function').flatMap((source) =>
          source.names.map((name) => ({ name, ...factsOf(name, true) })),
        )
      : [];
    const reader = inFrom.find(({ volatility }) => volatility === 'volatile')?.name;
    if (!body || tableReferences(body).length > 0 || reader) {
      untracked.set(
        `${routine.name}()`,
        untracked.get(`${reader}()`) ?? `Rowsmith cannot track what ${reader ?? routine.name}() reads`,
      );
      return { ...routine, volatility: 'volatile' };
    }
    const all = [
      ...partsOfKind(body, 'call').map(({ name, args }) =>
        name === 'age' && args.length === 1 ? STATEMENT : factsOf(name, false),
      ),
      ...inFrom,
      ...[...dottedIn(body), ...fieldsSelectedBy(body)]
        .map((name) => factsOf(name, false))
        .filter(({ isBuiltIn }) => !isBuiltIn),
    ];
    const usesClock = partsOfKind(body, 'name').some(({ path }) => BARE_FUNCTIONS.has(folded(path.join('.'))));
    const inner = partsOfKind(body, 'call')
      .map(({ name }) => untracked.get(`${name}()`))
      .find(Boolean);
    if (inner) untracked.set(`${routine.name}()`, inner);
    const facts = {
      ...routine,
      volatility: agreedFacts(routine.name, usesClock ? [...all, STATEMENT] : all).volatility,
    };
    if (routine.place !== 'expression') return facts;
    const pasted = outerCalls(body).map((call) => ({ ...factsOf(call.name, false), isWindow: call.isWindow }));
    const oddity = pasted.some(({ isWindow }) => isWindow)
      ? `a window inside the macro ${routine.name}()`
      : pasted.find((one) => one.oddity)?.oddity;
    return {
      ...facts,
      oddity,
      isAggregate: pasted.some((one) => one.isAggregate && !one.isWindow),
      isSetReturning: pasted.some((one) => one.isSetReturning),
    };
  };
  // Few of these are declared immutable that are, so only their text counts.
  const behind = routines.flatMap(({ place, isAggregate, calls = [] }) =>
    place === 'elsewhere' || isAggregate ? calls : [],
  );
  const varying = routines.find(
    (routine) =>
      behind.includes(routine.name) &&
      (routine.mayRead || factsOfOne(bodies.has(routine) ? routine : { ...routine, volatility: undefined }).volatility),
  )?.name;
  return {
    names: [...names],
    routines,
    bodies: [...bodies.values()].filter((body) => body !== undefined),
    factsOf,
    obstacle: varying && (untracked.get(`${varying}()`) ?? `${varying}() may differ from run to run`),
  };
}

const STATEMENT: FunctionFacts = { volatility: 'statement' };

/** The calls of a query's items that are not in a subquery. */
function outerCalls({ body }: Query): { name: string; isWindow?: boolean }[] {
  const within = (part: Part): { name: string; isWindow?: boolean }[] =>
    'kind' in part && part.kind === 'call' ? [part, ...part.args.flatMap(within)] : [];
  return body.kind === 'select' ? body.items.flatMap(({ value }) => within(value)) : [];
}

/** Which of several functions of one name is meant depends on types, so the worst of them is assumed. */
function agreedFacts(name: string, all: readonly FunctionFacts[]): FunctionFacts {
  const volatilities = all.map(({ volatility }) => volatility);
  // An ordered-set aggregate is told from the window function of its name by how it is written.
  const isMixed =
    all.some(({ isAggregate }) => isAggregate) && all.some(({ isAggregate, isBuiltIn }) => !isAggregate && !isBuiltIn);
  return {
    isBuiltIn: all.every(({ isBuiltIn }) => isBuiltIn),
    isAggregate: all.some(({ isAggregate }) => isAggregate),
    isSetReturning: all.some(({ isSetReturning }) => isSetReturning),
    volatility: volatilities.includes('volatile') ? 'volatile' : volatilities.find(Boolean),
    columns:
      all.find(({ columns }) => columns?.length === 0)?.columns ??
      (new Set(all.map(({ columns }) => `${columns}`)).size === 1 ? all[0]?.columns : undefined),
    oddity: isMixed ? `${name}(), which may or may not be an aggregate` : all.find(({ oddity }) => oddity)?.oddity,
  };
}
