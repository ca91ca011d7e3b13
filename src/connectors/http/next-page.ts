import { isObject, parsePath, valueAt } from '../../engine/json/path.js';
import { parseJson } from '../../engine/json/text.js';
import { DataError } from '../../support/errors.js';
import { isLoginName } from '../../support/secrets.js';
import { findInXml, isInBody, valueIn, xmlSteps } from './answer.js';
import { linkFrom } from './client.js';
import { urlLabel } from './location.js';
import type { Page } from './page.js';
import { type ApiRequest, atLink, withParameter, withQuery } from './request.js';
import { linkHeaderOf, type Signs } from './signs.js';

/** Paging in which each answer points to the next, by a link or a token. */

/** At most one of: `linkHeader`; `nextUrl`; `token` with `param` or `header`; `page`; `offset`. */
export interface Paging {
  /** The first answer is all that is wanted. */
  none?: boolean;
  linkHeader?: boolean;
  nextUrl?: string;
  token?: string;
  param?: string;
  header?: string;
  page?: string;
  offset?: string;
  limit?: string;
  /** The place of a flag that is false on the last page, or of one that is true there. */
  more?: string;
  last?: string;
  /** The place of the number of records; false if the answer has none that can be trusted. */
  total?: string | false;
  maxPages?: number;
}

export const pagingError = (url: URL, message: string, hint = 'Check paginate.'): DataError =>
  new DataError(`${urlLabel(url)}: ${message}`, { hint });

/** The value at a place in the headers, in the envelope, or in the last record, as with `$.data[-1].id`. */
export function valueOn(page: Page, place: string, records = '$'): unknown {
  const { headers, envelope, lines, count } = page;
  if (!isInBody(place)) return valueIn(headers, envelope, place);
  if (page.isXml) {
    const found = findInXml(envelope, xmlSteps(place));
    return isObject(found) ? (found.text ?? '') : found;
  }
  const [path, last] = [parsePath(place), [...parsePath(records).filter((step) => step !== null), -1]];
  if (count === 0 || !last.every((step, index) => path[index] === step)) return valueAt(envelope, path);
  const record = parseJson(String(lines.subarray(lines.lastIndexOf('\n', -2) + 1)));
  const value = valueAt(record, path.slice(last.length));
  if (value === undefined) throw pagingError(page.url, `there is nothing at ${place}`);
  return value;
}

/** The token or address at a place, or undefined where an API would mean that there is none. */
export function pointerOn(page: Page, place: string, records: string | undefined): unknown {
  const value = valueOn(page, place, records);
  if (value === null || value === '' || value === false || (value === 'null' && !isInBody(place))) return undefined;
  if (isObject(value)) throw pagingError(page.url, `${place} is an object, not a token or an address`);
  return value;
}

const isOaiPmh = ({ isXml, envelope }: Page): boolean => Boolean(isXml && valueAt(envelope, ['OAI-PMH']));

/** The request that a page points to. With no way of paging named, that is any next link to the same origin. */
export function pointedTo(
  page: Page,
  signs: Signs,
  { first, last }: { first: ApiRequest; last: ApiRequest },
  { linkHeader, nextUrl, token, param = '', header }: Paging,
  records: string | undefined,
): ApiRequest | undefined {
  if (isOaiPmh(page)) return resumed(first, pointerOn(page, 'resumptionToken', records));
  if (token) {
    const value = pointerOn(page, token, records);
    if (value === undefined) return undefined;
    return header ? { ...last, headers: { [header.toLowerCase()]: String(value) } } : withParameter(last, param, value);
  }
  const found = signs.flag?.value === false ? undefined : signs.link?.value;
  const link = nextUrl ? pointerOn(page, nextUrl, records) : linkHeader ? linkHeaderOf(page) : found;
  if (!link) return undefined;
  if (typeof link !== 'string') throw pagingError(page.url, `${nextUrl} is not an address`);
  const url = linkFrom(page.url, link);
  return nextUrl || linkHeader || url.origin === first.url.origin ? atLink(first, url) : undefined;
}

/** OAI-PMH allows nothing but the verb beside its token. */
function resumed(first: ApiRequest, token: unknown): ApiRequest | undefined {
  if (token === undefined) return undefined;
  const kept = [...first.url.searchParams].filter(([name]) => name === 'verb' || isLoginName(name));
  const bare = Object.assign(new URL(first.url), { search: String(new URLSearchParams(kept)) });
  return { ...first, url: withQuery(bare, 'resumptionToken', [token]) };
}

const COUNTER = /page|offset|skip|start|^(p|from)$/i;

/** Whether a link or token merely counts pages or records, so that records can shift past it. */
export function isCounting(request: ApiRequest, next: ApiRequest, token: unknown, received: number): boolean {
  if (/^\d+$/.test(String(token)) && [received, received + 1, 1, 2].includes(Number(token))) return true;
  if (/\/page\/\d+\/?$/.test(next.url.pathname)) return true;
  return [...next.url.searchParams].some(
    ([name, value]) =>
      /^\d+$/.test(value) &&
      value !== request.url.searchParams.get(name) &&
      (COUNTER.test(name) || Number(value) === received),
  );
}
