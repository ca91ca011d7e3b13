import type { Origin } from '../../sql/lineage.js';
import { ConfigError } from '../../support/errors.js';
import { folded } from '../../support/names.js';
import { currentScope, type Scalar } from '../../support/scope.js';
import type { Engine } from '../duckdb/instance.js';
import { currentEngine } from '../duckdb/instance.js';
import { parseQuery } from '../duckdb/parse.js';
import { countRows, hasRows } from '../duckdb/session.js';
import { declaredType } from '../types/rules.js';
import { copyFrom } from './between-engines.js';
import { concat, type JoinOptions, join } from './combine.js';
import * as operations from './operations.js';
import { query } from './query.js';
import {
  type Column,
  columnNamed,
  type Extent,
  materialize,
  namesOf,
  type Relation,
  refuseChanges,
} from './relation.js';
import { type Row, readAllRows, readRows } from './rows.js';
import { isThenable, type RowSource, writeEachRow, writeMappedRows, writeRows } from './write-rows.js';

/** A frame's columns and key, and whether its rows are a snapshot, a delta or changes. */
export interface Schema {
  columns: { name: string; type: string; origins: readonly Origin[] | undefined }[];
  key: string[];
  extent: Extent;
}

export interface RowsOptions {
  /** Types for columns whose values allow them, such as `{ joined: 'date' }`. With no rows, these are the columns. */
  columns?: Readonly<Record<string, string>>;
  key?: readonly string[];
}

type Name<R> = keyof R & string;
type Renamed<R, Names> = { [K in keyof R as K extends keyof Names ? Names[K] & string : K]: R[K] };
type OrNull<R, Is> = Is extends true ? { [K in keyof R]: R[K] | null } : R;
type Has<Options, How> = Options extends { how: How } ? true : false;
/** The right side's columns that are matched, and so left out. */
type Matched<On> = On extends string ? On : On extends readonly string[] ? On[number] : On[keyof On];
type Suffixed<R, Other, Options extends JoinOptions> = {
  [K in keyof Other as K extends Matched<Options['on']>
    ? never
    : K extends keyof R & string
      ? `${K}${Options extends { suffix: infer Suffix extends string } ? Suffix : '_right'}`
      : K]: Other[K];
};
/** Rows of unknown columns stay so. Otherwise an outer join's missing side is null. */
type Joined<R, Other, Options extends JoinOptions> = string extends keyof R | keyof Other | Matched<Options['on']>
  ? R & Other
  : Has<Options, 'semi' | 'anti'> extends true
    ? R
    : OrNull<R, Has<Options, 'right' | 'full'>> & OrNull<Suffixed<R, Other, Options>, Has<Options, 'left' | 'full'>>;
type MaybePromise<T> = T | Promise<T>;

/**
 * A lazy, immutable table. Methods that return a frame only describe work; those that return a promise do it.
 *
 * In JavaScript a number is a `number` where that is exact, else a `bigint` or an `ExactNumber`. Dates and times are
 * ISO 8601 strings, JSON is parsed, and bytes are a `Buffer`.
 *
 * @example
 * const loans = Frame.fromRows([{ id: 1, fine: 0.5 }]);
 * const rows = await loans.filter('fine > 0').select('id').toRows();
 */
export class Frame<R extends object = Row> implements AsyncIterable<R> {
  readonly #build: () => MaybePromise<Relation>;
  /** A relation's SQL runs only in the engine that built it. */
  readonly #relations = new WeakMap<Engine, Promise<Relation>>();

  /** @internal */
  constructor(build: () => MaybePromise<Relation>) {
    this.#build = build;
  }

  /** @internal */
  static of(relation: Relation): Frame {
    const frame = new Frame(() => relation);
    frame.#relations.set(currentEngine(), Promise.resolve(relation));
    return frame;
  }

  /** @internal */
  relation(): Promise<Relation> {
    const engine = currentEngine();
    const relation =
      this.#relations.get(engine) ?? this.#copiedFrom(engine.outer) ?? Promise.resolve().then(this.#build);
    this.#relations.set(engine, relation);
    return relation;
  }

