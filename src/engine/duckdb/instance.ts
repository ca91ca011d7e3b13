import { AsyncLocalStorage } from 'node:async_hooks';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import type { DuckDBInstance, DuckDBInstanceCache } from '@duckdb/node-api';
import { literal } from '../../sql/quote.js';
import { bytesIn, containerShare } from './memory.js';
import { scratchFolder, uniqueName } from './scratch.js';

export interface EngineSettings {
  /** Such as `2GB`. Work that needs more spills to the temporary folder. */
  memoryLimit?: string;
  threads?: number;
}

/** Opening an instance costs more than a small run, so a few clean ones are kept for later calls with the same limits. */
const MAX_IDLE = 2;
const idle: { instance: DuckDBInstance; limits: string }[] = [];

/** The scratch database: a DuckDB instance and its limits. The process has one, and so has each `runPipeline` call. */
export class Engine {
  readonly outer: Engine | undefined;
  #settings: EngineSettings = {};
  #instance: Promise<DuckDBInstance> | undefined;
  #isReusable = true;
  #hasEnded = false;
  /** How many connections are open. */
  connections = 0;

  constructor(outer?: Engine) {
    this.outer = outer;
  }

  get settings(): EngineSettings {
    return this.#settings;
  }

  /** Code that outlives its call, such as a timer, goes on in the enclosing engine. */
  get living(): Engine {
    return this.#hasEnded && this.outer ? this.outer.living : this;
  }

  /** `warmUp` is SQL that runs first, if this call opens the instance. */
  instance(warmUp?: string): Promise<DuckDBInstance> {
    this.#instance ??= takeInstance(this.#settings, warmUp);
    return this.#instance;
  }

  async configure({ memoryLimit, threads }: EngineSettings): Promise<void> {
    if (memoryLimit !== undefined) bytesIn(memoryLimit);
    this.#settings = { memoryLimit, threads };
    if (!(memoryLimit || threads) || !this.#instance) return;
    this.preventReuse();
    await runOn(await this.#instance, limitStatements(this.#settings));
  }

  /** Says that the instance holds something that no scope drops, so a later call must not get it. */
  preventReuse(): void {
    this.#isReusable = false;
  }

  /** After a fatal error, DuckDB refuses every statement on the instance. */
  async checkHealth(): Promise<void> {
    await this.#instance?.then((instance) => runOn(instance, 'select 1')).catch(() => this.preventReuse());
  }

  async end(): Promise<void> {
    this.#hasEnded = true;
    const instance = await this.#instance?.catch(() => undefined);
    this.#instance = undefined;
    if (!instance) return;
    if (this.#isReusable && this.connections === 0) idle.push({ instance, limits: limitStatements(this.#settings) });
    else instance.closeSync();
    if (idle.length > MAX_IDLE) idle.shift()?.instance.closeSync();
  }
}

const storage = new AsyncLocalStorage<Engine>();
const processEngine = new Engine();

export function currentEngine(): Engine {
  return storage.getStore()?.living ?? processEngine;
}

export function inEngine<T>(engine: Engine, work: () => T): T {
  return storage.run(engine, work);
}

/** Runs `work` in an engine of its own. Limits that `settings` leaves unset are those of the current engine. */
export async function withOwnEngine<T>({ memoryLimit, threads }: EngineSettings, work: () => Promise<T>): Promise<T> {
  const { settings } = currentEngine();
  const own = new Engine(currentEngine());
  await own.configure({ memoryLimit: memoryLimit || settings.memoryLimit, threads: threads || settings.threads });
  try {
    return await inEngine(own, work);
  } catch (error) {
    await own.checkHealth();
    throw error;
  } finally {
    await own.end();
  }
}

/** A value that each engine has for itself. */
export function perEngine<T>(create: () => T): () => T {
  const values = new WeakMap<Engine, T>();
  return () => {
    const engine = currentEngine();
    if (!values.has(engine)) values.set(engine, create());
    return values.get(engine) as T;
  };
}

export const configureEngine = (settings: EngineSettings): Promise<void> => currentEngine().configure(settings);

/** How many cores work may use. */
export const threadCount = (): number => currentEngine().settings.threads ?? availableParallelism();

/**
 * Opens the instance in the background, for a caller that has other work to do first. The first look at the catalog
 * takes as long again, so that can be done there too.
 */
export function startEngine({ readsCatalog = false } = {}): void {
  // The first query reports a failure.
  currentEngine()
    .instance(readsCatalog ? 'select count(*) from duckdb_tables()' : undefined)
    .catch(() => {});
}

async function takeInstance(settings: EngineSettings, warmUp?: string): Promise<DuckDBInstance> {
  const index = idle.findLastIndex(({ limits }) => limits === limitStatements(settings));
  const [kept] = index < 0 ? [] : idle.splice(index, 1);
  return kept?.instance ?? openInstance(settings, { warmUp });
}

function limitStatements({ memoryLimit = containerShare(), threads }: EngineSettings): string {
  const memory = memoryLimit ? `set memory_limit = ${literal(memoryLimit)};` : '';
  return memory + (threads ? `set threads = ${literal(threads)};` : '');
}

/** The package's index loads as much again, none of it needed here. */
export const loadDuckDb = async (): Promise<typeof DuckDBInstanceCache> =>
  (await import('@duckdb/node-api/lib/DuckDBInstanceCache.js')).DuckDBInstanceCache;

/**
 * A file lock keeps out only other processes. Instances that come from one cache also refuse to attach a file that
 * another of them has open, so every engine's instance does. One that `isApart` may only read files.
 */
export async function openInstance(
  settings: EngineSettings,
  { isApart = false, warmUp = '' } = {},
): Promise<DuckDBInstance> {
  const Cache = await loadDuckDb();
  const cache: DuckDBInstanceCache = isApart ? new Cache() : Cache.singleton;
  const instance = await cache.getOrCreateInstance(':memory:', {
    autoinstall_known_extensions: 'false',
    autoload_known_extensions: 'false',
    // DuckDB 2.0.0 can deadlock with its background writers when a COPY fails or is interrupted.
    async_threads: '0',
    // With the first, DuckDB 2.0.0 takes any sum over a left join to no rows for 0, and drops the groups that compare it.
    // The second swaps the type of a file's column for that of a later cast, so that the number 7 becomes the text 007.
    disabled_optimizers: 'statistics_propagation,type_pushdown',
    temp_directory: join(scratchFolder(), uniqueName('spill')),
  });
  await runOn(instance, `set global TimeZone = 'UTC'; ${limitStatements(settings)} ${warmUp}`);
  return instance;
}

async function runOn(instance: DuckDBInstance, sql: string): Promise<void> {
  const connection = await instance.connect();
  await connection.run(sql).finally(() => connection.closeSync());
}
