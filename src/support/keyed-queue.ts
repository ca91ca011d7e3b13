import { unlessCancelled } from './scope.js';

/** Runs work that shares a key one at a time, in the order of asking. Work with other keys runs beside it. */
export class KeyedQueue {
  readonly #last = new Map<string, Promise<unknown>>();

  /** Waits until every key is free, then holds them while `work` runs. Cancelling the scope gives up the wait. */
  run<T>(keys: readonly string[], work: () => Promise<T>): Promise<T> {
    const earlier = Promise.all(keys.map((key) => this.#last.get(key)));
    const result = unlessCancelled(earlier).then(work);
    // Later work must still wait for the earlier work if this wait is cancelled.
    const finished = Promise.allSettled([earlier, result]).then(() => {
      for (const key of keys) if (this.#last.get(key) === finished) this.#last.delete(key);
    });
    for (const key of keys) this.#last.set(key, finished);
    return result;
  }
}
