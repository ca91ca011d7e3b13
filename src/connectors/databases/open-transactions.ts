import { pause } from '../../support/scope.js';
import type { Driver, OpenTransaction } from './driver.js';

const PATIENCE_MILLISECONDS = 1000;

/** Stands for transactions that could not be listed, and so for any. */
export const UNLISTED = 'unlisted';

/** Whether a transaction may be one of those that were listed earlier. */
export const isAmong = (earlier: readonly string[], id: string): boolean =>
  id === UNLISTED || earlier.includes(UNLISTED) || earlier.includes(id);

/**
 * A transaction that is open may yet commit a row below a cursor's highest value. Most end in a moment, so they are
 * waited for. Returns those that are still open; any that began later can only write higher values.
 */
export async function outlastTransactions(
  driver: Driver | undefined,
  probes: readonly string[],
  matters: (transaction: OpenTransaction) => boolean,
): Promise<OpenTransaction[]> {
  const list = async (): Promise<OpenTransaction[]> => (await driver?.openTransactions?.(probes)) ?? [];
  const deadline = performance.now() + PATIENCE_MILLISECONDS;
  let open = await list();
  for (let wait = 10; open.some(matters) && performance.now() < deadline; wait = Math.min(wait * 2, 200)) {
    await pause(wait);
    const earlier = open.map(({ id }) => id);
    open = (await list()).filter(({ id }) => isAmong(earlier, id));
  }
  return open;
}