  /** The rows as an enclosing engine has already built them, so that the frame's functions do not run again. */
  #copiedFrom(home: Engine | undefined): Promise<Relation> | undefined {
    const built = home && this.#relations.get(home.living);
    return built ? built.then((relation) => copyFrom(home.living, relation)) : home && this.#copiedFrom(home.outer);
  }

  /**
   * A frame of these rows. Their types are inferred from all the values.
   *
   * @example
   * const patrons = Frame.fromRows([{ id: 1, joined: '2024-03-01' }], { columns: { joined: 'date' }, key: ['id'] });
   */
  static fromRows<R extends object>(rows: RowSource<R>, { columns = {}, key = [] }: RowsOptions = {}): Frame<R> {
    const source = Array.isArray(rows) ? [...rows] : rows;
    const like = Object.entries(columns).map(([name, type]): Column => ({ name, type: declaredType(type) }));
    let isUsedUp = false;
    return new Frame<R>(() => {
      if (isUsedUp)
        throw new ConfigError("this frame's rows came from an iterable that another run has already read", {
          hint: 'Pass Frame.fromRows an array, or await frame.count() before the first run.',
        });
      isUsedUp = !Array.isArray(source);
      return writeEachRow(source, like);
    }).withKey(...(key as Name<R>[]));
  }

  /** The rows of each frame in turn, matched by column name. */
  static concat<R extends object>(frames: readonly Frame<R>[]): Frame<R> {
    return new Frame(async () => concat(await Promise.all(frames.map((frame) => frame.relation()))));
  }

  /** Keeps these columns, in this order. */
  select<K extends Name<R>>(...columns: (K | readonly K[])[]): Frame<Pick<R, K>> {
    const names = columns.flat() as string[];
    return this.#then((relation) =>
      operations.project(
        relation,
        names.map((name) => [name, name]),
      ),
    );
  }

  /** Keeps all columns but these. */
  drop<K extends Name<R>>(...columns: (K | readonly K[])[]): Frame<Omit<R, K>> {
    return this.#then((relation) => {
      const dropped = (columns.flat() as string[]).map((name) => columnNamed(relation, name));
      const kept = namesOf(relation.columns.filter((column) => !dropped.includes(column)));
      return operations.project(
        relation,
        kept.map((name) => [name, name]),
      );
    });
  }

  /** Renames columns, given as old name to new. A column keeps its type, its lineage and its membership of the key. */
  rename<const Names extends Partial<Record<Name<R>, string>>>(names: Names): Frame<Renamed<R, Names>> {
    return this.#then((relation) => operations.rename(relation, names as Record<string, string>));
  }

  /** Keeps the rows for which a SQL condition, such as `'total > $least'`, or a function is true. */
  filter(condition: string | ((row: R) => unknown), parameters?: operations.Parameters): Frame<R> {
    if (typeof condition === 'string')
      return this.#then((relation) => operations.filter(relation, condition, parameters));
    return this.mapRows((row) => {
      const verdict = condition(row);
      const kept = (holds: unknown): R | null => (holds ? row : null);
      return isThenable(verdict) ? Promise.resolve(verdict).then(kept) : kept(verdict);
    });
  }

  /**
   * Adds or replaces a column. A string is a SQL expression; any other scalar, or `{ value }`, is a constant.
   * `at` is its position, from 0.
   */
  withColumn<K extends string, V = unknown>(
    name: K,
    definition: Scalar | { value: Scalar },
    options: { at?: number; parameters?: operations.Parameters } = {},
  ): Frame<Omit<R, K> & Record<K, V>> {
    const value = typeof definition === 'object' && definition !== null ? definition.value : definition;
    const [expression, parameters] =
      typeof definition === 'string' ? [definition, options.parameters] : ['$value', { value }];
    return this.#then((relation) => operations.withColumn(relation, name, expression, { ...options, parameters }));
  }

  /** Names the columns that identify a row, for a load to merge by. */
  withKey(...columns: Name<R>[]): Frame<R> {
    return this.#then((relation) => {
      refuseChanges(relation, 'a change of key');
      return {
        ...relation,
        key: relation.columns.length > 0 ? columns.map((name) => columnNamed(relation, name).name) : [],
      };
    });
  }

  /**
   * Matches rows by equal values. They come in this frame's order, then the other's.
   *
   * @example
   * const loans = Frame.fromRows([{ id: 1, patron_id: 7 }]);
   * const named = loans.join(Frame.fromRows([{ id: 7, name: 'Ana' }]), { on: { patron_id: 'id' }, how: 'left' });
   */
  join<Other extends object, const Options extends JoinOptions = JoinOptions & { how?: 'inner' }>(
    other: Frame<Other>,
    options: Options,
  ): Frame<Joined<R, Other, Options>>;
  join<Other extends object>(other: Frame<Other>, options: JoinOptions): Frame<R & Other>;
  join(other: Frame<object>, options: JoinOptions): Frame<object> {
    return this.#then(async (relation) => join(relation, await other.relation(), options));
  }

  /** This frame's rows and then the others', matched by column name. */
  concat(...others: (Frame<R> | readonly Frame<R>[])[]): Frame<R> {
    return Frame.concat([this, ...others.flat()]);
  }

  /** Keeps the first of the rows that agree on these columns, or on all. */
  distinct(...columns: (Name<R> | readonly Name<R>[])[]): Frame<R> {
    return this.#then((relation) => operations.distinct(relation, columns.flat() as string[]));
  }

  /** A stable sort, with nulls last. */
  sort(...keys: (Name<R> | { column: Name<R>; descending?: boolean })[]): Frame<R> {
    return this.#then((relation) => operations.sort(relation, keys));
  }

  /** The first rows. */
  head(count = 10): Frame<R> {
    return this.#then((relation) => operations.head(relation, count));
  }

  /** The same rows, computed once and kept until the step ends. Use it for a frame that is read several times. */
  store(): Frame<R> {
    return this.#then(materialize);
  }

  /**
   * One SELECT, in which this frame is the table `this`. `bindings` names other frames, and values for `$name`.
   *
   * @example
   * const loans = Frame.fromFile('loans.csv');
   * const fines = loans.sql('select patron_id, sum(fine) as owed from this where fine > $least group by all', { least: 1 });
   */
  sql<Out extends object = Row>(
    text: string,
    bindings: Readonly<Record<string, Frame<object> | Scalar>> = {},
  ): Frame<Out> {
    return this.#then(async (relation) => {
      const tables = new Map([['this', relation]]);
      const parameters: Record<string, Scalar> = {};
      for (const [name, binding] of Object.entries(bindings)) {
        if (binding instanceof Frame) tables.set(folded(name), await binding.relation());
        else parameters[name] = binding;
      }
      return query(await parseQuery(text), (path) => tables.get(folded(path.join('.'))), parameters);
    });
  }

  /** Runs a function on each row. It may return one row, several, or null to drop it. */
  mapRows<Out extends object>(map: (row: R) => MaybePromise<Out | readonly Out[] | null>): Frame<Out> {
    return this.#rewritten((relation) => writeMappedRows(relation, map as (row: object) => MaybePromise<Out>));
  }

  /** Runs a function on each chunk of rows. A column that keeps its name keeps its type if its new values allow. */
  mapBatches<Out extends object>(map: (rows: R[]) => MaybePromise<readonly Out[]>): Frame<Out> {
    return this.#rewritten((relation) => {
      async function* batches(): AsyncGenerator<readonly Out[]> {
        for await (const rows of readAllRows(relation)) yield await map(rows as R[]);
      }
      return writeRows(batches(), relation.columns);
    });
  }

  /** The columns, key and extent, without reading rows unless a function must make them. */
  async schema(): Promise<Schema> {
    const { columns, key, extent } = await this.relation();
    return { columns: columns.map(({ name, type, origins }) => ({ name, type, origins })), key: [...key], extent };
  }

  /** How many rows it has. */
  async count(): Promise<number> {
    const { rows, sql } = await this.#withRows();
    return rows ?? countRows(sql);
  }

  /** Whether it has no rows, which is quicker to tell than their count. */
  async isEmpty(): Promise<boolean> {
    const { rows, sql } = await this.#withRows();
    return rows === undefined ? !(await hasRows(sql)) : rows === 0;
  }

  /** All the rows, in memory. For a large frame, loop over it with `for await` instead. */
  async toRows(): Promise<R[]> {
    const batches = [];
    for await (const rows of readRows(await this.#withRows())) batches.push(rows as R[]);
    return batches.flat();
  }

  /** Gives the rows to `for await`, holding only a chunk of them in memory. */
  async *[Symbol.asyncIterator](): AsyncGenerator<R> {
    const { signal } = currentScope();
    for await (const rows of readRows(await this.#withRows())) {
      for (const row of rows) {
        signal.throwIfAborted();
        yield row as R;
      }
    }
  }

  /** A frame of the rows that `write` stores, which it makes from this one's in JavaScript. */
  #rewritten<Out extends object>(write: (relation: Relation) => Promise<Relation>): Frame<Out> {
    return this.#then(async (relation) => {
      refuseChanges(relation, 'a function over rows');
      currentScope().onRowsWanted?.();
      const mapped = await write(relation);
      const keepsKey = relation.key.every((name) => namesOf(mapped.columns).includes(name));
      return { ...mapped, key: keepsKey ? relation.key : [], extent: relation.extent };
    });
  }

  #withRows(): Promise<Relation> {
    currentScope().onRowsWanted?.();
    return this.relation();
  }

  #then<Out extends object>(operation: (relation: Relation) => MaybePromise<Relation>): Frame<Out> {
    return new Frame(async () => operation(await this.relation()));
  }
}
