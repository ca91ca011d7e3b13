import LinkHeader from 'http-link-header';
import { isObject, type PathStep } from '../../engine/json/path.js';
import type { Page } from './page.js';

/** What an answer says about further pages, under the names that APIs commonly use. */

export interface Sign<T> {
  /** Where it stands, for messages. */
  place: string;
  value: T;
}

export interface Signs {
  link?: Sign<string>;
  /** A token or number for the next page. */
  token?: Sign<unknown>;
  /** A token that some APIs give on the last page too, so that it counts only where nothing else tells. */
  mark?: Sign<unknown>;
  /** True if there is more, whichever way round the flag is. */
  flag?: Sign<boolean>;
  total?: Sign<number>;
  pages?: Sign<number>;
}

/** Names are compared in lower case, without punctuation. */
const NEXT =
  /^(odata|hydra|x|xms)?(next(page|records|results|batch)?(link|ur[li]|href|path|token|cursor|offset|marker|key|start(index)?|index|id|num(ber)?|no)?|continuation(token)?|resumptiontoken|sforcelocator|lastevaluatedkey)$/;
const MARK =
  /^x?((search|start|starting)?after|(page|paging|pagination|scroll|end|after|forward|resume)(token|cursor|key|state)|scroll(id)?|marker|bookmark|continue)$/;
const MORE =
  /^(x?has(more|next)(pages?|results|items|records|data)?|more(records|results|items)?(available|incollection)?|(is)?truncated|incompleteresults|exceededtransferlimit)$/;
const LAST = /^((is)?last(page|batch)?|done|endof(stream|list|results))$/;
const TOTAL =
  /^((x|xwp|xpagination|hydra)?total(num(ber)?(of)?)?(record|result|element|entrie|item|row|hit|object|matche)?s?(count|size)?|odatacount|numfound|nbhits|completelistsize|numberofrecords)$/;
/** The number of all records, or of those on this page. */
const COUNT = /^(x?pagination|(record|result|item|row)s?)?count$|^num(ber)?(of)?(records|results|items|rows)$/;
const PAGES = /^(x|xwp|xpagination)?(totalpages?|(total)?pages?count|pages|lastpage|n(b|um|umber)(of)?pages)$/;
/** Objects that describe the list. Elsewhere a total may be a sum of money. */
const ABOUT_THE_LIST = /^$|meta|pag|link|info|cursor|result|resumption|total|^\d+$/;
/** Members that stand for their object, as in `_links.next.href` or `hits.total.value`. */
const OWN_VALUE = /^(href|ur[li]|link|path|value|text|after|cursor|token|offset|page|start)$/;
const ADDRESS = /^(https?:\/\/|\.{0,2}\/|\?|[\w$./-]+\?[^=]+=)/i;
const MAX_DEPTH = 8;

const plain = (name: PathStep = ''): string =>
  String(name)
    .toLowerCase()
    .replace(/[^a-z\d]/g, '');

/** Unless it `isSurelyFlag`, 1 may be a number and `no` a text. */
export function flagOf(value: unknown, isSurelyFlag: boolean): boolean | undefined {
  const [, yes, no] =
    (isSurelyFlag ? /^(?:(true|1|y|yes)|(false|0|n|no))$/i : /^(?:(true)|(false))$/i).exec(String(value)) ?? [];
  return yes || no ? Boolean(yes) : undefined;
}

export const saysLast = (place: string): boolean => LAST.test(plain(place.split('.').at(-1)));

export function linkHeaderOf({ headers }: Pick<Page, 'headers'>): string | undefined {
  return headers.link && LinkHeader.parse([headers.link].flat().join(', ')).rel('next')[0]?.uri;
}

