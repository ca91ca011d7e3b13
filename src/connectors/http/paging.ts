import { createHash } from 'node:crypto';
import { DataError } from '../../support/errors.js';
import { type HttpClient, statusOf } from './client.js';
import { type Fetched, findFirstPage, withLimit } from './first-page.js';
import { type Answer, checkEnd, Unsettled, type Walked } from './list-end.js';
import { isCounting, type Paging, pagingError, pointedTo, valueOn } from './next-page.js';
import { NO_RECORDS, type Page, type PageLayout, readPage } from './page.js';
import { afterOverlap, hasSameRecords, recordsOf, withRecords } from './page-overlap.js';
import type { MemberReader } from './record-text.js';
import { type ApiRequest, parameterOf, toHttp, withParameter } from './request.js';
import type { Signs } from './signs.js';
import { Tally } from './tally.js';

/**
 * Reads a list to its end, or fails. Where pages are counted off, a record that goes from an earlier page pulls an
 * unread one onto a page that has been read. So each page must be shown to join the one before: either they overlap,
 * as offsets are made to, or the earlier one is still the same when it is asked for again.
 */

export interface Pager {
  client: HttpClient;
  paging: Paging;
  layout: PageLayout;
  keyOf: MemberReader | undefined;
  /** Where the API's count of pages or records starts, once a request has found that out. */
  base?: number;
}

/** `restart` withdraws the pages so far. After `shift`, a record may come a second time. */
export type PagingEvent = Page | 'restart' | 'shift';

export const MAX_PAGES = 50_000;
const MAX_EMPTY_PAGES = 1000;
/** How many empty pages are tried because a total has not been reached, or they point to a next. */
const MAX_HOPEFUL_PAGES = 10;
const MAX_PASSES = 5;
/** How many shifts may come before a page is reached that is further on. */
const MAX_SETBACKS = 100;
/** How many pages are kept, to recognize after a shift. */
const RECENT_PAGES = 20;
/** What servers answer for a page that is past the end. */
const PAST_THE_END = [400, 404, 416, 422];

/** The API takes its offset for the number of a page. */
class CountsPages extends Error {}

/** Every page of one request, in order. */
export async function* pagesOf(given: Pager, request: ApiRequest): AsyncGenerator<PagingEvent> {
  let pager = given;
  for (let passes = 1; ; passes++) {
    try {
      return yield* new Pass(pager, withLimit(request, pager.paging)).pages();
    } catch (error) {
      const { offset, ...rest } = pager.paging;
      if (error instanceof CountsPages) pager = { ...pager, paging: { ...rest, page: offset }, base: undefined };
      else if (!(error instanceof Unsettled) || passes >= MAX_PASSES) throw error;
      yield 'restart';
    }
  }
}

class Pass {
  readonly #pager: Pager;
  readonly #paging: Paging;
  readonly #first: ApiRequest;
  readonly #counter: string | undefined;
  readonly #tally: Tally;
  /** The requests whose pages had records, each with its page's number. */
  readonly #trail: { request: ApiRequest; number: number }[] = [];
  readonly #recent: Page[] = [];
  readonly #asked = new Set<string>();
  /** Where each page's records were first met, by their hash. */
  readonly #contents = new Map<string, number>();
  #isCounted: boolean;
  #overlaps = true;
  #distrustsFlag = false;
  #number = 1;
  #emptyPages = 0;
  #setbacks = { number: 0, count: 0 };

  constructor(pager: Pager, first: ApiRequest) {
    this.#pager = pager;
    this.#paging = pager.paging;
    this.#first = first;
    this.#counter = pager.paging.page ?? pager.paging.offset;
    this.#isCounted = this.#counter !== undefined;
    this.#tally = new Tally(first, pager.paging, pager.layout.records);
  }

