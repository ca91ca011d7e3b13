import { isUtf8 } from 'node:buffer';
import { readSync } from 'node:fs';
import { type MessagePort, parentPort, receiveMessageOnPort, workerData } from 'node:worker_threads';
import { type Assignment, BLOCK_BYTES, type MatchedRange, SEGMENT_BYTES } from './parallel-scan-protocol.js';

/** A worker thread of `scanInParallel`. */

const NEWLINE = 10;

const { descriptor, size, encoding, reached, share, shares } = workerData as Assignment;
const port = parentPort as MessagePort;
/** Has room for the line that runs over the segment's end. */
const buffer = Buffer.allocUnsafe(SEGMENT_BYTES + BLOCK_BYTES);
const matchedSegments = new Set<number>();

function matchedRangeOf(segment: number, expression: RegExp): MatchedRange | undefined {
  const offset = segment * SEGMENT_BYTES - 1;
  const bytes = buffer.subarray(0, readSync(descriptor, buffer, 0, buffer.length, offset));
  const first = bytes.indexOf(NEWLINE) + 1;
  const last = bytes.indexOf(NEWLINE, SEGMENT_BYTES) + 1 || bytes.lastIndexOf(NEWLINE) + 1;
  if (first === last || !isUtf8(bytes.subarray(first, last))) return undefined;
  const range = { start: offset + first, end: offset + last, lines: 0, longest: 0 };
  for (let start = first; start < last; ) {
    const end = bytes.indexOf(NEWLINE, Math.min(start + BLOCK_BYTES, last - 1)) + 1;
    const text = bytes.toString(encoding, start, end);
    for (expression.lastIndex = 0; expression.lastIndex < text.length; range.lines++) {
      if (!expression.test(text)) return undefined;
    }
    range.longest = Math.max(range.longest, end - start);
    start = end;
  }
  return range;
}

/**
 * Matches segments from the end of the file until it meets the survey. Returns early with a newer pattern, if one
 * arrives.
 */
function sweep(pattern: string): string | undefined {
  const expression = new RegExp(pattern, 'y');
  for (let segment = Math.floor(size / SEGMENT_BYTES) - share; segment > Atomics.load(reached, 0); segment -= shares) {
    const newer = receiveMessageOnPort(port);
    if (newer) return newer.message as string;
    const range = matchedSegments.has(segment) ? undefined : matchedRangeOf(segment, expression);
    if (!range) continue;
    matchedSegments.add(segment);
    port.postMessage(range);
  }
  return undefined;
}

port.on('message', (first: string) => {
  for (let pattern: string | undefined = first; pattern; ) pattern = sweep(pattern);
});
