import { type IncomingMessage, STATUS_CODES } from 'node:http';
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
import { withRetries } from '../../support/retry.js';
import { currentScope, pause } from '../../support/scope.js';
import { redact, redactEcho } from '../../support/secrets.js';
import { urlLabel } from './location.js';
import { waitAskedBy } from './rate-limits.js';
import { bodyOf, type HttpRequest, Transport } from './transport.js';

/** Requests with a login, a rate limit, redirects and retries. */

export interface Login {
  /** The header that carries the credential, in lower case. */
  header: string;
  credential(): Promise<string>;
  /** Called when the server refuses a credential, so that the next one is new. */
  renew?(refused: string): void;
}

export interface ClientOptions {
  /** The only origin that gets `headers` and the login. */
  origin: string;
  headers?: Readonly<Record<string, string>>;
  login?: Login;
  /** The least time between two requests, in milliseconds. */
  spacing?: number;
  /** `maxWait` is the longest that a server may ask to be left alone. */
  retry?: { attempts?: number; delay?: number; maxWait?: number };
  /** Messages name just the origin, and do not quote the server, which may repeat the path. */
  hidesPaths?: boolean;
}

/** A failure that the same request may not meet again. */
export class TransientError extends Error {
  /** Milliseconds that the server asked to be left alone. */
  readonly wait: number | undefined;

  constructor(message: string, wait?: number) {
    super(message);
    this.wait = wait;
  }
}

/** An error status that another attempt would not cure. */
export class StatusError extends DataError {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message, { hint: 'Check the address and its parameters.' });
    this.status = status;
  }
}

/** The status with which a server refused a request for good, if that is what the error is. */
export function statusOf(error: unknown): number | undefined {
  const refusal = error instanceof AccessError ? error.cause : error;
  return refusal instanceof StatusError ? refusal.status : undefined;
}

type ResponseReader<T> = (response: IncomingMessage, url: URL) => Promise<T>;

const DEFAULT_RETRY = { attempts: 6, delay: 500, maxDelay: 60_000, maxWait: 15 * 60_000 };
const MAX_REDIRECTS = 10;
const MAX_BODY_BYTES = 256 * 2 ** 20;

export class HttpClient {
  readonly #options: ClientOptions;
  readonly #retry: typeof DEFAULT_RETRY;
  readonly #transport = new Transport();
  /** No request starts before this time. */
  #nextStart = 0;

  constructor(options: ClientOptions) {
    const { attempts = DEFAULT_RETRY.attempts, delay = DEFAULT_RETRY.delay, maxWait } = options.retry ?? {};
    this.#options = options;
    this.#retry = { ...DEFAULT_RETRY, attempts, delay, maxWait: maxWait ?? DEFAULT_RETRY.maxWait };
  }

  /** Gives a successful response to `read`. If its body breaks off, the request is made again. */
  async fetch<T>(request: HttpRequest, read: ResponseReader<T>, attempts = this.#retry.attempts): Promise<T> {
    // A failure that ends the attempts early is handed out of the loop, since a step may still retry it.
    const outcome = await withRetries({ ...this.#retry, attempts }, async (attempt) => {
      try {
        return { value: await this.#follow(request, read) };
      } catch (error) {
        const label = this.#labelOf(request.url);
        const cause = codeOf(error) === 'ECONNRESET' ? 'the answer was cut short' : messageOf(error) || codeOf(error);
        const wait = (error instanceof TransientError && error.wait) || 0;
        const { signal } = currentScope();
        const final = signal.aborted
          ? signal.reason
          : (lastingError(error, label) ?? this.#tooLong(wait, label, cause));
        if (final) return { final };
        this.#holdBack(wait);
        throw new ConnectionError(`${label}: ${cause} (${counted(attempt, 'attempt')})`, {
          hint: 'Check the address and the server.',
        });
      }
    });
    if ('value' in outcome) return outcome.value as T;
    throw outcome.final;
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
      const credential = isOwn ? await login?.credential() : undefined;
      const response = await this.#transport.send({
        ...request,
        headers: {
          ...request.headers,
          ...(isOwn && { ...headers, ...request.originHeaders }),
          ...(login && credential && { [login.header]: credential }),
        },
      });
      const { statusCode: status = 0, headers: answered } = response;
      if (status >= 200 && status < 300) {
        // The quota's last request succeeds, and says when there will be more.
        const wait = waitAskedBy(answered) ?? 0;
        if (wait <= this.#retry.maxWait) this.#holdBack(wait);
        return read(response, request.url).finally(() => response.destroy());
      }
      const text = await readBody(response).then(String, () => '');
      if (status === 401 && credential && mayRenew && login?.renew) {
        login.renew(credential);
        mayRenew = false;
      } else if ([301, 302, 303, 307, 308].includes(status) && answered.location) {
        const url = linkFrom(request.url, answered.location);
        request = status === 303 ? { url, method: 'GET' } : { ...request, url };
        redirects++;
      } else {
        const said = this.#options.hidesPaths ? '' : text;
        throw statusError(response, said, this.#labelOf(request.url), isOwn ? undefined : origin);
      }
    }
    throw new DataError(`${this.#labelOf(first.url)} redirects more than ${MAX_REDIRECTS} times`);
  }

  #labelOf(url: URL): string {
    return this.#options.hidesPaths ? url.origin : urlLabel(url);
  }

