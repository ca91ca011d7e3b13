import { AsyncLocalStorage } from 'node:async_hooks';
import { type EngineSettings, withOwnEngine } from '../engine/duckdb/instance.js';
import { scratchPath } from '../engine/duckdb/scratch.js';
import type { Row } from '../engine/frame/rows.js';
import { declarationOf } from '../models/model.js';
import type { Plugin } from '../project/option-types.js';
import { executePipeline } from '../run/execute/run-pipeline.js';
import { mayReject } from '../run/follow/duties.js';
import type { FollowEvent } from '../run/follow/events.js';
import { type FollowRequest, followPipeline } from '../run/follow/follow.js';
import { backoffAfter } from '../run/follow/follower.js';
import { type Claim, tryToLead, waitToStart } from '../run/follow/leadership.js';
import { failureOf } from '../run/follow/monitor.js';
import { storesTable } from '../run/graph/action.js';
import type { Interval } from '../run/graph/intervals.js';
import type { Pipeline } from '../run/graph/pipeline.js';
import type { RunRecord } from '../run/state/run-record.js';
import { RunStore } from '../run/state/run-store.js';
import type { Rows } from '../steps/code/define.js';
import { asSeparateCall } from '../support/call-state.js';
import { ConfigError, InterruptedError } from '../support/errors.js';
import { adjustScope, currentScope, pause, warn, withScope } from '../support/scope.js';
import { Activity } from '../warehouse/activity.js';
import { parseTableName } from '../warehouse/interface.js';
import { openWarehouse } from '../warehouse/open.js';
import { openQueries, type QueryValue } from '../warehouse/read-only-queries.js';
import { PROJECT_OPTIONS, pipelineOf } from './call.js';
import { checkOptions } from './check-options.js';
import { type Changes, LiveWatch, Watches } from './live-watch.js';
import { RUN_OPTIONS, RunFailedError, type RunOptions, type WithPlugins } from './pipeline.js';

/** A pipeline that is kept current inside a service. */

/** How `startPipeline` runs: as `runPipeline` does, but without what applies to just one run. */
export interface StartOptions extends Omit<RunOptions, 'follow' | 'retry' | 'takeOver' | 'storage'> {
  /** Called as steps are refreshed, begin to fail and recover, while this replica leads. */
  onFollowEvent?(event: FollowEvent): void;
}

/** The rows of a table that `rowsmith types` has declared, or else any. */
type RowOf<Table extends string> = Table extends keyof Rows ? Rows[Table] : Row;

/** What `startPipeline` gives. */
export interface LivePipeline {
  /** Whether this replica is the one that refreshes. */
  readonly isLeader: boolean;
  /**
   * The rows of one SELECT in the warehouse's own SQL. Each `$name` is bound to one of `vars`, or of the project's.
   *
   * @example
   * const live = await startPipeline('rowsmith.yaml');
   * const rows = await live.query('select * from dash.revenue where country = $c', { c: 'NZ' });
   */
  query<R extends object = Row>(sql: string, vars?: Readonly<Record<string, QueryValue>>): Promise<R[]>;
  /** All of a table's rows, and then its changes, until the loop is left, `signal` aborts or the pipeline stops. */
  watch<Table extends string, const Key extends keyof RowOf<Table> & string>(
    table: Table,
    options: { key: Key | readonly Key[]; signal?: AbortSignal },
  ): AsyncGenerator<Changes<RowOf<Table>, Key>, void>;
  /** Ends every watch, stops refreshing, and closes all connections. Another replica then takes over. */
  stop(): Promise<void>;
}

const TAKE_OVER_POLL = 1000;

/**
 * Starts following a definition, or the project at a path, and resolves once its tables have caught up. It prints
 * nothing, handles no signals, and needs no writable folder but the system's temporary one.
 *
 * @example
 * const live = await startPipeline('rowsmith.yaml');
 * for await (const { upserts, deletes } of live.watch('dash.search', { key: ['id'] })) console.log(upserts, deletes);
 * await live.stop();
 */
export function startPipeline<const Given extends readonly (Plugin | string)[] = []>(
  project: WithPlugins<Given> | string,
  options: StartOptions = {},
): Promise<LivePipeline> {
  const { memoryLimit, threads, signal, onWarning, ...others } = options;
  const stopping = new AbortController();
  const abort = (): void => stopping.abort(new InterruptedError());
  return new Promise((resolve, reject) => {
    checkOptions(options, [...PROJECT_OPTIONS, ...RUN_OPTIONS, 'onFollowEvent']);
    if (signal?.aborted) abort();
    signal?.addEventListener('abort', abort, { once: true });
    const stop = (): Promise<void> => {
      abort();
      return ended;
    };
    const work = (): Promise<void> => serve(project, others, stop, resolve);
    const ended = asSeparateCall(() =>
      withOwnEngine({ memoryLimit, threads }, () =>
        withScope({ signal: stopping.signal, ...(onWarning && { warn: onWarning }) }, work),
      ),
    )
      .then(() => reject(new InterruptedError()), reject)
      .finally(() => signal?.removeEventListener('abort', abort));
  });
}