  async *pages(): AsyncGenerator<PagingEvent> {
    const start = await this.#start();
    if (this.#paging.none) return yield start.page;
    for (let answer: Answer | undefined = start; answer; this.#number++) {
      answer = this.#unlessRepeated(answer);
      let fresh = await this.#joined(answer.page);
      if (!fresh) {
        [answer, fresh] = await this.#stepBack();
        yield 'shift';
      }
      const { request, page } = answer;
      const signs = this.#tally.add(page, fresh.count);
      this.#emptyPages = page.count === 0 ? this.#emptyPages + 1 : 0;
      if (page.count > 0) {
        this.#trail.push({ request, number: this.#number });
        const before = this.#recent.at(-1);
        if (before) before.chunks = undefined;
        if (this.#recent.push(page) > RECENT_PAGES) this.#recent.shift();
      }
      if (!answer.refusal) yield fresh;
      const next: Answer | undefined = await (this.#counter
        ? this.#nextCounted(answer, signs, fresh.count)
        : this.#nextPointedTo(answer, signs));
      if (!next) checkEnd(this.#walked(start), answer, signs);
      answer = next;
    }
  }

  #get(request: ApiRequest, attempts?: number, earlier?: Page): Promise<Page> {
    const { client, layout } = this.#pager;
    return client.fetch(toHttp(request), (response, url) => readPage(response, url, layout, earlier), attempts);
  }

  async #ask(request: ApiRequest, earlier?: Page): Promise<Answer> {
    try {
      return { request, page: await this.#get(request, undefined, earlier) };
    } catch (error) {
      if (!this.#isCounted || !PAST_THE_END.includes(statusOf(error) ?? 0)) throw error;
      return { request, page: { url: request.url, headers: {}, ...NO_RECORDS }, refusal: error as DataError };
    }
  }

  async #start(): Promise<Fetched> {
    const [counter, first] = [this.#counter, this.#first];
    const base = counter && (parameterOf(first, counter) ?? this.#pager.base);
    if (counter && base === undefined) {
      const found = await findFirstPage(first, this.#paging, this.#get.bind(this), this.#pager.keyOf);
      this.#pager.base ??= found.base;
      return found;
    }
    const request = counter ? withParameter(first, counter, base) : first;
    return { request, page: await this.#get(request) };
  }

  #countOf(request: ApiRequest): number {
    return Number(parameterOf(request, this.#counter as string));
  }

  /** Past the end, some APIs give their last page again. So does one that ignores the paging. */
  #unlessRepeated(answer: Answer): Answer {
    const { request, page } = answer;
    if (page.count === 0) return answer;
    const hash = createHash('sha1').update(page.lines).digest('base64');
    const place = this.#paging.offset ? this.#countOf(request) : this.#number;
    const earlier = this.#contents.get(hash) ?? place;
    this.#contents.set(hash, earlier);
    // Offsets that are less than a page apart may show the same records.
    if (place - earlier < (this.#paging.offset ? Math.max(this.#tally.limit ?? 0, page.count) : 1)) return answer;
    const refusal = this.#endless(`page ${this.#number} has the same records as an earlier one`);
    if (!this.#counter) throw refusal;
    return { request, page: { ...page, ...NO_RECORDS }, refusal };
  }

  /** The page's new records; undefined if records have shifted since the page before was read. */
  async #joined(page: Page): Promise<Page | undefined> {
    const [before, last] = [this.#recent.at(-1), this.#trail.at(-1)];
    if (!this.#isCounted || !before || !last) return page;
    const { keyOf } = this.#pager;
    // Without a key, two records that are alike on numbered pages may both be real.
    const rest = keyOf || this.#paging.offset ? afterOverlap(before, page) : undefined;
    if (rest && this.#paging.offset && page.count - rest.count > 1) this.#tally.hidesRecords = true;
    if (rest) return rest;
    return hasSameRecords(before, (await this.#ask(last.request, before)).page, keyOf) ? page : undefined;
  }

  /** Goes back to a page that holds a record just as it was read, since all that came before that one has been read. */
  async #stepBack(): Promise<[Answer, Page]> {
    const { number, count } = this.#setbacks;
    this.#setbacks = this.#number > number ? { number: this.#number, count: 1 } : { number, count: count + 1 };
    if (!this.#pager.keyOf || count === MAX_SETBACKS) {
      const { message, hint } = pagingError(
        this.#first.url,
        'records keep moving between pages while they are read, so some would be missed',
        `${this.#pager.keyOf ? 'Have' : 'Give the step a key, or have'} the API sort them by something that does not change.`,
      );
      throw new (this.#pager.keyOf ? DataError : Unsettled)(message, { hint });
    }
    const known = new Set(this.#recent.flatMap(recordsOf));
    this.#contents.clear();
    this.#asked.clear();
    this.#tally.totalMoved = true;
    for (;;) {
      const back = this.#trail.pop() as { request: ApiRequest; number: number };
      const answer = await this.#ask(back.request);
      const unknown = recordsOf(answer.page).filter((record) => !known.has(record));
      if (unknown.length === answer.page.count && this.#trail.length > 0) continue;
      this.#number = back.number;
      return [answer, withRecords(answer.page, unknown)];
    }
  }

  /** A short page is not taken for the last, since a server may give fewer records than were asked for. */
  async #nextCounted({ request, page, refusal }: Answer, signs: Signs, fresh: number): Promise<Answer | undefined> {
    const { flag, link, token } = signs;
    const { offset, more, last } = this.#paging;
    const tally = this.#tally;
    const count = this.#countOf(request);
    const at = (step: number): Promise<Answer> =>
      this.#go(withParameter(request, this.#counter as string, count + step));
    if (refusal) return undefined;
    if ((more ?? last) && flag?.value === false && !this.#distrustsFlag)
      return this.#despiteFlag(() => at(offset ? page.count || 1 : 1));
    if (page.count === 0) {
      const reach = offset ? count + tally.largest : this.#number * tally.largest;
      const isShort = tally.shortfall(this.#number, reach) !== undefined;
      if (!flag && !isShort) {
        const isLedOn = (link ?? token) && this.#emptyPages < MAX_HOPEFUL_PAGES && !tally.isConfirmed(this.#number);
        const isHopeful = isLedOn || (tally.hidesRecords && this.#emptyPages < 2);
        const next = isHopeful ? await at((offset && tally.largest) || 1) : undefined;
        // Some APIs point to a next page for ever, even to one that they refuse.
        return next?.refusal ? undefined : next;
      }
      if (!(flag?.value ?? this.#emptyPages < MAX_HOPEFUL_PAGES)) return undefined;
    }
    if (!offset) return at(1);
    if (page.count < 2 || fresh === 0 || !this.#overlaps) return at(page.count || tally.largest || 1);
    const overlapping = await at(page.count - 1);
    if (this.#trail.length === 1 && !afterOverlap(page, overlapping.page) && (await this.#countsPages(request, page)))
      throw new CountsPages();
    // Some APIs take only whole multiples of the page size.
    this.#overlaps = !overlapping.refusal;
    return this.#overlaps ? overlapping : at(page.count);
  }

  /** An offset that is a little higher gives some of the same records, unless it counts pages. 0 and 1 may be one page. */
  async #countsPages(request: ApiRequest, page: Page): Promise<boolean> {
    const { keyOf } = this.#pager;
    const identities = (one: Page): string[] => recordsOf(one).map((record) => keyOf?.(record) ?? record);
    const known = new Set(identities(page));
    for (const step of [1, 2].filter((one) => one < page.count)) {
      const near = await this.#ask(withParameter(request, this.#counter as string, this.#countOf(request) + step));
      if (hasSameRecords(page, near.page, keyOf)) continue;
      if (near.page.count === 0 || identities(near.page).some((identity) => known.has(identity))) return false;
      return hasSameRecords(page, (await this.#ask(request, page)).page, keyOf);
    }
    return false;
  }

  async #nextPointedTo({ request, page, refusal }: Answer, signs: Signs): Promise<Answer | undefined> {
    const { token, more, last } = this.#paging;
    const { records } = this.#pager.layout;
    const next = !refusal && pointedTo(page, signs, { first: this.#first, last: request }, this.#paging, records);
    if (!next) return undefined;
    this.#asked.add(identityOf(request));
    const isRead = this.#asked.has(identityOf(next));
    if (this.#number === 1)
      this.#isCounted = isCounting(request, next, token && valueOn(page, token, records), page.count);
    if ((more ?? last) && signs.flag?.value === false && !this.#distrustsFlag)
      return isRead ? undefined : this.#despiteFlag(() => this.#go(next));
    if (!isRead) return this.#go(next);
    // A feed that has caught up answers with no records and the token that it was given.
    if (page.count === 0 && identityOf(next) === identityOf(request)) return undefined;
    throw this.#endless(`page ${this.#number} leads to one that has been read`);
  }

  /** A flag that is read the wrong way round ends every list at its first page, so there it is put to the test. */
  async #despiteFlag(ask: () => Promise<Answer>): Promise<Answer | undefined> {
    const before = this.#recent.at(-1);
    if (this.#number > 1 || !before) return undefined;
    const next = await ask().catch((error: unknown) => {
      if (!(error instanceof DataError)) throw error;
    });
    this.#distrustsFlag = Boolean(next && (afterOverlap(before, next.page) ?? next.page).count > 0);
    return next && this.#distrustsFlag ? next : undefined;
  }

  #go(request: ApiRequest): Promise<Answer> {
    const { maxPages = MAX_PAGES } = this.#paging;
    if (this.#emptyPages >= MAX_EMPTY_PAGES) throw this.#endless(`${MAX_EMPTY_PAGES} in a row are empty`);
    if (this.#trail.length > maxPages)
      throw pagingError(
        this.#first.url,
        `there are more pages than the limit of ${maxPages}`,
        'If the list does end, ask for larger pages, or raise paginate.max_pages.',
      );
    return this.#ask(request);
  }

  #walked(start: Fetched): Walked {
    return {
      pager: this.#pager,
      first: this.#first,
      start,
      counter: this.#counter,
      tally: this.#tally,
      number: this.#number,
      trail: this.#trail,
      final: this.#recent.at(-1),
      distrustsFlag: this.#distrustsFlag,
    };
  }

  #endless(reason: string): DataError {
    return pagingError(
      this.#first.url,
      `the pages would never end, since ${reason}`,
      'Check paginate against the names and paths that the API uses.',
    );
  }
}

function identityOf(request: ApiRequest): string {
  const { url, body, originHeaders } = toHttp(request);
  return JSON.stringify([url.href, body, originHeaders]);
}
