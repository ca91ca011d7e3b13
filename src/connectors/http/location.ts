import { ConfigError } from '../../support/errors.js';
import { isLoginName, keepSecret } from '../../support/secrets.js';
import { parseServerUrl } from '../shared/url.js';

export const isHttp = (location: string): boolean => /^https?:\/\//i.test(location);

/** What messages call a URL. Its query is left out, since that may hold a key. */
export const urlLabel = (url: URL): string => url.origin + url.pathname.replaceAll('%7B', '{').replaceAll('%7D', '}');

/** A URL as a user wrote it, and apart from it any login that it holds. */
export function parseHttpUrl(written: string): { url: URL; user?: string; password?: string } {
  if (!isHttp(written) || !URL.canParse(written))
    throw new ConfigError('this is not an http or https URL', {
      hint: 'Write it as https://host/path. In a password, write / as %2F and # as %23.',
    });
  const url = new URL(written);
  const { user, password } = parseServerUrl(`http://${url.username}:${url.password}@host`);
  [url.username, url.password] = ['', ''];
  for (const [name, value] of url.searchParams) if (isLoginName(name)) keepSecret(value);
  return { url, user, password };
}
