import { z } from 'zod';
import type { Reject } from '../connectors/files/options.js';
import { DataError, formatPlace } from '../engine/errors.js';
import { counted } from '../engine/words.js';
import type { RunContext } from '../run/step.js';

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

/** Gives `work` a way to set records aside, if the step allows that, and warns of any that it did. */
export async function withRejects<T>(
  context: RunContext,
  { onError, maxRejects = DEFAULT_MAX_REJECTS }: z.output<z.ZodObject<typeof rejectOptions>>,
  work: (reject: ((reject: Reject) => void) | undefined) => Promise<T>,
): Promise<T> {
  const describe = ({ file, line, column, cause }: Reject): string =>
    `${formatPlace({ file, line })}: ${column ? `column "${column}": ` : ''}${cause}`;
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
  const result = await work(onError === 'reject' ? reject : undefined);
  if (first) context.log.warn(`${counted(count, 'record')} rejected; the first is ${describe(first)}`);
  return result;
}
