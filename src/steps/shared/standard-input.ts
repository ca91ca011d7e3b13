import type { RunContext } from '../../run/graph/run-context.js';
import { DataError } from '../../support/errors.js';

/** What was piped to a run is gone by the time that it is retried. */
export function refuseRereading(pattern: string, { isRetry }: RunContext): void {
  if (pattern === '-' && isRetry)
    throw new DataError('standard input cannot be read again', { hint: 'Repeat the whole command instead.' });
}
