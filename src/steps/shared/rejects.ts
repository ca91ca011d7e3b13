import { z } from 'zod';
import type { Reject } from '../../connectors/files/options.js';
import type { RunContext } from '../../run/graph/run-context.js';
import { DataError, formatPlace } from '../../support/errors.js';
import { counted } from '../../support/messages.js';

const DEFAULT_MAX_REJECTS = 1000;

export const rejectOptions = {
  onError: z
    .enum(['fail', 'reject'])
    .optional()
    .describe("With reject, a record that cannot be used goes to the run's rejects."),
  maxRejects: z
    .int()
    .nonnegative()
    .optional()
    .describe(`The step fails beyond this many; ${DEFAULT_MAX_REJECTS} unless set.`),
};

export type RejectOptions = z.output<z.ZodObject<typeof rejectOptions>>;
type Rejecting = ((reject: Reject) => void) | undefined;

const describe = ({ file, line, column, cause }: Reject): string =>
  `${formatPlace({ file, line })}: ${column ? `column "${column}": ` : ''}${cause}`;

/** `reject` sets a record aside, if the step allows that. `warn` tells of those since it was last called. */
export function rejecter(
  context: RunContext,
  { onError, maxRejects = DEFAULT_MAX_REJECTS }: RejectOptions,
): { reject: Rejecting; warn(): void } {
  let first: Reject | undefined;
  let count = 0;
  const reject = (record: Reject): void => {
    first ??= record;
    count++;
    if (context.reject(record) <= maxRejects) return;
    throw new DataError(
      `more than ${counted(maxRejects, 'record')} had to be rejected; the first is ${describe(first)}`,
      { hint: 'Mend the source, or raise max_rejects.' },
    );
  };
  const warn = (): void => {
    if (first) context.log.warn(`${counted(count, 'record')} rejected; the first is ${describe(first)}`);
    [first, count] = [undefined, 0];
  };
  return { reject: onError === 'reject' ? reject : undefined, warn };
}

/** Gives `work` a way to set records aside, and warns of any that it did. */
export async function withRejects<T>(
  context: RunContext,
  options: RejectOptions,
  work: (reject: Rejecting) => Promise<T>,
): Promise<T> {
  const { reject, warn } = rejecter(context, options);
  const result = await work(reject);
  warn();
  return result;
}
