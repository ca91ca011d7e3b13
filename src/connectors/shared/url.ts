import { ConfigError } from '../../support/errors.js';
import { keepSecret } from '../../support/secrets.js';

/** A server's URL in parts, decoded. A part that is left out is undefined. */
export interface ServerUrl {
  scheme: string;
  user?: string;
  password?: string;
  host?: string;
  port?: number;
  /** Without the leading slash. */
  path?: string;
  parameters: URLSearchParams;
}

/** Unlike `URL`, this takes a password as people type it, with spaces, slashes or `#` unescaped. */
const PARTS =
  /^([a-z][a-z\d]*)(?:\+\w+)?:\/\/(?:([^:/?]*)(?::(?!\d+[/?])(.*))?@)?(\[[^\]]*\]|[^:/?@]*)(?::(\d+))?(?:\/([^?]*))?(?:\?(.*))?$/is;

function decoded(part: string | undefined): string | undefined {
  return (
    part?.replace(/(%[\da-f]{2})+/gi, (escapes) => Buffer.from(escapes.replaceAll('%', ''), 'hex').toString()) ||
    undefined
  );
}

export function parseServerUrl(url: string): ServerUrl {
  const [, scheme, user, typed, host, port, path, query] = PARTS.exec(url) ?? [];
  if (scheme === undefined)
    throw new ConfigError(`${url} is not a URL`, { hint: 'Write it as scheme://user:password@host:port/path.' });
  const parameters = new URLSearchParams(query?.replaceAll('+', '%2B'));
  const password = parameters.get('password') || decoded(typed);
  // A password that is also the user's name or the scheme would blank those out of every message, and so give itself away.
  if (![scheme, user, path].some((part) => part?.includes(password ?? ''))) keepSecret(password);
  return {
    scheme: scheme.toLowerCase(),
    user: decoded(user),
    password,
    host: decoded(host?.replace(/^\[|\]$/g, '')),
    port: port === undefined ? undefined : Number(port),
    path: decoded(path),
    parameters,
  };
}
