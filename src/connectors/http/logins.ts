import { syntaxFault } from '../../engine/json/infer.js';
import { isObject } from '../../engine/json/path.js';
import { AccessError, DataError } from '../../support/errors.js';
import { keepSecret } from '../../support/secrets.js';
import { type ClientOptions, HttpClient, type Login, readBody } from './client.js';
import { parseHttpUrl } from './location.js';

export function basicLogin(user = '', password = ''): Login {
  const encoded = Buffer.from(`${user}:${password}`).toString('base64');
  keepSecret(encoded);
  return { authorization: async () => `Basic ${encoded}` };
}

export interface ClientCredentials {
  tokenUrl: string;
  clientId: string;
  clientSecret: string;
  scope?: string;
  audience?: string;
}

/** The share of a token's life after which it is renewed. */
const RENEW_AT = 0.9;

/** OAuth2's client-credentials grant. Requests that run side by side share one token. */
export class OAuthLogin implements Login {
  readonly #credentials: ClientCredentials;
  readonly #retry: ClientOptions['retry'];
  #token: { authorization: string; renewAt: number } | undefined;
  #pending: Promise<string> | undefined;

  constructor(credentials: ClientCredentials, retry: ClientOptions['retry']) {
    this.#credentials = credentials;
    this.#retry = retry;
  }

  async authorization(): Promise<string> {
    if (this.#token && performance.now() < this.#token.renewAt) return this.#token.authorization;
    this.#pending ??= this.#logIn().finally(() => {
      this.#pending = undefined;
    });
    return this.#pending;
  }

  renew(refused: string): boolean {
    if (this.#token?.authorization === refused) this.#token = undefined;
    return true;
  }

  async #logIn(): Promise<string> {
    const { clientId, clientSecret } = this.#credentials;
    const asked = performance.now();
    // The standard has every server take the secret in a header, but some take it only in the form.
    const answer = await this.#ask(
      {},
      basicLogin(encodeURIComponent(clientId), encodeURIComponent(clientSecret)),
    ).catch((error: unknown) => {
      if (!(error instanceof AccessError || error instanceof DataError)) throw error;
      return this.#ask({ client_id: clientId, client_secret: clientSecret });
    });
    if (!isObject(answer) || typeof answer.access_token !== 'string')
      throw new AccessError('the answer to the login holds no access_token', { hint: 'Check token_url.' });
    keepSecret(answer.access_token);
    const seconds = Number(answer.expires_in) || Number.POSITIVE_INFINITY;
    this.#token = { authorization: `Bearer ${answer.access_token}`, renewAt: asked + seconds * 1000 * RENEW_AT };
    return this.#token.authorization;
  }

  async #ask(fields: Record<string, string>, login?: Login): Promise<unknown> {
    const { tokenUrl, scope, audience } = this.#credentials;
    const { url } = parseHttpUrl(tokenUrl);
    const form = {
      grant_type: 'client_credentials',
      ...(scope && { scope }),
      ...(audience && { audience }),
      ...fields,
    };
    const headers = { accept: 'application/json', 'content-type': 'application/x-www-form-urlencoded' };
    const client = new HttpClient({ origin: url.origin, login, retry: this.#retry });
    const body = await client
      .fetch({ url, method: 'POST', headers, body: String(new URLSearchParams(form)) }, readBody)
      .finally(() => client.close());
    return syntaxFault(String(body)) ? undefined : JSON.parse(String(body));
  }
}
