import { readSync } from 'node:fs';
import { open, stat } from 'node:fs/promises';
import { setImmediate } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { threadCount } from '../duckdb/instance.js';
import type { Matcher } from './matcher.js';
import { type Assignment, type MatchedRange, SEGMENT_BYTES } from './parallel-scan-protocol.js';
import type { Plan } from './plan.js';

/**
 * A survey reads a file in order, on one thread. Meanwhile worker threads match its plan against the file's
 * segments, from the end backwards, and the survey skips the lines that matched.
 */

const CHUNK_BYTES = 2 ** 19;
/** Fewer bytes than this are surveyed in less time than a thread takes to start. */
const MIN_BYTES_PER_THREAD = 2 ** 24;
const MAX_WORKERS = 7;

export interface ParallelScan {
  matcher: Matcher;
  /** How many threads it may use, the survey's own included. All unless set. */
  threads?: number;
  /**
   * Called with a byte range whose rows all fit the types inferred so far, once the bytes before it have been consumed.
   * Return true to skip it.
   */
  skipRange(range: MatchedRange): boolean;
}

/** The bytes of a file, without the ranges that were skipped. A chunk may overwrite the one before. */
export async function* scanInParallel(path: string, scan: ParallelScan): AsyncGenerator<Buffer> {
  const { size } = await stat(path);
  const { matcher, skipRange, threads = threadCount() } = scan;
  const shares = Math.min(threads - 1, Math.floor(size / MIN_BYTES_PER_THREAD) - 1, MAX_WORKERS);
  const file = await open(path);
  const ranges = new Map<number, MatchedRange>();
  const reached = new Int32Array(new SharedArrayBuffer(4));
  const helpers: Worker[] = [];
  try {
    for (let share = 0; share < shares; share++) {
      helpers.push(startHelper({ descriptor: file.fd, size, reached, share, shares }, ranges));
    }
    const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
    let plan: Plan | undefined;
    for (let position = 0; ; ) {
      if (matcher.plan !== plan) {
        plan = matcher.plan;
        for (const helper of helpers) helper.postMessage(plan);
      }
      const segment = Math.floor(position / SEGMENT_BYTES);
      Atomics.store(reached, 0, segment);
      const range = ranges.get(segment);
      if (range?.start === position && skipRange(range)) {
        position = range.end;
        continue;
      }
      const stop = range && range.start > position ? range.start : (segment + 1) * SEGMENT_BYTES;
      // The other cores are busy, with workers or a copy, so a read in the background would wait for one.
      const bytesRead = readSync(file.fd, buffer, 0, Math.min(stop - position, CHUNK_BYTES), position);
      if (bytesRead === 0) return;
      position += bytesRead;
      yield buffer.subarray(0, bytesRead);
      await setImmediate();
    }
  } finally {
    await Promise.all(helpers.map((helper) => helper.terminate()));
    await file.close();
  }
}

function startHelper(assignment: Assignment, ranges: Map<number, MatchedRange>): Worker {
  return (
    new Worker(new URL('parallel-scan-worker.js', import.meta.url), { workerData: assignment, execArgv: [] })
      .on('message', (range: MatchedRange) => ranges.set(Math.floor(range.start / SEGMENT_BYTES), range))
      // The survey reads every range that no worker has matched, so a worker's failure costs only time.
      .on('error', () => {})
  );
}
