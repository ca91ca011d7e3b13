import type { IncomingHttpHeaders } from 'node:http';
import { isObject, parsePath, valueAt } from '../../engine/json/path.js';

/** A place in an answer is written as a path into its body, as `header:NAME` or as `cookie:NAME`. */

const OUTSIDE_BODY = /^(header|cookie): ?([\w.-]+)$/;

export function checkPlace(place: string): void {
  if (!OUTSIDE_BODY.test(place)) parsePath(place);
}

export const isInBody = (place: string): boolean => !OUTSIDE_BODY.test(place);

/** The cookies that an answer sets, as `name=value`. */
export const cookiesOf = (headers: IncomingHttpHeaders): string[] =>
  (headers['set-cookie'] ?? []).map((cookie) => cookie.replace(/;.*/s, '').trim());

/** Undefined if there is nothing at the place. */
export function valueIn(headers: IncomingHttpHeaders, body: unknown, place: string): unknown {
  const [, kind, name = ''] = OUTSIDE_BODY.exec(place) ?? [];
  if (!kind) return valueAt(body, parsePath(place));
  if (kind === 'header') return headers[name.toLowerCase()];
  return cookiesOf(headers)
    .findLast((cookie) => cookie.startsWith(`${name}=`))
    ?.slice(name.length + 1);
}

export const charsetOf = (headers: IncomingHttpHeaders): string | undefined =>
  /charset="?([\w-]+)/i.exec(headers['content-type'] ?? '')?.[1];

export const localName = (name: string): string => name.slice(name.indexOf(':') + 1);

/** `record`, `ListRecords/record` and `$.ListRecords.record` all name the end of an element's path. */
export const xmlSteps = (path: string): string[] =>
  path.replace(/^\$/, '').split(/[./]/).filter(Boolean).map(localName);

/** The first element or attribute whose path ends in these steps. */
export function findInXml(node: unknown, steps: readonly string[]): unknown {
  if (!isObject(node)) return undefined;
  const here = steps.reduce((value: unknown, step) => (isObject(value) ? value[step] : undefined), node);
  return Object.values(node).reduce((found, child) => found ?? findInXml(child, steps), here);
}
