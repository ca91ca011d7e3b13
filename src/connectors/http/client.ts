import type { IncomingMessage } from 'node:http';
import {
  AccessError,
  ConfigError,
  ConnectionError,
  codeOf,
  DataError,
  messageOf,
  RowsmithError,
} from '../../support/errors.js';
import { counted } from '../../support/messages.js';
import { currentScope, pause } from '../../support/scope.js';
import { redact } from '../../support/secrets.js';
import { urlLabel } from './location.js';
import { bodyOf, type HttpRequest, Transport } from './transport.js';

/** Requests with a login, a rate limit, redirects and retries. */

export interface Login {
  authorization(): Promise<string>;
  /** Called when the server refuses an authorization. True if the next one will be new. */
  renew?(refused: string): boolean;
}

export interface ClientOptions {
  /** The only origin that gets `headers` and the login. */
  origin: string;
  headers?: Readonly<Record<string, string>>;
  login?: Login;
  /** The least time between two requests, in milliseconds. */
  spacing?: number;
  retry?: { attempts?: number; delay?: number };
}

/** A failure that the same request may not meet again. */
export class TransientError extends Error {
  /** Milliseconds that the server asked to be left alone. */
  retryAfter: number | undefined;
}

type ResponseReader<T> = (response: IncomingMessage, url: URL) => Promise<T>;

const DEFAULT_RETRY = { attempts: 6, delay: 500 };
const MAX_DELAY = 60_000;
const MAX_RETRY_AFTER = 15 * 60_000;
const MAX_REDIRECTS = 10;
const MAX_BODY_BYTES = 256 * 2 ** 20;

export class HttpClient {
  readonly #options: ClientOptions;
  readonly #transport = new Transport();
  /** No request starts before this time. */
  #nextStart = 0;

  constructor(options: ClientOptions) {
    this.#options = options;
  }

  /** Gives a successful response to `read`. If its body breaks off, the request is made again. */
  async fetch<T>(request: HttpRequest, read: ResponseReader<T>): Promise<T> {
    const { attempts = DEFAULT_RETRY.attempts, delay = DEFAULT_RETRY.delay } = this.#options.retry ?? {};
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.#follow(request, read);
      } catch (error) {
        currentScope().signal.throwIfAborted();
        const label = urlLabel(request.url);
        throwIfLasting(error, label);
        const asked = error instanceof TransientError ? error.retryAfter : undefined;
        const cause = codeOf(error) === 'ECONNRESET' ? 'the answer was cut short' : messageOf(error) || codeOf(error);
        if (asked !== undefined && asked > MAX_RETRY_AFTER)
          throw new ConnectionError(`${label}: ${cause}, and asks for a wait of ${Math.ceil(asked / 60_000)} minutes`, {
            hint: 'Run again then, perhaps with a lower rate.',
          });
        if (attempt >= attempts)
          throw new ConnectionError(`${label}: ${cause} (${counted(attempt, 'attempt')})`, {
            hint: 'Check the address and the server.',
          });
        // A wait that the server asks for holds back the other requests too.
        if (asked) this.#nextStart = Math.max(this.#nextStart, performance.now() + asked);
        else await pause(Math.min(delay * 2 ** (attempt - 1), MAX_DELAY));
      }
    }
  }

  close(): Promise<void> {
    return this.#transport.close();
  }

  async #follow<T>(first: HttpRequest, read: ResponseReader<T>): Promise<T> {
    const { origin, headers, login } = this.#options;
    let [request, mayRenew] = [first, true];
    for (let redirects = 0; redirects <= MAX_REDIRECTS; ) {
      const isOwn = request.url.origin === origin;
      if (!isOwn) refuseUnsafe(request, origin);
      await this.#waitForTurn();
      const authorization = isOwn ? await login?.authorization() : undefined;
      const response = await this.#transport.send({
        ...request,
        headers: { ...request.headers, ...(isOwn && headers), ...(authorization && { authorization }) },
      });
      const { statusCode: status = 0, headers: answered } = response;
      if (status >= 200 && status < 300) return read(response, request.url).finally(() => response.destroy());
      const text = await readBody(response).then(String, () => '');
      if (status === 401 && authorization && mayRenew && login?.renew?.(authorization)) mayRenew = false;
      else if ([301, 302, 303, 307, 308].includes(status) && answered.location) {
        const url = linkFrom(request.url, answered.location);
        request = status === 303 ? { url, method: 'GET' } : { ...request, url };
        redirects++;
      } else throw statusError(response, text, request.url, isOwn ? undefined : origin);
    }
    throw new DataError(`${urlLabel(first.url)} redirects more than ${MAX_REDIRECTS} times`);
  }

  async #waitForTurn(): Promise<void> {
    while (performance.now() < this.#nextStart) await pause(this.#nextStart - performance.now());
    this.#nextStart = performance.now() + (this.#options.spacing ?? 0);
  }
}

