import { setImmediate } from 'node:timers/promises';
import { currentScope } from './scope.js';

const BUSY_MS = 50;

/** The items of a list, with pauses in which signals and timers are heard, for a loop that would never wait. */
export async function* withPauses<T>(items: Iterable<T>): AsyncGenerator<T> {
  const { signal } = currentScope();
  let pausedAt = performance.now();
  for (const item of items) {
    if (performance.now() - pausedAt > BUSY_MS) {
      await setImmediate();
      pausedAt = performance.now();
    }
    signal.throwIfAborted();
    yield item;
  }
}
