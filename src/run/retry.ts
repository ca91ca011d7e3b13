import { asRowsmithError, type RowsmithError } from '../engine/errors.js';
import { currentScope, pause } from '../engine/scope.js';
import type { RetryPolicy } from './step.js';

/** The one retry loop. An error that no retry can mend ends it at once. */
export async function withRetries<T>(
  policy: RetryPolicy,
  work: (attempt: number) => Promise<T>,
  onRetry: (error: RowsmithError, milliseconds: number) => void,
): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await work(attempt);
    } catch (thrown) {
      const error = asRowsmithError(thrown);
      if (!error.retryable || attempt >= policy.attempts || currentScope().signal.aborted) throw error;
      const delay = Math.min(policy.delay * 2 ** (attempt - 1), Math.max(policy.maxDelay, policy.delay));
      onRetry(error, delay);
      await pause(delay);
    }
  }
}
