import { scratchPath } from '../engine/duckdb/scratch.js';
import type { Column, Relation, StoredRelation } from '../engine/frame/relation.js';
import { NOTHING } from '../engine/frame/relation.js';
import { defineMacro, macrosUsedBy } from '../models/macros.js';
import type { Model } from '../models/model.js';
import { placed, tableAt, tablesIn, withVarsTyped } from '../models/model.js';
import { inherit } from '../run/execute/inherit.js';
import type { Output } from '../run/graph/output.js';
import { entriesOf, mapOutput, single } from '../run/graph/output.js';
import type { Pipeline, Step } from '../run/graph/pipeline.js';
import { reach, stepNamed } from '../run/graph/pipeline.js';
import { findTarget } from '../run/graph/selectors.js';
import type { RoleHandlers, Walk } from '../run/graph/walk.js';
import { inputsOf, inZoneOf, readTable, takeStep } from '../run/graph/walk.js';
import { dryAttempt } from '../run/inspect/dry-attempt.js';
import type { BoundPipeline } from '../run/inspect/infer-schemas.js';
import { replaceTables } from '../sql/replace-tables.js';
import type { Place } from '../support/errors.js';
import { ConfigError } from '../support/errors.js';
import { suggest } from '../support/messages.js';
import { folded } from '../support/names.js';
import { adjustScope } from '../support/scope.js';
import type { TableName, Warehouse } from '../warehouse/interface.js';
import { ANY_NUMBER, tableLabel, tableSql } from '../warehouse/interface.js';
import { openWarehouse } from '../warehouse/open.js';
import { codeAt, sqlAt } from './clock.js';
import type { Fixture } from './fixtures.js';
import { fixtureOf, fixtureSql, readWritten, withColumns } from './fixtures.js';
import type { UnitTest } from './read.js';

/** Works out one step's rows from a test's given ones. No source runs, and no stored row is read or written. */

/** What the tests with the same vars share. */
export interface Bench {
  pipeline: Pipeline;
  bound: BoundPipeline;
  /** The real one, which lends its dialect and its tables' columns. */
  warehouse: Warehouse;
}

/** A query with others inside it, each of which goes through `finish` by itself, as in its own build. */
type NestedSql = (finish: (sql: string) => Promise<string>) => Promise<string>;

const labelOf = (table: TableName): string => folded(tableLabel(table));

/** PostgreSQL's unbounded number has no like in DuckDB, so it gets the scale of its values. */
function relationOf(fixture: Fixture, key: readonly string[] = []): Relation {
  if (fixture.columns.length === 0) return NOTHING;
  const scaleAt = (index: number): number =>
    Math.max(0, ...fixture.rows.map((row) => row[index]?.split('.')[1]?.length ?? 0));
  const columns = fixture.columns.map(({ name, type }, index) => ({
    name,
    type: type === ANY_NUMBER ? `DECIMAL(38,${scaleAt(index)})` : type,
  }));
  return { sql: fixtureSql({ ...fixture, columns }, ({ type }) => type), columns, key, extent: 'snapshot' };
}

export class Trial {
  readonly #bench: Bench;
  readonly #test: UnitTest;
  readonly #walk: Walk;
  readonly #outputs = new Map<string, Promise<Output>>();
  readonly #unused: Set<string>;
  /** Where the loads between the given rows and the step put their tables. */
  readonly #scratch = openWarehouse(scratchPath('.duckdb'));