/** `records` is their path. `isAsked` tells a `count` that just repeats the page size of the request. */
export function signsOf(page: Page, records: readonly PathStep[], isAsked: (count: number) => boolean): Signs {
  const signs: Signs = {};
  let count: Sign<number> | undefined;
  let [isEstimate, hasNoNext] = [false, false];
  const note = (name: string, place: string, value: unknown, isAboutList = true): void => {
    const number = isAboutList && /^\d+$/.test(String(value)) ? Number(value) : undefined;
    const flag = flagOf(value, /^x?has/.test(name));
    if (flag !== undefined) {
      isEstimate ||= flag && /^total.*estimated$/.test(name);
      if (MORE.test(name) || NEXT.test(name) || LAST.test(name)) {
        const more = flag !== LAST.test(name);
        if (!signs.flag?.value) signs.flag = { place, value: more };
      }
    } else if (NEXT.test(name)) {
      if (typeof value === 'string' && ADDRESS.test(value) && !/token|cursor/.test(name))
        signs.link ??= { place, value };
      else if (value && !/^(null|0|-1)$/.test(String(value))) signs.token ??= { place, value };
      else hasNoNext = true;
    } else if (MARK.test(name)) {
      const isSign = isAboutList && page.count > 0;
      if (isSign && value && !/^(null|0|-1)$/.test(String(value))) signs.mark ??= { place, value };
    } else if (name === 'before') {
      // Nothing comes before a first page, so the pair is a range, a change, or cursors that every page has.
      if (value) hasNoNext = true;
    } else if (number === undefined) {
      // Airtable's token, and Square's. Beside no records, a cursor is only where a later run may go on.
      const isToken = name === 'offset' || (name === 'cursor' && page.count > 0);
      if (isToken && isAboutList && value && typeof value === 'string') signs.token ??= { place, value };
    } else if (TOTAL.test(name)) signs.total ??= { place, value: number };
    else if (PAGES.test(name)) signs.pages ??= { place, value: number };
    else if (COUNT.test(name) && !isAsked(number)) count ??= { place, value: number };
  };
  const visit = (value: unknown, path: readonly PathStep[]): void => {
    const shared = path.findIndex((step, index) => step !== records[index]);
    // An XML envelope is all about the list.
    const aside = page.isXml || shared < 0 ? [] : path.slice(shared, -1);
    const [parent, name] = [plain(path.at(-2)), plain(path.at(-1))];
    if (!isObject(value) && !Array.isArray(value)) {
      const isOwn = OWN_VALUE.test(name) && (NEXT.test(parent) || TOTAL.test(parent));
      const isAboutList = aside.every((step) => ABOUT_THE_LIST.test(plain(step)));
      note(isOwn ? parent : name, placeOf(path), value, isAboutList);
    } else if (isObject(value) && NEXT.test(name) && name.endsWith('key')) {
      // DynamoDB's token is the last record's key.
      if (Object.keys(value).length > 0) signs.token ??= { place: placeOf(path), value };
    } else if (Array.isArray(value) && MARK.test(name)) {
      if (!isObject(value[0])) note(name, placeOf(path), value.join(), aside.length === 0);
    } else if (isObject(value) && (value.rel ?? value.relation) === 'next') {
      note('next', placeOf(path), value.href ?? value.url ?? value.uri);
    } else if (
      path.length < MAX_DEPTH &&
      (shared < 0 || page.isXml || ABOUT_THE_LIST.test(name) || isPlain(value, path))
    ) {
      for (const [key, inner] of Object.entries(value))
        visit(inner, [...path, Array.isArray(value) ? Number(key) : key]);
    }
  };

  const linked = linkHeaderOf(page);
  if (linked) signs.link = { place: 'a Link header', value: linked };
  visit(page.envelope, []);
  for (const [name, value] of Object.entries(page.headers)) note(plain(name), `header:${name}`, value);
  // ASP.NET's habit is one header that holds JSON.
  for (const [, name, value] of String(page.headers['x-pagination']).matchAll(/"(\w+)": ?(\w+)/g))
    note(plain(name), 'header:x-pagination', value);
  const [, size] = /^(?!bytes).*\/(\d+)$/.exec(page.headers['content-range'] ?? '') ?? [];
  if (size) signs.total = { place: 'header:content-range', value: Number(size) };
  return { ...signs, mark: hasNoNext ? undefined : signs.mark, total: isEstimate ? undefined : (signs.total ?? count) };
}

/** Another list has paging of its own, and so has an object that holds one. */
const isPlain = (value: object, path: readonly PathStep[]): boolean =>
  isObject(value) &&
  (NEXT.test(plain(path.at(-1))) || !Object.values(value).some((inner) => Array.isArray(inner) && isObject(inner[0])));

const placeOf = (path: readonly PathStep[]): string =>
  `$${path.map((step) => (typeof step === 'number' ? `[${step}]` : /^[\w@-]+$/.test(`${step}`) ? `.${step}` : `['${step}']`)).join('')}`;
