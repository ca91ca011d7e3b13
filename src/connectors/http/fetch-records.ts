import { setMaxListeners } from 'node:events';
import { Readable } from 'node:stream';
import { lineBlocks } from '../../engine/json/infer.js';
import { stringifyJson } from '../../engine/json/text.js';
import { counted } from '../../support/messages.js';
import { adjustScope, currentScope } from '../../support/scope.js';
import { bytesOf, type SourceFile, spool } from '../files/source.js';
import { type ClientOptions, HttpClient } from './client.js';
import type { CursorPosition, CursorTracker } from './cursor.js';
import type { Page, PageLayout } from './page.js';
import { type Paging, pagesOf } from './paging.js';
import type { ApiRequest } from './request.js';

/** One request with all its pages. */
export interface Listing {
  request: ApiRequest;
  /** Members to add to each of its records. */
  included?: Record<string, unknown>;
  tracker?: CursorTracker;
}

export interface Api {
  label: string;
  client: ClientOptions;
  paging?: Paging;
  layout: PageLayout;
  concurrency: number;
}

/** How many pages a listing may fetch before its turn to be written. */
const PAGES_AHEAD = 16;

/** The records of all the listings as JSON lines, in the listings' order however many are fetched at once. */
export async function fetchRecords(
  api: Api,
  listings: readonly Listing[],
  progress: (text: string) => void,
): Promise<SourceFile> {
  const client = new HttpClient(api.client);
  const ending = new AbortController();
  const signal = AbortSignal.any([currentScope().signal, ending.signal]);
  setMaxListeners(0, signal);
  const started: Readable[] = [];
  const start = (listing: Listing | undefined): void => {
    if (!listing) return;
    const pages = Readable.from(pagesOf(client, listing.request, api.paging, api.layout), {
      highWaterMark: PAGES_AHEAD,
    });
    // Its error is thrown when its turn comes.
    pages.on('error', () => {}).read(0);
    started.push(pages);
  };
  async function* lines(): AsyncGenerator<Buffer> {
    let records = 0;
    for (const listing of listings.slice(0, api.concurrency)) start(listing);
    for (const [index, { included, tracker }] of listings.entries()) {
      for await (const page of started.shift() as AsyncIterable<Page>) {
        tracker?.see(page);
        records += page.count;
        progress(counted(records, 'record'));
        if (page.count > 0) yield included ? withMembers(page.lines, included) : page.lines;
      }
      start(listings[index + api.concurrency]);
    }
  }
  try {
    return await adjustScope({ signal }, () => spool(lines(), api.label));
  } finally {
    ending.abort();
    for (const pages of started) pages.destroy();
    await client.close();
  }
}

function withMembers(lines: Buffer, members: Record<string, unknown>): Buffer {
  const opening = Buffer.from(stringifyJson(members).slice(0, -1)).toString('latin1');
  const text = lines.toString('latin1').replace(/^[ \t]*\{(\s*\})?/gm, (_, isEmpty) => opening + (isEmpty ? '}' : ','));
  return Buffer.from(text, 'latin1');
}

/** Leaves out the records that earlier runs delivered, and gives each tracker's next position. */
export async function keepNewRecords(
  file: SourceFile,
  trackers: readonly CursorTracker[],
  isFirstRun: boolean,
): Promise<{ file: SourceFile; positions: CursorPosition[] }> {
  const finished = trackers.map((tracker) => ({ ...tracker.finish(), left: tracker.records }));
  async function* newLines(): AsyncGenerator<Buffer> {
    let index = 0;
    for await (const block of lineBlocks(bytesOf(file))) {
      const kept = block
        .toString('latin1', 0, block.length - 1)
        .split('\n')
        .filter((line) => {
          while (finished[index]?.left === 0) index++;
          const current = finished[index] as (typeof finished)[number];
          current.left--;
          return current.isNew(line);
        });
      if (kept.length > 0 && !isFirstRun) yield Buffer.from(`${kept.join('\n')}\n`, 'latin1');
    }
  }
  // On a first run every record is new, so they are only hashed and not copied.
  const copy = await spool(newLines(), file.label);
  return { file: isFirstRun ? file : copy, positions: finished.map(({ position }) => position) };
}