  constructor(bench: Bench, test: UnitTest) {
    this.#bench = bench;
    this.#test = test;
    this.#unused = new Set(Object.keys(test.given));
    const query: Warehouse['query'] = async (tables, build) => {
      const relations = [];
      for (const table of tables) relations.push(relationOf(await this.#table(table)));
      return build(relations) as Promise<StoredRelation>;
    };
    const standIn = new Proxy(this.#scratch, {
      get: (target, key: keyof Warehouse) =>
        key === 'query' ? query : typeof target[key] === 'function' ? target[key].bind(target) : target[key],
    });
    const walk = dryAttempt(bench.pipeline, () => {}, standIn, test.now).walk(new Map());
    this.#walk = { ...walk, source: { ...walk.source, outputOf: (step) => this.#output(step) } };
  }

  async rows(): Promise<Relation> {
    const { pipeline } = this.#bench;
    const target = findTarget(pipeline, this.#test.step);
    const step = pipeline.steps.get(target.step);
    if (!step)
      throw new ConfigError(`there is no step "${target.step}"`, { hint: suggest(target.step, pipeline.steps.keys()) });
    const { action } = step;
    if (action.role === 'sink' || action.role === 'external')
      throw new ConfigError(`step "${step.name}" gives no rows to test`);
    const rows =
      action.role === 'model'
        ? await this.#run(action.model, action.place)
        : single((await inputsOf(this.#walk, [target]))[0]);
    const [unused] = this.#unused;
    if (unused)
      throw new ConfigError(`given has ${unused}, which ${step.name} never reads`, {
        hint: 'Remove it, or mend its name.',
      });
    return rows;
  }

  /** The rows that are given under any of these names. */
  async #given(
    names: readonly string[],
    columns: () => Promise<readonly Column[] | undefined>,
  ): Promise<Fixture | undefined> {
    const { given, folders } = this.#test;
    const [name, written] =
      Object.entries(given).find(([one]) => names.some((other) => folded(other) === folded(one))) ?? [];
    if (name === undefined || written === undefined) return undefined;
    this.#unused.delete(name);
    const real = await columns();
    const fixture = await readWritten(written, folders, !real?.length);
    return real?.length ? withColumns(fixture, real) : fixture;
  }

  #lacking(name: string): ConfigError {
    const hint = `${suggest(name, this.#unused) ?? ''} Give its rows, or [] for none.`.trim();
    return new ConfigError(`given has no rows for ${name}`, { hint });
  }

  #output(step: Step): Promise<Output> {
    if (!this.#outputs.has(step.name)) this.#outputs.set(step.name, this.#givenOrComputed(step));
    return this.#outputs.get(step.name) as Promise<Output>;
  }

  async #givenOrComputed(step: Step): Promise<Output> {
    const known = new Map(entriesOf(this.#bench.bound.steps.get(step.name)?.output));
    const outputs = new Map<string, Relation>();
    for (const name of Object.keys(this.#test.given)) {
      const { step: owner, output } = findTarget(this.#bench.pipeline, name);
      const fixture = owner === step.name && (await this.#given([name], async () => known.get(output)?.columns));
      if (fixture && output === undefined) return relationOf(fixture, known.get(output)?.key);
      if (fixture) outputs.set(output as string, relationOf(fixture, known.get(output)?.key));
    }
    return outputs.size > 0 ? outputs : takeStep(this.#walk, step, this.#handlers);
  }

  readonly #handlers: RoleHandlers<Output> = {
    compute: async (action, { step, inputs, context }) => {
      if (step.from.length === 0 && !action.from) throw this.#lacking(step.name);
      const [given, { now }] = [await inputs(), this.#test];
      return inZoneOf(this.#bench.pipeline, action, given, async (stored) => {
        const output = await inherit(given, await codeAt(now, () => action.run(stored, context)));
        return mapOutput(output, (relation) => ({ ...relation, sql: sqlAt(now, relation.sql) }));
      });
    },
    load: async (action, { inputs, context }) => {
      const loads = await action.stage(await inputs(), { ...context, warehouse: this.#scratch });
      await this.#scratch.transaction(async (transaction) => {
        for (const load of loads) await load.apply(transaction);
      });
      return new Map();
    },
    stream: (_, { step }) => Promise.reject(this.#lacking(step.name)),
    sink: (_, { step }) => Promise.reject(this.#lacking(step.name)),
    model: (_, { step }) => Promise.reject(this.#lacking(step.name)),
    external: (_, { step }) => Promise.reject(this.#lacking(step.name)),
  };

  #writerOf(table: TableName): Step | undefined {
    const { pipeline } = this.#bench;
    const writers = [...pipeline.steps.values()].filter(
      ({ action }) => action.role !== 'sink' && folded(action.writes?.schema ?? '') === folded(table.schema),
    );
    const nameOf = ({ action }: Step): string => folded(action.writes?.name ?? '');
    return (
      writers.findLast((step) => nameOf(step) === folded(table.name)) ??
      writers.findLast(
        (step) => step.action.role === 'load' && (!nameOf(step) || folded(table.name).startsWith(`${nameOf(step)}__`)),
      )
    );
  }

  #givenTable(table: TableName): Promise<Fixture | undefined> {
    const { bound, warehouse } = this.#bench;
    const writer = this.#writerOf(table);
    const isOwn = writer && folded(writer.action.writes?.name ?? '') === folded(table.name);
    return this.#given([tableLabel(table), ...(isOwn ? [writer.name] : [])], async () => {
      const planned = entriesOf(bound.steps.get(writer?.name ?? '')?.output).find(
        ([name = '']) => folded(name) === labelOf(table),
      );
      return (
        planned?.[1].columns ??
        warehouse.rehearse(async (site) =>
          (await site.objects([table]))[0] ? site.describe(`select * from ${tableSql(table)}`) : undefined,
        )
      );
    });
  }

  async #table(table: TableName): Promise<Fixture> {
    const given = await this.#givenTable(table);
    const writer = this.#writerOf(table);
    if (given) return given;
    if (writer?.action.role === 'model') return fixtureOf(await this.#run(writer.action.model, writer.action.place));
    const { pipeline } = this.#bench;
    const behind = reach(writer ? [writer.name] : [], (name) => stepNamed(pipeline, name).from.map(({ step }) => step));
    const isFed = Object.keys(this.#test.given).some((name) => behind.has(findTarget(pipeline, name).step));
    if (!writer || !(isFed || [...behind].some((name) => stepNamed(pipeline, name).action.reads?.length)))
      throw this.#lacking(tableLabel(table));
    await this.#output(writer);
    return fixtureOf(await readTable(this.#scratch, table));
  }

  /** The model's query, with each table replaced by its given rows or by the query that builds it. */
  async #sqlOf({ query, searchSchema }: Model): Promise<NestedSql> {
    const { dialect } = this.#bench.warehouse;
    const inputs = new Map<string, string | NestedSql>();
    for (const table of tablesIn(query, searchSchema)) {
      const [given, action] = [await this.#givenTable(table), this.#writerOf(table)?.action];
      const typeOf = (column: Column): string => column.nativeType ?? dialect.loadedType(column);
      const sql =
        !given && action?.role === 'model'
          ? await this.#sqlOf(action.model)
          : fixtureSql(given ?? (await this.#table(table)), typeOf);
      inputs.set(labelOf(table), sql);
    }
    return async (finish) => {
      const sources = new Map<string, string>();
      for (const [label, sql] of inputs)
        sources.set(label, `(\n${typeof sql === 'string' ? sql : await sql(finish)}\n)`);
      return finish(replaceTables(query, (path) => sources.get(labelOf(tableAt(path, searchSchema)))));
    };
  }

  async #run(model: Model, place: Place | undefined): Promise<Relation> {
    const { warehouse } = this.#bench;
    const atNow = (sql: string): string => sqlAt(this.#test.now, sql, warehouse.dialect.lexis);
    const nested = await this.#sqlOf(model);
    const macros = macrosUsedBy(await nested(async (sql) => sql), model.macros, warehouse.dialect);
    const reader = macros.find(({ reads }) => reads.length > 0);
    if (reader)
      throw new ConfigError(`the macro ${reader.name} reads a stored table, which a test cannot stand in for`);
    return adjustScope({ timeZone: this.#bench.pipeline.timeZone }, () =>
      warehouse.rehearse(async (site) => {
        await site.searchIn(model.searchSchema);
        for (const macro of macros) await defineMacro(site, { ...macro, statement: atNow(macro.statement) });
        return site.fetch(atNow(await nested((sql) => withVarsTyped(site, sql))));
      }),
    ).catch((error: unknown) => Promise.reject(placed(error, place)));
  }
}
