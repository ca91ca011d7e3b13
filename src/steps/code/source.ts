import type { Relation } from '../../engine/frame/relation.js';
import type { RowSource } from '../../engine/frame/write-rows.js';
import { parseJson, stringifyJson } from '../../engine/json/text.js';
import type { Batch, BatchRequest } from '../../run/graph/action.js';
import type { RunContext } from '../../run/graph/run-context.js';
import { DataError } from '../../support/errors.js';
import { lastSchema, widenToLast, withOwnMemory } from '../shared/schema-drift.js';
import { callUserCode } from './call.js';
import type { SourceBatch, SourceFunction } from './define.js';

/**
 * Runs a user's `source`. Rows that come without a position wait for the next one, since a kill after their commit
 * would have them given again. `store` turns the rows of one commit into a relation.
 */
export async function* sourceBatches(
  work: SourceFunction<unknown>,
  { position: stored, whole }: BatchRequest,
  runContext: RunContext,
  shaping: unknown,
  store: (rows: RowSource) => Promise<Relation>,
): AsyncGenerator<Batch> {
  const context = withOwnMemory(runContext);
  const batches = await callUserCode(context, () =>
    iteratorOf(work(stored === undefined ? undefined : parseJson(stored))),
  );
  let isDone = false;
  try {
    while (!isDone) {
      let position: string | undefined;
      const rows = async function* (): AsyncGenerator<object> {
        while (whole || position === undefined) {
          const next = await batches.next();
          isDone = next.done === true;
          if (isDone) return;
          const batch = checked(next.value);
          yield* batch.rows;
          if (batch.position !== undefined) position = stringifyJson(batch.position);
        }
      };
      const found = await store(rows());
      if (found.rows === 0 && position === undefined) return;
      const output =
        found.rows === 0
          ? new Map()
          : {
              ...(await widenToLast(found, await lastSchema(context, shaping), context, shaping)),
              extent: 'delta' as const,
            };
      yield { output, position, isLast: isDone };
    }
  } finally {
    // Lets the generator's own `finally` run. What that throws must not hide the failure that ended it early.
    if (!isDone) await callUserCode(context, () => batches.return?.(undefined)).catch(() => {});
  }
}

const HINT = 'Write: source(async function* (position) { yield { rows, position: next }; })';

function iteratorOf(result: unknown): AsyncIterator<unknown> | Iterator<unknown> {
  const iterable = Object(result) as Partial<AsyncIterable<unknown> & Iterable<unknown>>;
  const iterator = iterable[Symbol.asyncIterator]?.() ?? iterable[Symbol.iterator]?.();
  if (iterator) return iterator;
  throw new DataError('the source is not a generator', { hint: HINT });
}

function checked(batch: unknown): SourceBatch<unknown> {
  const { rows } = Object(batch) as { rows?: unknown };
  if (typeof rows === 'object' && rows !== null && (Symbol.iterator in rows || Symbol.asyncIterator in rows))
    return batch as SourceBatch<unknown>;
  throw new DataError('the source yielded something without rows', { hint: HINT });
}
