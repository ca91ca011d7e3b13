import { createHash, timingSafeEqual } from 'node:crypto';
import type { MiddlewareHandler } from 'hono';

const LOOPBACK = /^(localhost|127(\.\d{1,3}){3}|::1|\[::1\])$/i;

export const isLoopback = (host: string): boolean => LOOPBACK.test(host);

const digest = (text: string): Buffer => createHash('sha256').update(text).digest();

/**
 * Refuses requests from other sites' pages. Without a token, a Host that is not loopback means DNS rebinding. With a
 * token any Host is allowed, since such a page would not have the token.
 */
export function sameSiteOnly(hasToken: boolean): MiddlewareHandler {
  return async (c, next) => {
    const host = c.req.header('host') ?? '';
    const origin = c.req.header('origin');
    if (!hasToken && !isLoopback(host.replace(/:\d+$/, ''))) return c.json({ detail: 'this Host is not served' }, 403);
    const isFetchedFromElsewhere = /site$/.test(c.req.header('sec-fetch-site') ?? '') && c.req.path !== '/';
    if (isFetchedFromElsewhere || (origin !== undefined && origin.replace(/^https?:\/\//, '') !== host))
      return c.json({ detail: 'requests from other sites are refused' }, 403);
    return next();
  };
}

export function needsToken(token: string): MiddlewareHandler {
  return async (c, next) => {
    const given = digest(c.req.header('authorization') ?? '');
    // The page encodes it, since a header cannot hold every character.
    if ([token, encodeURIComponent(token)].some((form) => timingSafeEqual(given, digest(`Bearer ${form}`))))
      return next();
    return c.json({ detail: 'the token is missing or wrong', hint: 'It is the value of ROWSMITH_TOKEN.' }, 401);
  };
}
