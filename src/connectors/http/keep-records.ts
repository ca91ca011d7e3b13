import { lineBlocks } from '../../engine/json/infer.js';
import { bytesOf, type SourceFile, spool } from '../files/source.js';
import type { CursorPosition } from './cursor.js';
import type { FetchedRecords, Received } from './fetch-records.js';
import { blockOf } from './record-text.js';

/** A record of the file. `index` counts within its listing's last pass, and is negative if it was withdrawn. */
type Test = (listing: number, index: number, line: () => string) => boolean;

/**
 * Leaves out the records that were withdrawn, that came again on a later page, or that earlier runs delivered. Gives
 * each listing's next position, if it has a cursor.
 */
export async function keepRecords(
  fetched: FetchedRecords,
  isFirstRun: boolean,
): Promise<{ file: SourceFile; positions: (CursorPosition | undefined)[] }> {
  const { file, received } = fetched;
  const finished = received.map(({ tracker }) => tracker?.finish());
  const positions = finished.map((one) => one?.position);
  const superseded = await supersededRecords(fetched);
  const isKept: Test = (listing, index, line) =>
    index >= 0 && !superseded.get(listing)?.has(index) && (finished[listing]?.isNew(index, line) ?? true);
  if (!isFirstRun || superseded.size > 0 || received.some(({ withdrawn }) => withdrawn > 0))
    return { file: await spool(filtered(fetched, isKept), file.label), positions };
  // Every record is new, so the last ones are only hashed, and none is copied.
  if (finished.some(Boolean))
    await visit(fetched, isKept, pageOf(received[0] as Received, finished[0]?.firstNoted ?? 0));
  return { file, positions };
}

/** Where reading begins in the first listing: a record's index, and its place in the file. */
interface Start {
  record: number;
  byte: number;
}

/** The start of the page that holds a record, or else of the last page. */
function pageOf({ pages, starts }: Received, wanted: number): Start {
  let [page, record] = [0, 0];
  while (page < pages.length - 1 && record + (pages[page] as number) <= wanted) record += pages[page++] as number;
  return { record, byte: starts[page] ?? 0 };
}

/** A record that changes while a list is read may come twice. A cursor's rows are merged, which copes with a few. */
async function supersededRecords(fetched: FetchedRecords): Promise<Map<number, Set<number>>> {
  const { received, keyOf } = fetched;
  const superseded = new Map<number, Set<number>>();
  const mayRepeat = received.map(({ pages, hasShifted, tracker }) => hasShifted || (!tracker && pages.length > 1));
  if (!keyOf || !mayRepeat.includes(true)) return superseded;
  let [latest, page, pageStart] = [new Map<string, number>(), 0, 0];
  await visit(fetched, (listing, index, line) => {
    if (index < 0 || !mayRepeat[listing]) return;
    const { pages } = received[listing] as Received;
    if (index === 0) [latest, page, pageStart] = [new Map(), 0, 0];
    while (index >= pageStart + (pages[page] as number)) pageStart += pages[page++] as number;
    const key = keyOf(line());
    if (key === undefined) return;
    const earlier = latest.get(key) ?? index;
    // Within one page, a repeat shows that the key is not one, which is for the load to judge.
    if (earlier < pageStart) superseded.set(listing, (superseded.get(listing) ?? new Set<number>()).add(earlier));
    latest.set(key, index);
  });
  return superseded;
}

async function visit(
  fetched: FetchedRecords,
  see: (...record: Parameters<Test>) => unknown,
  from?: Start,
): Promise<void> {
  const never: Test = (listing, index, line) => {
    see(listing, index, line);
    return false;
  };
  for await (const _ of filtered(fetched, never, from));
}

async function* filtered({ file, received }: FetchedRecords, isKept: Test, from?: Start): AsyncGenerator<Buffer> {
  const ends = received.map(({ pages }) => pages.reduce((sum, count) => sum + count, 0));
  let [listing, index] = from ? [0, from.record] : [-1, 0];
  for await (const block of lineBlocks(bytesOf(file, from?.byte))) {
    const kept: string[] = [];
    let [start, end] = [0, 0];
    const line = (): string => block.toString('latin1', start, end);
    for (; start < block.length; start = end + 1) {
      end = block.indexOf(10, start);
      while (index === (ends[listing] ?? 0)) index = 0 - (received[++listing] as Received).withdrawn;
      if (isKept(listing, index++, line)) kept.push(line());
    }
    if (kept.length > 0) yield blockOf(kept);
  }
}
