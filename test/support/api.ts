import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

/**
 * An HTTP server on loopback. `answer` gets `{ url, query, headers, body }` and the response. What it returns is sent,
 * as JSON unless it is text or bytes; if it returns nothing, it has answered itself.
 */
export async function serve(answer, create = createServer, scheme = 'http') {
  const requests = [];
  const server = create(async (incoming, response) => {
    const url = new URL(incoming.url, origin);
    const { headers, method } = incoming;
    const request = { url, method, headers, query: Object.fromEntries(url.searchParams), body: await text(incoming) };
    requests.push(request);
    const result = await answer(request, response);
    if (result !== undefined)
      response.end(typeof result === 'string' || Buffer.isBuffer(result) ? result : JSON.stringify(result));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  const origin = `${scheme}://127.0.0.1:${server.address().port}`;
  return { origin, requests };
}

export const PAGINGS = {
  link_header: 'link_header',
  next_url: { nextUrl: '$.links.next' },
  token: { token: '$.next_token', param: 'after' },
  page: { page: 'page' },
  offset: { offset: 'offset', limit: 'limit' },
};

const PAGE_SIZE = 4;

/** One page of `records`, in the way that `paging` names. */
export function pageOf(records, paging: keyof typeof PAGINGS, { url, query }, response) {
  const start = paging === 'page' ? (query.page - 1) * PAGE_SIZE : Number(query.offset ?? query.after ?? 0);
  const [end, next] = [start + PAGE_SIZE, new URL(url)];
  const data = records.slice(start, end);
  next.searchParams.set('after', String(end));
  if (end >= records.length) return { data };
  if (paging === 'link_header') response.setHeader('link', `<${url}>; rel="self", <${next}>; rel="next"`);
  if (paging === 'next_url') return { data, links: { next: next.pathname + next.search } };
  return paging === 'token' ? { next_token: String(end), data } : { data };
}