  #tooLong(wait: number, label: string, cause = ''): Error | undefined {
    if (wait <= this.#retry.maxWait) return undefined;
    return new ConnectionError(
      `${label}: ${cause}, and asks for a wait of ${counted(Math.ceil(wait / 60_000), 'minute')}`,
      {
        hint: 'Run again then, perhaps with a lower rate, or allow the wait with request_retry.max_wait.',
      },
    );
  }

  /** A wait that the server asks for holds back the other requests too. */
  #holdBack(wait: number): void {
    this.#nextStart = Math.max(this.#nextStart, performance.now() + wait);
  }

  async #waitForTurn(): Promise<void> {
    while (performance.now() < this.#nextStart) await pause(this.#nextStart - performance.now());
    this.#nextStart = performance.now() + (this.#options.spacing ?? 0);
  }
}

export async function withHttpClient<T>(options: ClientOptions, work: (client: HttpClient) => Promise<T>): Promise<T> {
  const client = new HttpClient(options);
  return work(client).finally(() => client.close());
}

/** Resolves an address that a server gave. */
export function linkFrom(base: URL, link: string): URL {
  const url = URL.canParse(link, base.href) ? new URL(link, base) : undefined;
  if (url && /^https?:$/.test(url.protocol)) return url;
  throw new DataError(`${base.origin} leads on to something that is not an http or https address`);
}

function refuseUnsafe({ url, body }: HttpRequest, origin: string): void {
  if (origin.startsWith('https:') && url.protocol === 'http:')
    throw new AccessError(`${origin} leads on to ${url.origin}, which is not encrypted`);
  if (body !== undefined)
    throw new AccessError(`${origin} leads on to ${url.origin}, and the request's body is not sent to another origin`, {
      hint: 'If that is the right server, name it in the step.',
    });
}

/** The error to report, if another attempt would not cure it. */
function lastingError(error: unknown, label: string): unknown {
  const code = codeOf(error) ?? '';
  if (error instanceof RowsmithError || code === 'ENOSPC') return error;
  if (/CERT|SELF_SIGNED|UNABLE_TO_VERIFY/.test(code))
    return new AccessError(`${label}: ${messageOf(error)}`, {
      hint: 'For a private authority, put the path of its certificate in NODE_EXTRA_CA_CERTS.',
    });
  return /^ERR_INVALID/.test(code) ? new ConfigError(`${label}: ${messageOf(error)}`) : undefined;
}

function statusError(response: IncomingMessage, body: string, label: string, loginOrigin: string | undefined): Error {
  const { statusCode: status = 0, statusMessage, headers } = response;
  const said = /^\s*</.test(body) ? '' : quoteAnswer(body);
  // A gap in a phrase that everyone knows would give the secret away.
  const phrase = statusMessage === STATUS_CODES[status] ? statusMessage : quoteAnswer(statusMessage ?? '');
  const message = `the server answered ${`${status} ${phrase}`.trim()}${said && `: ${said}`}`;
  const wait = waitAskedBy(headers);
  // Some servers answer 403 when a rate limit is passed.
  if (status === 408 || status === 429 || status >= 500 || (status === 403 && wait !== undefined))
    return new TransientError(message, wait);
  const refusal = new StatusError(status, `${label}: ${message}`);
  if (![401, 403, 407].includes(status)) return refusal;
  return new AccessError(refusal.message, {
    hint: loginOrigin ? `The login is sent only to ${loginOrigin}.` : 'Check the login and its rights.',
    cause: refusal,
  });
}

/** The start of a server's text, for a message. Secrets are hidden first, so that none is cut in half and missed. */
export function quoteAnswer(text: string): string {
  return redactEcho(withoutEscapes(redact(text.slice(0, 20_000))))
    .replace(/[\s\p{Cc}]+/gu, ' ')
    .trim()
    .slice(0, 200);
}

/** A server that repeats a secret may escape any of its characters, as JSON, HTML or a URL allows. */
const withoutEscapes = (text: string): string =>
  text
    .replace(/\\+u([\da-f]{4})|&#x([\da-f]{1,4});|&#(\d{1,4});/gi, (_, json, hex, decimal) =>
      String.fromCharCode(decimal ? Number(decimal) : Number.parseInt(json ?? hex, 16)),
    )
    .replace(/\\+\//g, '/')
    .replaceAll('&amp;', '&')
    .replace(/%[\da-f]{2}/gi, (code) => code.toUpperCase());

export const readBody = async (response: IncomingMessage): Promise<Buffer> => Buffer.concat(await readChunks(response));

export async function readChunks(response: IncomingMessage): Promise<Buffer[]> {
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
  return chunks;
}
