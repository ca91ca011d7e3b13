import { EventEmitter } from 'node:events';
import { relative, sep } from 'node:path';
import { watch } from 'chokidar';
import { askFollowers, FOLLOWERS, type FollowerStatus, readFollowers } from '../run/follow/status.js';
import type { RunRecord } from '../run/state/run-record.js';
import type { RunStore } from '../run/state/run-store.js';
import { explain } from '../support/errors.js';
import { currentScope } from '../support/scope.js';
import { type RunSummary, summaryOf } from './run-view.js';

/** What the page is told whenever it changes. Everything else it asks for once, and again when this says so. */
export interface Pulse {
  /** Rises whenever a file of the project changes. */
  edition: number;
  /** The same for the files that define it, and not those of its data. */
  codeEdition: number;
  runs: RunSummary[];
  followers: FollowerStatus[];
  /** The run that this server can stop, or `follower`. */
  going?: string;
  /** Why the process of a run ended without recording it. */
  fault?: { id: string; message: string };
}

type Own = Omit<Pulse, 'runs' | 'followers'>;

const MAX_RUNS = 30;
/** Changes come in bursts. */
const GATHER_MILLISECONDS = 80;
/** A process that is killed changes no file. */
const LIVENESS_MILLISECONDS = 1000;
/** What changes without changing the project. */
const UNWATCHED = /(^|[\\/])(\.rowsmith|\.git|\.tmp|node_modules)([\\/]|$)|\.duckdb(\.|$)|(^|[\\/])\.rowsmith-/;

const CODE = /\.(ya?ml|sql|[cm]?[jt]s|env)$/i;

export const recentRuns = (store: RunStore): RunRecord[] =>
  store
    .ids()
    .slice(0, MAX_RUNS)
    .flatMap((id) => store.folder(id).read() ?? []);

/** Notices edits, runs and followers, whichever process they are of. Nothing is read while no page listens. */
export class PulseSource {
  readonly #store: RunStore;
  readonly #listeners = new EventEmitter<{ pulse: [Pulse] }>().setMaxListeners(0);
  readonly #warn = currentScope().warn;
  readonly #watcher;
  #own: Own = { edition: 0, codeEdition: 0 };
  #told = '';
  #gathering: NodeJS.Timeout | undefined;
  #liveness: NodeJS.Timeout | undefined;

  constructor(store: RunStore) {
    this.#store = store;
    askFollowers(store);
    const oldest = store.ids()[MAX_RUNS - 1] ?? '';
    const partsOf = (path: string): string[] => relative(store.directory, path).split(sep);
    const isWatched = (path: string): boolean => {
      const [top, kind = 'runs', id = oldest, file = 'run.json'] = partsOf(path);
      if (top !== '.rowsmith') return !UNWATCHED.test(relative(store.directory, path));
      return kind === FOLLOWERS ? !id.endsWith('.tmp') : kind === 'runs' && id >= oldest && file === 'run.json';
    };
    this.#watcher = watch(store.directory, { ignoreInitial: true, ignored: (path) => !isWatched(path) })
      .on('all', (_, path) => this.update(partsOf(path)[0] === '.rowsmith' ? {} : this.#edited(path)))
      .on('ready', () => this.update({}))
      .on('error', (error) => this.#warn(`changes may go unnoticed: ${explain(error)}`));
  }

  read(): Pulse {
    return { ...this.#own, runs: recentRuns(this.#store).map(summaryOf), followers: readFollowers(this.#store) };
  }

  /** Calls `listener` now and with each change, until the signal is aborted. */
  listen(listener: (pulse: Pulse) => void, signal: AbortSignal): void {
    if (signal.aborted) return;
    listener(this.read());
    this.#listeners.on('pulse', listener);
    signal.addEventListener('abort', () => this.#listeners.off('pulse', listener));
    this.#told = '';
    this.update({});
  }

  update(change: Partial<Own>): void {
    this.#own = { ...this.#own, ...change };
    this.#gathering ??= setTimeout(() => this.#tell(), GATHER_MILLISECONDS).unref();
  }

  close(): Promise<void> {
    this.#listeners.removeAllListeners();
    return this.#watcher.close();
  }

  #edited(path: string): Partial<Own> {
    const { edition, codeEdition } = this.#own;
    return { edition: edition + 1, codeEdition: codeEdition + Number(CODE.test(path)) };
  }

  #tell(): void {
    this.#gathering = undefined;
    clearTimeout(this.#liveness);
    if (this.#listeners.listenerCount('pulse') === 0) return;
    try {
      const pulse = this.read();
      const text = JSON.stringify(pulse);
      if (text !== this.#told) this.#listeners.emit('pulse', pulse);
      this.#told = text;
      if (pulse.followers.length > 0 || pulse.runs.some(({ status }) => status === 'running'))
        this.#liveness = setTimeout(() => this.update({}), LIVENESS_MILLISECONDS).unref();
    } catch (error) {
      this.#warn(`the runs could not be read: ${explain(error)}`);
    }
  }
}
