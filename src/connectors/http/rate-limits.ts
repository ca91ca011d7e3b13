import type { IncomingHttpHeaders } from 'node:http';
import { valueAt } from '../../engine/json/path.js';

/** How servers say that a client must wait, and for how long. Waits are in milliseconds. */

const PREFIXES = ['x-ratelimit-', 'x-rate-limit-', 'ratelimit-'];
/** A reset above this many seconds is an instant since 1970, and not a length of time. */
const EPOCH_SECONDS = 1e9;

/** The server's clock when it answered, rounded down. It may differ from ours. */
export const serverTime = ({ date }: IncomingHttpHeaders): number => Date.parse(date ?? '') || Date.now();

/** What `Retry-After` asks for, or else the time until a quota that is used up is reset. */
export function waitAskedBy(headers: IncomingHttpHeaders): number | undefined {
  const text = headers['retry-after'] ?? resetOfSpentQuota(headers);
  if (text === undefined) return undefined;
  const number = /^[\d.]+$/.test(text) ? Number(text) : undefined;
  if (number !== undefined && number < EPOCH_SECONDS) return number * 1000;
  const instant = number === undefined ? Date.parse(text) : number < EPOCH_SECONDS * 1000 ? number * 1000 : number;
  return Number.isNaN(instant) ? undefined : Math.max(0, instant - serverTime(headers));
}

function resetOfSpentQuota(headers: IncomingHttpHeaders): string | undefined {
  const prefix = PREFIXES.find((one) => Number.parseFloat(String(headers[`${one}remaining`])) < 1);
  if (prefix) return (headers[`${prefix}reset-after`] ?? headers[`${prefix}reset`]) as string | undefined;
  // The IETF's single header, in its earlier and later drafts.
  return /\b(?:r|remaining)=0\b[^"]*?\b(?:t|reset)=(\d+)/.exec(String(headers.ratelimit))?.[1];
}

/** Whether a GraphQL error is a rate limit: GitHub names it in `type`, and Shopify and others in `extensions.code`. */
export const isThrottling = (error: unknown): boolean =>
  [['type'], ['code'], ['extensions', 'code']].some((path) =>
    /^(throttled|rate_?limit(ed|_exceeded)?|too_many_requests)$/i.test(String(valueAt(error, path))),
  );

/** The time until a bucket of query costs, as Shopify reports it, holds enough again. */
export function refillTime(answer: unknown): number | undefined {
  const cost = (...path: string[]): number => Number(valueAt(answer, ['extensions', 'cost', ...path]));
  const lacking = cost('requestedQueryCost') - cost('throttleStatus', 'currentlyAvailable');
  const wait = (lacking / cost('throttleStatus', 'restoreRate')) * 1000;
  return Number.isFinite(wait) && wait > 0 ? wait : undefined;
}
