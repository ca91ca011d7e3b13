import type { IncomingHttpHeaders } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { isObject, listPaths, parsePath, valueAt } from '../../engine/json/path.js';
import { bytesOf, firstBytes, type SourceFile } from '../files/source.js';
import { linkFrom } from './client.js';
import { NO_RECORDS } from './page.js';
import { signsOf } from './signs.js';

/** Tells a download that is only the first page of a list. */

/** No API's page is larger, and a file that is would be slow to parse twice. */
const LARGEST_PAGE = 2 ** 25;
/** Parameters that say where a page starts. */
const START = /^\$?(page|offset|skip|start)([-_]?(at|index|number|token))?$|^page\[|cursor|after/i;

async function documentIn(file: SourceFile): Promise<unknown> {
  if (file.gzip || (file.size ?? 0) > LARGEST_PAGE) return undefined;
  if (!/^\s*\{/.test((await firstBytes(file)).toString('utf8', 0, 1024))) return undefined;
  try {
    return JSON.parse(String(await buffer(bytesOf(file))).trimStart());
  } catch {
    // It is JSON lines, or else the reader says what is wrong.
    return undefined;
  }
}

/** What says that there is more, if anything does. */
export async function signOfMore(
  url: URL,
  headers: IncomingHttpHeaders,
  file: SourceFile,
): Promise<string | undefined> {
  const envelope = await documentIn(file);
  const lists = listPaths(envelope).map((path) => {
    const steps = parsePath(path);
    return { steps, count: (valueAt(envelope, steps) as unknown[]).length };
  });
  const [list] = lists.sort((a, b) => b.count - a.count);
  const page = { url, headers, ...NO_RECORDS, envelope: list && envelope, count: list?.count ?? 0 };
  const { link, flag, token, mark, total } = signsOf(page, list?.steps ?? [], () => false);
  // A URL that names its page, or has every parameter of the link to the next, asks for one page on purpose.
  const names = link && [...linkFrom(url, link.value).searchParams.keys()];
  if (
    url.searchParams.has('page') ||
    (names?.length && names.every((name) => url.searchParams.has(name))) ||
    /\/page\/\d+\/?$/.test(url.pathname)
  )
    return undefined;
  if (link && flag?.value !== false) return link.place;
  if ([...url.searchParams].some(([name, value]) => START.test(name) && value !== '0')) return undefined;
  // The `done` or `total` of a document that is no page may well be its own.
  if (flag && !/\.done$/.test(flag.place)) return flag.value ? flag.place : undefined;
  if (!total || !list) return (token ?? mark)?.place;
  const isPaged = isObject(envelope) && Object.keys(envelope).some((name) => /pag|limit|offset|skip|start/i.test(name));
  const isCount = isPaged || !/^\$\.(total|count)$/i.test(total.place);
  return isCount && total.value > list.count ? `${total.place} of ${total.value}` : token?.place;
}
