import { setMaxListeners } from 'node:events';
import { Readable } from 'node:stream';
import { stringifyJson } from '../../engine/json/text.js';
import type { DataError } from '../../support/errors.js';
import { counted } from '../../support/messages.js';
import { adjustScope, currentScope } from '../../support/scope.js';
import { type SourceFile, spool } from '../files/source.js';
import { type ClientOptions, HttpClient, statusOf } from './client.js';
import type { Tracker } from './cursor.js';
import type { Paging } from './next-page.js';
import { at, type PageLayout } from './page.js';
import { type Pager, type PagingEvent, pagesOf } from './paging.js';
import { keyReader, type MemberReader } from './record-text.js';
import type { ApiRequest } from './request.js';

/** One request with all its pages. */
export interface Listing {
  request: ApiRequest;
  /** Members to add to each of its records. */
  included?: Record<string, unknown>;
  /** Starts to follow its cursor. */
  track?(): Tracker;
  /** Statuses of its first answer that mean that it has no records. */
  skip?: readonly number[];
}

export interface Api {
  label: string;
  client: ClientOptions;
  paging: Paging;
  layout: PageLayout;
  /** The members of a record that identify it within a listing. */
  key: readonly string[];
  /** Whether earlier runs have found records at the layout's path. */
  isPathKnown: boolean;
  concurrency: number;
}

/** What one listing wrote to the file. */
export interface Received {
  /** How many records came before its last pass, which do not count. */
  withdrawn: number;
  /** The number of records on each page of its last pass. */
  pages: number[];
  /** Where each of those pages starts in the file. */
  starts: number[];
  hasShifted: boolean;
  tracker?: Tracker;
  /** The status for which it was skipped. */
  skipped?: number;
}

export interface FetchedRecords {
  /** JSON lines, in the listings' order however many were fetched at once. */
  file: SourceFile;
  received: Received[];
  keyOf: MemberReader | undefined;
  isXml: boolean;
}

/** How many pages a listing may fetch before its turn to be written. */
const PAGES_AHEAD = 16;

export async function fetchRecords(
  api: Api,
  listings: readonly Listing[],
  progress: (text: string) => void,
): Promise<FetchedRecords> {
  const client = new HttpClient(api.client);
  const pager: Pager = { client, paging: api.paging, layout: api.layout, keyOf: keyReader(api.key) };
  const ending = new AbortController();
  const signal = AbortSignal.any([currentScope().signal, ending.signal]);
  setMaxListeners(0, signal);
  const started: { events: Readable; received: Received }[] = [];
  const all: Received[] = [];
  let [records, bytes, isXml, isPathKnown] = [0, 0, false, api.isPathKnown];
  let doubt: DataError | undefined;

  async function* eventsOf({ request, skip = [] }: Listing, received: Received): AsyncGenerator<PagingEvent> {
    let hasBegun = false;
    try {
      for await (const event of pagesOf(pager, request)) {
        hasBegun = true;
        yield event;
      }
    } catch (error) {
      received.skipped = skip.find((status) => status === statusOf(error));
      if (hasBegun || received.skipped === undefined) throw error;
    }
  }
  const start = (listing: Listing | undefined): void => {
    if (!listing) return;
    const received = { withdrawn: 0, pages: [], starts: [], hasShifted: false, tracker: listing.track?.() };
    const events = Readable.from(eventsOf(listing, received), { highWaterMark: PAGES_AHEAD });
    // Its error is thrown when its turn comes.
    events.on('error', () => {}).read(0);
    started.push({ events, received });
  };
  async function* lines(): AsyncGenerator<Buffer> {
    for (const listing of listings.slice(0, api.concurrency)) start(listing);
    for (const [index, { included, track }] of listings.entries()) {
      const { events, received } = started.shift() as (typeof started)[number];
      all.push(received);
      for await (const event of events as AsyncIterable<PagingEvent>) {
        if (event === 'shift') received.hasShifted = true;
        else if (event === 'restart') {
          received.withdrawn += received.pages.splice(0).reduce((sum, count) => sum + count, 0);
          received.starts = [];
          received.tracker = track?.();
        } else {
          received.tracker?.see(event);
          received.pages.push(event.count);
          received.starts.push(bytes);
          records += event.count;
          isXml ||= Boolean(event.isXml);
          isPathKnown ||= event.count > 0;
          doubt ??= event.unlisted && at(event.url, event.unlisted);
          progress(counted(records, 'record'));
          if (event.count === 0) continue;
          const block = included ? withMembers(event.lines, included) : event.lines;
          bytes += block.length;
          yield block;
        }
      }
      start(listings[index + api.concurrency]);
    }
    if (doubt && !isPathKnown) throw doubt;
  }
  try {
    const file = await adjustScope({ signal }, () => spool(lines(), api.label));
    return { file, received: all, keyOf: pager.keyOf, isXml };
  } finally {
    ending.abort();
    for (const { events } of started) events.destroy();
    await client.close();
  }
}

function withMembers(lines: Buffer, members: Record<string, unknown>): Buffer {
  const opening = Buffer.from(stringifyJson(members).slice(0, -1)).toString('latin1');
  const text = lines.toString('latin1').replace(/^[ \t]*\{(\s*\})?/gm, (_, isEmpty) => opening + (isEmpty ? '}' : ','));
  return Buffer.from(text, 'latin1');
}
