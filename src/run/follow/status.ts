import { randomUUID } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { hostname } from 'node:os';
import { dirname, join } from 'node:path';
import { writeRecordAtomically } from '../../support/atomic-file.js';
import { isRunning } from '../../support/orphaned-files.js';
import { withoutSecrets } from '../../support/secrets.js';
import { type Pipeline, parentsOf, stepNamed } from '../graph/pipeline.js';
import type { Failure, RunEvent, RunRecord } from '../state/run-record.js';
import type { RunStore } from '../state/run-store.js';
import { type Duties, lagOf } from './duties.js';
import type { FollowEvent, Refreshed } from './events.js';

/** How a follower is doing, in a file that `rowsmith serve` watches. The file lasts only as long as the follower. */

/** Times are milliseconds since 1970. */
export interface FollowedStep {
  /** The seconds within which it should follow what it reads. Unset for a live source and all that it feeds. */
  lag?: number;
  /** Newest first. */
  recent: Refreshed[];
  /** Of the refreshes in place: how many, what they took, and what as many rebuilds would have. */
  inPlace: { count: number; seconds: number; rebuildSeconds: number };
  /** The rows that it gave or changed, by the time at which a few seconds of them began. */
  flow: { at: number; rows: number }[];
  /** Set while it, or a step that it waits for, is at work or failing. */
  behindSince?: number;
  /** Its own failure, or that of a step that it waits for. */
  failure?: Failure & { step?: string };
}

export interface FollowerStatus {
  pipeline: string;
  warehouse: string;
  process: RunRecord['process'];
  /** Unset until it has caught up. */
  followingSince?: number;
  writtenAt: number;
  steps: Record<string, FollowedStep>;
}

export const FOLLOWERS = 'followers';

const WRITE_DELAY_MILLISECONDS = 300;
const MAX_RECENT = 12;
const FLOW = { bucket: 2000, span: 60_000 };
/** Whether a process on another machine is alive shows only in its writing. */
const HEARTBEAT_MILLISECONDS = 20_000;

export class StatusFile {
  readonly #pipeline: Pipeline;
  readonly #path: string;
  /** It is written only once a page has made its folder. */
  readonly #isOnRequest: boolean;
  readonly #status: FollowerStatus;
  readonly #busySince = new Map<string, number>();
  /** By step; the follower's own is under undefined. */
  readonly #failures = new Map<string | undefined, { since: number; error: Failure }>();
  readonly #rowsSoFar = new Map<string, number>();
  readonly #live: readonly string[];
  readonly #heartbeat = setInterval(() => this.#writeSoon(), HEARTBEAT_MILLISECONDS).unref();
  #pending: NodeJS.Timeout | undefined;

