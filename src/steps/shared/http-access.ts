import { z } from 'zod';
import { checkPlace } from '../../connectors/http/answer.js';
import type { ClientOptions, Login } from '../../connectors/http/client.js';
import type { parseHttpUrl } from '../../connectors/http/location.js';
import { checkedBy, duration, text } from '../../project/option-types.js';
import { OptionError } from '../../run/graph/step-kind.js';
import { parseDuration } from '../../support/duration.js';
import { isLoginName, keepSecret } from '../../support/secrets.js';

/** The keys of any step that calls an API: its headers, login, rate and retries. */

export const parameterValue = z.union([z.string(), z.number(), z.boolean()]);

const RATE = /^([1-9]\d*) ?\/ ?(s|m|min|h)$/;

export const accessOptions = {
  headers: z.record(z.string(), parameterValue).optional().describe('Request headers, by name.'),
  auth: z
    .object({
      user: text.optional(),
      password: z.string().optional(),
      tokenUrl: text.optional(),
      clientId: text.optional(),
      clientSecret: text.optional(),
      refreshToken: text.optional(),
      scope: text.optional(),
      audience: text.optional(),
      loginUrl: text.optional(),
      body: z.record(z.string(), z.unknown()).optional(),
      token: checkedBy(checkPlace).optional(),
      header: text.optional(),
    })
    .optional()
    .describe(
      'The login: { user, password }; { token_url, client_id } with client_secret or refresh_token, for OAuth2; or { login_url, body, token, header }.',
    ),
  rate: z
    .string()
    .regex(RATE, 'expected a rate such as 10/s, 100/m or 5000/h')
    .optional()
    .describe('The most requests to send, such as 10/s, 100/m or 5000/h.'),
  requestRetry: z
    .object({ attempts: z.int().min(1).optional(), delay: duration.optional(), maxWait: duration.optional() })
    .optional()
    .describe(
      '{ attempts, delay, max_wait } for a request that fails; 6, 500ms and 15m unless set. The delay doubles each time.',
    ),
};

type AccessOptions = z.output<z.ZodObject<typeof accessOptions>>;
type Logins = typeof import('../../connectors/http/logins.js');

/** Checks the keys, and returns what makes the client's options for one run. */
export function accessTo(
  { url, ...inUrl }: ReturnType<typeof parseHttpUrl>,
  options: AccessOptions,
): () => Promise<ClientOptions> {
  const headers = Object.fromEntries(
    Object.entries(options.headers ?? {}).map(([name, value]) => [name.toLowerCase(), String(value).trim()]),
  );
  for (const [name, value] of [...Object.entries(headers), ...url.searchParams])
    if (isLoginName(name)) keepSecret(value.replace(/^(Bearer|Basic|Token) +/i, ''));
  const [, count = 1, unit = ''] = RATE.exec(options.rate ?? '') ?? [];
  const spacing = (parseDuration(`1${unit}`)?.milliseconds ?? 0) / Number(count);
  const client = { origin: url.origin, headers, spacing, retry: options.requestRetry };
  const auth = options.auth ?? (inUrl.user ? inUrl : undefined);
  const loginFrom = auth && loginOf(auth, client);
  return async () => ({ ...client, login: loginFrom?.(await import('../../connectors/http/logins.js')) });
}

function loginOf(auth: NonNullable<AccessOptions['auth']>, client: ClientOptions): (logins: Logins) => Login {
  const { user, password, tokenUrl, clientId, clientSecret, refreshToken, loginUrl, body } = auth;
  const hasOnly = (...names: (keyof typeof auth)[]): boolean =>
    Object.entries(auth).every(([name, value]) => value === undefined || (names as string[]).includes(name));
  if (user && hasOnly('user', 'password')) return (logins) => logins.basicLogin(user, password);
  if (loginUrl && body && hasOnly('loginUrl', 'body', 'token', 'header'))
    return (logins) => logins.requestLogin({ ...auth, loginUrl, body }, client);
  const isOAuth = hasOnly('tokenUrl', 'clientId', 'clientSecret', 'refreshToken', 'scope', 'audience');
  if (tokenUrl && clientId && (clientSecret || refreshToken) && isOAuth)
    return (logins) => logins.oauthLogin({ ...auth, tokenUrl, clientId }, client.retry);
  throw new OptionError(['auth'], 'this is not one kind of login', {
    hint: 'Give user and password; or token_url and client_id, with client_secret or refresh_token; or login_url and body.',
  });
}
