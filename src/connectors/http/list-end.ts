import { DataError } from '../../support/errors.js';
import { statusOf } from './client.js';
import type { Fetched } from './first-page.js';
import { type Paging, pagingError, valueOn } from './next-page.js';
import type { Page } from './page.js';
import { afterOverlap, recordsOf } from './page-overlap.js';
import { type ApiRequest, parameterOf, toHttp } from './request.js';
import { type Signs, saysLast } from './signs.js';
import type { Tally } from './tally.js';

/** Judges whether a pass that has found no next page has really reached the end of its list. */

/** A failure that reading the list again may not meet. */
export class Unsettled extends DataError {}

/** A page, or the failure to get one, which may just mean that the list has ended. */
export type Answer = Fetched & { refusal?: DataError };

/** What a pass has met by the time that it stops. */
export interface Walked {
  /** Its `base` is set for the next pass, if this one began at a page that is not the first. */
  pager: { paging: Paging; base?: number };
  /** The step's own request. */
  first: ApiRequest;
  start: Fetched;
  /** The parameter that counts pages or records. */
  counter: string | undefined;
  tally: Tally;
  /** The number of the page at which it stopped. */
  number: number;
  /** The pages that had records. */
  trail: readonly { number: number }[];
  /** The last of those. */
  final: Page | undefined;
  /** Whether records came after the API's flag said that there were no more. */
  distrustsFlag: boolean;
}

/** Throws if anything says that the list goes on. A misspelt path looks like the last page, too. */
export function checkEnd(walked: Walked, { request, page, refusal }: Answer, signs: Signs): void {
  const { pager, first, start, counter, tally, number, trail, final, distrustsFlag } = walked;
  const { more, last, page: pageName, offset, token, nextUrl, linkHeader } = pager.paging;
  const isPaged = Boolean(counter ?? token ?? nextUrl ?? linkHeader);
  const refuse = (sign: string, hint: string, Kind = DataError): never => {
    const way = isPaged ? `${token ?? nextUrl ?? 'the paging'} leads to no next page` : 'the step has no paginate';
    const error = pagingError(page.url, `${way}, but ${sign}`);
    throw new Kind(error.message, {
      hint: isPaged
        ? hint
        : 'Say how to get the next page with paginate. If this answer is all that you want, write paginate: none.',
    });
  };
  const filled = trail.at(-1);
  const countOf = (one: ApiRequest): number => Number(parameterOf(one, counter as string));
  if (pageName && countOf(start.request) === 0 && parameterOf(first, pageName) == null) doubtPageZero(walked, refusal);
  if (signs.flag?.value) {
    const swapped = more && saysLast(more) ? ' A flag that is true on the last page goes under last, not more.' : '';
    refuse(`${signs.flag.place} says that there is more`, `Check paginate.${swapped}`);
  }
  if (distrustsFlag && more && saysLast(more))
    refuse(`${more} was false before the last page`, 'A flag that is true on the last page goes under last, not more.');
  const pointer = signs.link ?? signs.token ?? telling(walked, signs.mark, request);
  const isMisspelt = number === 1 && (linkHeader || valueOn(page, token ?? nextUrl ?? '$') === undefined);
  if (pointer && !counter && !signs.flag && (isPaged ? isMisspelt : page.count > 0 || signs.token))
    refuse(`the answer has ${pointer.place}`, 'Check paginate.');
  const pages = counter || number === 1 ? Math.max(number - 1, filled?.number ?? 0) : number;
  const reach = offset ? countOf(request) + tally.largest : (filled?.number ?? 0) * tally.largest;
  const shortfall = tally.shortfall(pages, reach);
  if (shortfall) {
    const hint =
      'The API may stop at a limit: ask for less at a time. If that figure is only an estimate, set paginate.total to false.';
    refuse(shortfall, hint, tally.totalMoved ? Unsettled : DataError);
  }
  if (page.isPartial && !isPaged && !signs.total) refuse('the answer has status 206, and so is only a part', '');
  if (!refusal || tally.isConfirmed(pages) || tally.saidLast) return;
  const isFull = (size = 0): boolean => (final?.count ?? 0) >= size;
  const wasShort = !isFull(tally.largest) || (statusOf(refusal) === 404 && !isFull(tally.limit) && number === 2);
  if (!wasShort || !counter || (more ?? last)) throw refusal;
}

/** A mark says nothing once links have been followed or a total is met, or if it only repeats the request. */
function telling({ number, tally }: Walked, mark: Signs['mark'], request: ApiRequest): Signs['mark'] {
  if (!mark || number > 1 || tally.isConfirmed(1)) return undefined;
  const { url, body } = toHttp(request);
  const sent = [...url.searchParams.values()].includes(String(mark.value));
  return sent || String(body).includes(JSON.stringify(String(mark.value))) ? undefined : mark;
}

/** An API that counts from 1 may take page 0 as an index from the end, or as page 1, which changed in between. */
function doubtPageZero(
  { pager, start: { page: zero }, number, trail, final }: Walked,
  refusal: DataError | undefined,
): void {
  const isWrapped = final && trail.length > 1 && recordsOf(zero).at(-1) === recordsOf(final).at(-1);
  const isRepeated = refusal && statusOf(refusal) === undefined && number === 2;
  if (!(isWrapped ? afterOverlap(zero, final) : isRepeated)) return;
  pager.base = 1;
  throw new Unsettled('page 0 is not the first page');
}
