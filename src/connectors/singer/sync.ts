import type { Relation } from '../../engine/frame/relation.js';
import { lineBlocks } from '../../engine/json/infer.js';
import { currentScope, unlessCancelled } from '../../support/scope.js';
import type { MessageReader, SyncPosition } from './messages.js';

export interface SyncBatch {
  output: Map<string, Relation>;
  position: SyncPosition;
  hasNewState: boolean;
  isLast: boolean;
}

/** A slow tap's rows are committed at the first state after this long. */
const BATCH_MILLISECONDS = 10_000;
/** A state that nothing follows for this long is committed. */
const QUIET_MILLISECONDS = 1000;

/**
 * Cuts a sync into batches that end at a state. `source` ends only if the tap succeeded. If it fails, the rows up to
 * the last state are given first, so that the next run goes on from there.
 */
export async function* syncBatches(
  source: AsyncIterable<Buffer>,
  reader: MessageReader,
  { whole, size }: { whole: boolean; size: number },
): AsyncGenerator<SyncBatch> {
  let due = Date.now() + BATCH_MILLISECONDS;
  const take = async (isLast: boolean): Promise<SyncBatch> => {
    due = Date.now() + BATCH_MILLISECONDS;
    const { hasNewState } = reader;
    return { ...(await reader.take()), hasNewState, isLast };
  };
  const blocks = lineBlocks(source);
  try {
    for (;;) {
      const next = unlessCancelled(blocks.next());
      if (!whole && reader.isAtState && (await isQuiet(next))) yield await take(false);
      const { done, value } = await next;
      if (done) break;
      const enough = whole ? Number.POSITIVE_INFINITY : Date.now() > due ? Math.max(1, reader.records) : size;
      for await (const _ of reader.read(value, enough)) yield await take(false);
    }
  } catch (error) {
    if (!whole && !currentScope().signal.aborted && reader.rewind()) yield await take(false);
    throw error;
  }
  yield await take(true);
}

function isQuiet(next: Promise<unknown>): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, QUIET_MILLISECONDS, true);
    const settle = (): void => {
      clearTimeout(timer);
      resolve(false);
    };
    next.then(settle, settle);
  });
}