/** Resolves an address that a server gave. */
export function linkFrom(base: URL, link: string): URL {
  const url = URL.canParse(link, base.href) ? new URL(link, base) : undefined;
  if (url && /^https?:$/.test(url.protocol)) return url;
  throw new DataError(`${urlLabel(base)} leads on to something that is not an http or https address`);
}

function refuseUnsafe({ url, body }: HttpRequest, origin: string): void {
  if (origin.startsWith('https:') && url.protocol === 'http:')
    throw new AccessError(`${origin} leads on to ${url.origin}, which is not encrypted`);
  if (body !== undefined)
    throw new AccessError(`${origin} leads on to ${url.origin}, and the request's body is not sent to another origin`, {
      hint: 'If that is the right server, name it in the step.',
    });
}

/** Throws the errors that another attempt would not cure. */
function throwIfLasting(error: unknown, label: string): void {
  const code = codeOf(error) ?? '';
  if (error instanceof RowsmithError || code === 'ENOSPC') throw error;
  if (/CERT|SELF_SIGNED|UNABLE_TO_VERIFY/.test(code))
    throw new AccessError(`${label}: ${messageOf(error)}`, {
      hint: 'For a private authority, put the path of its certificate in NODE_EXTRA_CA_CERTS.',
    });
  if (/^ERR_INVALID/.test(code)) throw new ConfigError(`${label}: ${messageOf(error)}`);
}

function statusError(response: IncomingMessage, body: string, url: URL, loginOrigin: string | undefined): Error {
  const { statusCode: status = 0, statusMessage, headers } = response;
  const said = /^\s*</.test(body) ? '' : quoteAnswer(body);
  const message = `the server answered ${`${status} ${statusMessage}`.trim()}${said && `: ${said}`}`;
  const retryAfter = retryAfterOf(headers);
  // Some servers answer 403 when a rate limit is passed.
  if (status === 408 || status === 429 || status >= 500 || (status === 403 && retryAfter !== undefined))
    return Object.assign(new TransientError(message), { retryAfter });
  if (![401, 403, 407].includes(status))
    return new DataError(`${urlLabel(url)}: ${message}`, { hint: 'Check the address and its parameters.' });
  return new AccessError(`${urlLabel(url)}: ${message}`, {
    hint: loginOrigin ? `The login is sent only to ${loginOrigin}.` : 'Check the login and its rights.',
  });
}

/** The start of a server's text, for a message. Secrets are hidden first, so that none is cut in half and missed. */
export function quoteAnswer(text: string): string {
  return redact(text.slice(0, 20_000))
    .replace(/[\s\p{Cc}]+/gu, ' ')
    .trim()
    .slice(0, 200);
}

function retryAfterOf({ 'retry-after': value, date }: IncomingMessage['headers']): number | undefined {
  if (value === undefined) return undefined;
  const wait = /^[\d.]+$/.test(value)
    ? Number(value) * 1000
    : Date.parse(value) - (Date.parse(date ?? '') || Date.now());
  return Number.isNaN(wait) ? undefined : Math.max(0, wait);
}

export async function readBody(response: IncomingMessage): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of bodyOf(response) as AsyncIterable<Buffer>) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes > MAX_BODY_BYTES)
      throw new DataError('an answer is larger than the limit of 256 MiB', {
        hint: 'Ask for smaller pages, or fetch it with a read step.',
      });
  }
  return Buffer.concat(chunks, bytes);
}