async function serve(
  project: string | object,
  options: Omit<StartOptions, keyof EngineSettings | 'signal' | 'onWarning'>,
  stop: () => Promise<void>,
  onReady: (live: LivePipeline) => void,
): Promise<void> {
  const { directory, vars, warehouse, env, onEvent, onFollowEvent, ...settings } = options;
  const compile = (interval?: Interval): Promise<Pipeline> =>
    pipelineOf(project, { directory, vars, warehouse, env }, interval);
  const pipeline = await compile();
  const { signal } = currentScope();
  const activity = new Activity(pipeline.warehouse);
  const queries = await openQueries(pipeline.warehouse, pipeline.timeZone);
  const inside = AsyncLocalStorage.snapshot();
  const work = new Set<Promise<unknown>>();
  const tracked = <T>(begin: () => Promise<T>): Promise<T> => {
    const promise = inside(begin);
    const forget = (): boolean => work.delete(promise);
    work.add(promise);
    promise.then(forget, forget);
    return promise;
  };
  const shared = new Watches(openWarehouse(pipeline.warehouse), activity);
  const watches = new Set<LiveWatch>();
  const externals = [...pipeline.steps.values()].flatMap(({ action }) =>
    action.role === 'external' ? action.declares : [],
  );
  const stopped = (): ConfigError => new ConfigError('the pipeline has been stopped');

  async function* watching(written: string, key: string[], ended: AbortSignal): AsyncGenerator<Changes, void> {
    if (signal.aborted) throw stopped();
    if (key.length === 0)
      throw new ConfigError('watch needs the columns that identify a row', { hint: "Give them as { key: ['id'] }." });
    const table = parseTableName(written);
    const watch = new LiveWatch(shared, { table, key, mayTrack: declarationOf({ externals }, table)?.isTracked });
    watches.add(watch);
    try {
      while (!ended.aborted) {
        const changes = await tracked(() => adjustScope({ signal: ended }, () => watch.next()));
        if (changes) yield changes;
      }
    } finally {
      if (watches.delete(watch))
        await tracked(() => watch.end().then(() => shared.tidy(watches.size > 0 ? undefined : 0)));
    }
  }

  const live = {
    isLeader: false,
    stop,
    query: <R>(sql: string, given = {}) =>
      signal.aborted
        ? Promise.reject(stopped())
        : (tracked(() => queries.rows(sql, { ...pipeline.vars, ...given })) as Promise<R[]>),
    watch(table: string, { key = [], signal: own }: { key?: string | readonly string[]; signal?: AbortSignal } = {}) {
      const left = new AbortController();
      const batches = watching(table, [key].flat(), AbortSignal.any([signal, left.signal, own ?? signal]));
      // A generator would hear that its consumer has left only after the next change.
      const leave = batches.return.bind(batches);
      batches.return = (value) => {
        left.abort();
        return leave(value);
      };
      return batches;
    },
  };

  // Rejects may be the only copy of their records, so they must outlast the process.
  const store = new RunStore([...pipeline.steps.values()].some(mayReject) ? pipeline.directory : scratchPath());
  const request: FollowRequest = {
    ...{ settings, store, activity, onEvent, onFollowEvent },
    load: compile,
    run: executePipeline,
  };
  const polling = activity.run();
  try {
    await takeTurns(pipeline, request, (isLeader, isReady) => {
      live.isLeader = isLeader;
      if (isReady) onReady(live as LivePipeline);
    });
  } finally {
    void stop();
    const left = [...watches];
    watches.clear();
    await Promise.allSettled([polling, ...work]);
    await Promise.all(left.map((watch) => watch.end()));
    await shared.end();
    await queries.close();
  }
}

/** Leads whenever no other replica does, until the scope is cancelled. It throws only before it has first been ready. */
async function takeTurns(
  pipeline: Pipeline,
  request: FollowRequest,
  onChange: (isLeader: boolean, isReady: boolean) => void,
): Promise<void> {
  const { signal } = currentScope();
  let isReady = false;
  for (let faults = 0; !signal.aborted; ) {
    let [starting, lead]: (Claim | undefined)[] = [];
    const onCaughtUp = async (first?: RunRecord): Promise<void> => {
      if (first && !isReady && !hasItsTables(pipeline, first)) throw new RunFailedError(first);
      await starting?.release();
      [starting, isReady] = [undefined, true];
      onChange(lead !== undefined, true);
    };
    try {
      starting = isReady ? undefined : await waitToStart(pipeline);
      lead = await tryToLead(pipeline);
      if (lead) {
        const settings = { ...request.settings, fullRefresh: request.settings.fullRefresh && !isReady };
        const last = await withScope({ signal: AbortSignal.any([signal, lead.lost]) }, () =>
          followPipeline(pipeline, { ...request, settings, onCaughtUp }),
        );
        if (!signal.aborted) throw lead.lost.aborted ? lead.lost.reason : new RunFailedError(last);
      } else await onCaughtUp();
      faults = 0;
    } catch (thrown) {
      if (signal.aborted) return;
      if (!isReady) throw thrown;
      const error = failureOf(thrown);
      if (faults++ === 0 || lead)
        warn(`${pipeline.name} is not being refreshed here, and will try again: ${error.message}`);
      if (lead) request.onFollowEvent?.({ type: 'failing', at: new Date().toISOString(), error });
    } finally {
      onChange(false, false);
      await starting?.release();
      await lead?.release();
    }
    await pause(Math.max(TAKE_OVER_POLL, backoffAfter(faults))).catch(() => {});
  }
}

/** A receiver that is down must not keep a service from starting. The follower goes on trying it. */
function hasItsTables(pipeline: Pipeline, { steps }: RunRecord): boolean {
  return Object.entries(steps).every(
    ([name, { status, skipped }]) => status === 'done' || skipped || !storesTable(pipeline.steps.get(name)?.action),
  );
}
