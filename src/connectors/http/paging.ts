import { createHash } from 'node:crypto';
import LinkHeader from 'http-link-header';
import { isObject, membersOf, parsePath, valueAt } from '../../engine/json/path.js';
import { parseJson } from '../../engine/json/text.js';
import { DataError } from '../../support/errors.js';
import { type HttpClient, linkFrom } from './client.js';
import { urlLabel } from './location.js';
import { type Page, type PageLayout, readPage } from './page.js';
import { type ApiRequest, atLink, parameterOf, toHttp, withParameter } from './request.js';

/** One of: `linkHeader`; `nextUrl`; `token` with `param`; `page`; `offset`. */
export interface Paging {
  linkHeader?: boolean;
  nextUrl?: string;
  token?: string;
  param?: string;
  page?: string;
  offset?: string;
  limit?: string;
  /** The path of a flag that is false on the last page. */
  more?: string;
}

const DEFAULT_LIMIT = 100;
const MAX_EMPTY_PAGES = 1000;

/** Every page of one request, in order. */
export async function* pagesOf(
  client: HttpClient,
  first: ApiRequest,
  paging: Paging | undefined,
  layout: PageLayout,
): AsyncGenerator<Page> {
  const [asked, contents] = [new Set<string>(), new Set<string>()];
  const endless = (reason: string): DataError =>
    new DataError(`${urlLabel(first.url)}: the pages would never end, since ${reason}`, {
      hint: 'Check paginate against the names and paths that the API uses.',
    });
  let request = paging ? firstRequest(first, paging) : first;
  for (let [number, emptyPages] = [1, 0]; ; number++) {
    const page = await client.fetch(toHttp(request), (response, url) => readPage(response, url, layout));
    if (paging && page.count > 0 && !isAdded(contents, createHash('sha1').update(page.lines).digest('base64')))
      throw endless(`page ${number} has the same records as an earlier one`);
    yield page;

    if (!paging || isLastPage(page, paging)) return;
    const next = nextRequest(request, page, paging, layout, first);
    if (!next) return refuseEarlyEnd(page, paging, number);
    asked.add(identityOf(request));
    if (asked.has(identityOf(next))) {
      // A feed that has caught up answers with no records and the token that it was given.
      if (page.count === 0 && identityOf(next) === identityOf(request)) return;
      throw endless(`page ${number} leads to one that has been read`);
    }
    emptyPages = page.count === 0 ? emptyPages + 1 : 0;
    if (emptyPages === MAX_EMPTY_PAGES) throw endless(`${MAX_EMPTY_PAGES} in a row are empty`);
    request = next;
  }
}

const isAdded = (set: Set<string>, item: string): boolean => set.size < set.add(item).size;

const identityOf = (request: ApiRequest): string => `${request.url.href} ${toHttp(request).body}`;

function firstRequest(request: ApiRequest, { page, offset, limit }: Paging): ApiRequest {
  const defaults = [
    [page, 1],
    [offset, 0],
    [limit, DEFAULT_LIMIT],
  ] as const;
  return defaults.reduce(
    (sofar, [name, value]) => (name ? withParameter(sofar, name, parameterOf(sofar, name) ?? value) : sofar),
    request,
  );
}

function isLastPage({ envelope, url }: Page, { more }: Paging): boolean {
  if (more === undefined || envelope === undefined) return false;
  const flag = valueAt(envelope, parsePath(more));
  if (typeof flag === 'boolean') return !flag;
  throw new DataError(`${urlLabel(url)}: ${more} is neither true nor false`, { hint: 'Check paginate.more.' });
}

function nextRequest(
  request: ApiRequest,
  page: Page,
  { nextUrl, token, param = '', page: pageName, offset }: Paging,
  { records = '$' }: PageLayout,
  first: ApiRequest,
): ApiRequest | undefined {
  const counter = pageName ?? offset;
  if (counter !== undefined) {
    // A short page is not taken for the last, since a server may give fewer records than were asked for.
    if (page.count === 0) return undefined;
    return withParameter(request, counter, Number(parameterOf(request, counter)) + (offset ? page.count : 1));
  }
  const path = token ?? nextUrl;
  const value = path === undefined ? linkHeaderOf(page) : pointerIn(page, path, records);
  if (value === undefined || value === null || value === '' || value === false) return undefined;
  if (isObject(value) || (!token && typeof value !== 'string'))
    throw new DataError(`${urlLabel(page.url)}: ${path} is not ${token ? 'a token' : 'an address'}`, {
      hint: 'Check paginate.',
    });
  return token ? withParameter(request, param, value) : atLink(first, linkFrom(page.url, value as string));
}

function linkHeaderOf({ headers }: Page): string | undefined {
  return LinkHeader.parse([headers.link ?? []].flat().join(', ')).rel('next')[0]?.uri;
}

/** The value at a path in the envelope, or in the last record, as with `$.data[-1].id`. */
function pointerIn({ envelope, lines, count, url }: Page, written: string, records: string): unknown {
  const [path, last] = [parsePath(written), [...parsePath(records).filter((step) => step !== null), -1]];
  if (count === 0 || !last.every((step, index) => path[index] === step)) return valueAt(envelope, path);
  const record = parseJson(String(lines.subarray(lines.lastIndexOf('\n', -2) + 1)));
  const value = valueAt(record, path.slice(last.length));
  if (value === undefined)
    throw new DataError(`${urlLabel(url)}: there is nothing at ${written}`, { hint: 'Check paginate.' });
  return value;
}

/** A misspelt path looks like the last page, and would drop all the others. */
function refuseEarlyEnd(page: Page, { linkHeader, nextUrl, token, more }: Paging, number: number): void {
  const path = token ?? nextUrl;
  const refuse = (sign: string): never => {
    throw new DataError(`${urlLabel(page.url)}: ${path ?? 'the paging'} leads to no next page, but ${sign}`, {
      hint: 'Check paginate.',
    });
  };
  if (more !== undefined && page.envelope !== undefined) refuse(`${more} is true`);
  if (number > 1 || !(path ? valueAt(page.envelope, parsePath(path)) === undefined : linkHeader)) return;
  const [other] =
    membersOf(page.envelope).find(
      ([name, value]) =>
        /next(?!.?sync)|has.?more/i.test(name) && (value === true || (value && typeof value === 'string')),
    ) ?? [];
  if (other) refuse(`the answer has ${other}`);
  if (linkHeaderOf(page)) refuse('the answer has a Link header that does');
}