  constructor(pipeline: Pipeline, { live, inWarehouse, readers }: Duties, store: RunStore, isOnRequest: boolean) {
    const followed = (lag?: number): FollowedStep => ({
      lag: lag && lag / 1000,
      recent: [],
      inPlace: { count: 0, seconds: 0, rebuildSeconds: 0 },
      flow: [],
    });
    this.#pipeline = pipeline;
    this.#live = live;
    this.#path = join(store.root, FOLLOWERS, `${randomUUID()}.json`);
    this.#isOnRequest = isOnRequest;
    this.#status = {
      pipeline: pipeline.name,
      warehouse: withoutSecrets(pipeline.warehouse),
      process: { host: hostname(), pid: process.pid },
      writtenAt: 0,
      steps: Object.fromEntries([
        ...readers.flatMap(({ steps, lag }) => steps.map((name) => [name, followed(lag)])),
        ...inWarehouse.map((step) => [step.name, followed(lagOf(step))]),
        ...live.map((name) => [name, followed()]),
      ]),
    };
    if (!isOnRequest) removeEndedFollowers(store);
    this.#writeSoon();
  }

  noteRunEvent(event: RunEvent): void {
    if (!('task' in event) || event.type === 'retrying' || this.#live.includes(event.task)) return;
    if (event.type === 'started') this.#busySince.set(event.task, Date.now());
    else this.#busySince.delete(event.task);
    this.#writeSoon();
  }

  note(event: FollowEvent): void {
    const at = Date.parse(event.at);
    if (event.type === 'following') this.#status.followingSince = at;
    if (event.type === 'failing') this.#failures.set(event.step, { since: at, error: event.error });
    if (event.type === 'recovered') this.#failures.delete(event.step);
    if (event.type === 'refreshed' && this.#status.followingSince) this.#count(event, at);
    this.#writeSoon();
  }

  remove(): void {
    clearInterval(this.#heartbeat);
    clearTimeout(this.#pending);
    rmSync(this.#path, { force: true });
  }

  #count(event: Refreshed, at: number): void {
    if (!Object.hasOwn(this.#status.steps, event.step)) return;
    const step = this.#status.steps[event.step] as FollowedStep;
    const { refresh, rows = 0, added = 0, removed = 0, seconds, rebuildSeconds } = event;
    // A live source tells its rows so far, and starts from none when it is tried again.
    const before = this.#rowsSoFar.get(event.step) ?? 0;
    if (this.#live.includes(event.step)) this.#rowsSoFar.set(event.step, rows);
    const own = before <= rows ? rows - before : rows;
    const moved = refresh ? added + removed : own;
    step.recent = [{ ...event, rows: event.rows && own }, ...step.recent].slice(0, MAX_RECENT);
    step.flow = step.flow.filter((part) => at - part.at < FLOW.span);
    const last = step.flow.at(-1);
    if (last && at - last.at < FLOW.bucket) last.rows += moved;
    else step.flow.push({ at, rows: moved });
    if (seconds === undefined || rebuildSeconds === undefined) return;
    step.inPlace.count++;
    step.inPlace.seconds += seconds;
    step.inPlace.rebuildSeconds += rebuildSeconds;
  }

  /** A step is no fresher than those that it waits for. */
  #passDelaysOn(): void {
    const delays = new Map<string, Pick<FollowedStep, 'behindSince' | 'failure'>>();
    for (const name of this.#pipeline.steps.keys()) {
      const above = parentsOf(stepNamed(this.#pipeline, name)).flatMap((parent) => delays.get(parent) ?? []);
      const [own, general] = [this.#failures.get(name), this.#failures.get(undefined)];
      const times = [own?.since, general?.since, this.#busySince.get(name), ...above.map((one) => one.behindSince)];
      const known = times.filter((time) => time !== undefined);
      const delay = {
        behindSince: known.length > 0 ? Math.min(...known) : undefined,
        failure: own ? { ...own.error, step: name } : (general?.error ?? above.find((one) => one.failure)?.failure),
      };
      delays.set(name, delay);
      if (Object.hasOwn(this.#status.steps, name)) Object.assign(this.#status.steps[name] as FollowedStep, delay);
    }
  }

  #writeSoon(): void {
    this.#pending ??= setTimeout(() => {
      this.#pending = undefined;
      if (this.#isOnRequest && !existsSync(dirname(this.#path))) return;
      this.#passDelaysOn();
      try {
        writeRecordAtomically(this.#path, JSON.stringify({ ...this.#status, writtenAt: Date.now() }));
      } catch {
        // A full disk must not stop the follower for the sake of a page.
      }
    }, WRITE_DELAY_MILLISECONDS).unref();
  }
}

function statusFiles({ root }: RunStore): { path: string; status?: FollowerStatus }[] {
  const folder = join(root, FOLLOWERS);
  const names = existsSync(folder) ? readdirSync(folder).filter((name) => name.endsWith('.json')) : [];
  return names.map((name) => {
    const path = join(folder, name);
    try {
      const status = JSON.parse(readFileSync(path, 'utf8')) as FollowerStatus;
      const { host, pid } = status.process;
      const isAlive = host === hostname() ? isRunning(pid) : Date.now() - status.writtenAt < 3 * HEARTBEAT_MILLISECONDS;
      return { path, status: isAlive ? status : undefined };
    } catch {
      // Its follower has just ended, or a power cut left it empty.
      return { path };
    }
  });
}

/** Asks the followers inside services, which otherwise leave the project's folder alone, to tell how they are doing. */
export function askFollowers(store: RunStore): void {
  try {
    store.makeFolder(join(store.root, FOLLOWERS));
  } catch {
    // A project that cannot be written to can still be shown.
  }
}

export const readFollowers = (store: RunStore): FollowerStatus[] =>
  statusFiles(store).flatMap(({ status }) => status ?? []);

/** What a killed follower left may quote rows, in its failures. */
export function removeEndedFollowers(store: RunStore): void {
  for (const { path, status } of statusFiles(store)) if (!status) rmSync(path, { force: true });
}
