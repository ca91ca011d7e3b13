import { type Agent, type IncomingMessage, Agent as PlainAgent, request as plainRequest } from 'node:http';
import { Agent as TlsAgent, request as tlsRequest } from 'node:https';
import { pipeline, type Readable } from 'node:stream';
import { createBrotliDecompress, createUnzip } from 'node:zlib';
import { getProxyForUrl } from 'proxy-from-env';
import { currentScope } from '../../support/scope.js';

/** One HTTP exchange, through the proxy that the environment names. */

export interface HttpRequest {
  url: URL;
  method: 'GET' | 'POST';
  headers?: Readonly<Record<string, string>>;
  /** Sent only to the client's own origin. */
  originHeaders?: Readonly<Record<string, string>>;
  body?: string;
}

const SILENCE_LIMIT = 120_000;

export class Transport {
  readonly #agents = new Map<string, Promise<Agent>>();

  async send({ url, method, headers, body }: HttpRequest): Promise<IncomingMessage> {
    const [isTls, proxy] = [url.protocol === 'https:', getProxyForUrl(url.href)];
    const route = url.protocol + proxy;
    if (!this.#agents.has(route)) this.#agents.set(route, agentFor(isTls, proxy));
    const options = {
      method,
      agent: await this.#agents.get(route),
      headers: { 'user-agent': 'rowsmith', 'accept-encoding': 'gzip, br', ...headers },
      signal: currentScope().signal,
      timeout: SILENCE_LIMIT,
    };
    return new Promise((resolve, reject) => {
      const request = (isTls ? tlsRequest : plainRequest)(url, options, resolve);
      request.on('timeout', () => request.destroy(new Error(`nothing came for ${SILENCE_LIMIT / 1000} s`)));
      request.on('error', reject).end(body);
    });
  }

  async close(): Promise<void> {
    for (const agent of await Promise.allSettled(this.#agents.values()))
      if (agent.status === 'fulfilled') agent.value.destroy();
  }
}

async function agentFor(isTls: boolean, proxy: string): Promise<Agent> {
  const options = { keepAlive: true };
  if (!proxy) return isTls ? new TlsAgent(options) : new PlainAgent(options);
  return isTls
    ? new (await import('https-proxy-agent')).HttpsProxyAgent(proxy, options)
    : new (await import('http-proxy-agent')).HttpProxyAgent(proxy, options);
}

/** The body without its content encoding. It fails if the connection or the compressed data ends early. */
export function bodyOf(response: IncomingMessage): Readable {
  const encoding = response.headers['content-encoding']?.toLowerCase() ?? '';
  if (!/^(br|(x-)?gzip|deflate)$/.test(encoding)) return response;
  return pipeline(response, encoding === 'br' ? createBrotliDecompress() : createUnzip(), () => {});
}
