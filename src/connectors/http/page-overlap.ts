import type { Page } from './page.js';
import { blockOf, linesIn, type MemberReader } from './record-text.js';

/** Comparisons of pages, by which shifts between them are found. White space around a record depends on its place. */

export const recordsOf = ({ lines }: Page): string[] => linesIn(lines).map((line) => line.trim());

export const withRecords = (page: Page, records: readonly string[]): Page => ({
  ...page,
  lines: blockOf(records),
  count: records.length,
});

/** The page without the records at its start that end the page before; undefined if the two do not overlap. */
export function afterOverlap(before: Page, page: Page): Page | undefined {
  if (page.count === 0) return undefined;
  const first = page.lines.toString('latin1', 0, page.lines.indexOf('\n')).trim();
  if (!before.lines.includes(first, 0, 'latin1')) return undefined;
  const [earlier, records] = [recordsOf(before), recordsOf(page)];
  for (let size = 1; size <= Math.min(earlier.length, records.length); size++) {
    if (earlier.at(-size) === first && earlier.slice(-size).every((record, index) => record === records[index]))
      return withRecords(page, records.slice(size));
  }
  return undefined;
}

/** Whether a page starts with the records of another, in the same order. With a key, their other values may differ. */
export function startsWith(page: Page, start: Page, keyOf: MemberReader | undefined): boolean {
  if (page === start || page.lines.equals(start.lines)) return true;
  const [ours, theirs] = [page, start].map((one) => recordsOf(one).map((record) => keyOf?.(record) ?? record));
  return (theirs as string[]).every((identity, index) => identity === ours?.[index]);
}

export const hasSameRecords = (a: Page, b: Page, keyOf: MemberReader | undefined): boolean =>
  a.count === b.count && startsWith(a, b, keyOf);
