import { currentScope, pause, unlessCancelled } from '../support/scope.js';
import { isUrl } from './open.js';

/** Notices writes to a warehouse, at next to no cost while there are none. */

/** Writes that leave no change record, such as TRUNCATE, are looked for this often while there are any writes. */
const UNRECORDED_MILLISECONDS = 3000;
/** After this long without a write, the warehouse is asked half as often. */
const LULL_MILLISECONDS = 2000;
const [MIN_POLL, MAX_POLL] = [20, 1000];

/** One listener's view of the writes. */
export interface Listener {
  /** Whether any of these tracked tables, or with none named any at all, may have changed since it was last asked that. */
  isTouched(ids?: readonly string[]): boolean;
  /** Whether a change to this table has been recorded since it was last asked that. */
  isRecorded(id: string): boolean;
  /** Whether anything at all may have been written since it was last asked that. */
  hasMoved(): boolean;
  /** Resolves after the next look at the warehouse, and at once if the scope is cancelled. */
  next(): Promise<void>;
  close(): void;
}

export class Activity {
  readonly #location: string;
  readonly #lags = new Map<Listener, number>();
  /** These count the looks that found a write. */
  #moves = 0;
  #touches = 0;
  #anything = 0;
  readonly #touched = new Map<string, number>();
  readonly #waiting = new Set<() => void>();
  #wake: (() => void) | undefined;
  #isPoked = false;

  constructor(location: string) {
    this.#location = location;
  }

  /** `lag` is the milliseconds within which the listener wants to have acted on a write. At first, all has changed. */
  listen(lag: number): Listener {
    const asked = new Map<string, number | undefined>();
    const isNews = (question: string, answer: number | undefined): boolean => {
      const earlier = asked.get(question);
      asked.set(question, answer);
      return answer !== earlier;
    };
    const listener: Listener = {
      isTouched: (ids) =>
        isNews(
          `touched ${ids}`,
          ids ? Math.max(this.#anything, ...ids.map((id) => this.#touched.get(id) ?? 0)) : this.#touches,
        ),
      isRecorded: (id) => isNews(`recorded ${id}`, this.#touched.get(id)),
      hasMoved: () => isNews('moved', this.#moves),
      next: () => this.#next(),
      close: () => void this.#lags.delete(listener),
    };
    this.#lags.set(listener, lag);
    this.poke();
    return listener;
  }

  /** Says that this process has just written, so the next look need not wait. */
  poke(): void {
    this.#isPoked = true;
    this.#wake?.();
  }

  /** Runs until the scope is cancelled. */
  async run(): Promise<void> {
    const { signal } = currentScope();
    const probe = isUrl(this.#location)
      ? (await import('./adapters/postgres/probe.js')).postgresProbe(this.#location)
      : (await import('./adapters/duckdb/probe.js')).duckDbProbe(this.#location);
    const end = (): void => this.#wake?.();
    signal.addEventListener('abort', end);
    let [movedAt, searchedAt, isUnsearched] = [0, Date.now(), false];
    while (!signal.aborted) {
      this.#isPoked = false;
      // The listeners meet the same fault, and report it.
      const written = await (this.#lags.size === 0 ? undefined : probe.written())?.catch(() =>
        pause(MAX_POLL).then(
          () => 'anything' as const,
          () => undefined,
        ),
      );
      const now = Date.now();
      if (written) [movedAt, isUnsearched, this.#moves] = [now, probe.missesWrites, this.#moves + 1];
      if (written === 'anything' || (isUnsearched && now - searchedAt > UNRECORDED_MILLISECONDS))
        [searchedAt, isUnsearched, this.#anything] = [now, false, ++this.#touches];
      for (const id of typeof written === 'object' ? written : []) this.#touched.set(id, ++this.#touches);
      this.#tell();
      const share = Math.min(...this.#lags.values()) / (now - movedAt > LULL_MILLISECONDS ? 2 : 4);
      if (!signal.aborted && !this.#isPoked) await this.#sleep(Math.min(MAX_POLL, Math.max(MIN_POLL, share)));
    }
    signal.removeEventListener('abort', end);
    await probe.close();
  }

  #sleep(milliseconds: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, milliseconds);
      this.#wake = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }

  #next(): Promise<void> {
    return unlessCancelled(new Promise<void>((resolve) => this.#waiting.add(resolve))).catch(() => {});
  }

  #tell(): void {
    for (const resolve of this.#waiting) resolve();
    this.#waiting.clear();
  }
}
