import { ConfigError } from '../../support/errors.js';
import { isSecretName, keepSecret } from '../../support/secrets.js';

/** A URL; or fields such as `host` and `password`, as an object or as a list of keys and values. */
export type Credentials = string | Readonly<Record<string, unknown>> | readonly { key: string; value: unknown }[];

type Fields = Record<string, unknown>;

const isGiven = (value: unknown): boolean => value !== undefined && value !== null && value !== '';

/** The fields as one flat map. Those under `extra` count where the top level has none. */
function credentialFields(credentials: Exclude<Credentials, string>): Fields {
  const pairs: [string, unknown][] = Array.isArray(credentials)
    ? credentials.map(({ key, value }) => [key, value])
    : Object.entries(credentials);
  const extra = pairs.find(([key, value]) => key === 'extra' && isGiven(value))?.[1];
  const fields = [
    ...Object.entries(typeof extra === 'string' ? parseExtra(extra) : (extra ?? {})),
    ...pairs.filter(([key]) => key.startsWith('extra.')).map(([key, value]) => [key.slice('extra.'.length), value]),
    ...pairs.filter(([key]) => !/^extra(\.|$)/.test(key)),
  ].filter(([, value]) => isGiven(value));
  for (const [key, value] of fields) if (isSecretName(`${key}`)) keepSecret(String(value));
  return Object.fromEntries(fields);
}

function parseExtra(text: string): Fields {
  try {
    return { ...JSON.parse(text) };
  } catch {
    throw new ConfigError('"extra" in the credentials is not valid JSON');
  }
}

/** How credentials make a URL. */
export class DatabaseConfig {
  /** Such as `postgresql://{username}:{password}@{host}:{port}/{database}`. */
  readonly template: string;
  /** Fields that the credentials must have. A password may always be empty. */
  readonly required: readonly string[];
  /** Query parameters that are always added. */
  readonly defaults: Readonly<Record<string, string | number | boolean>>;
  /** Fields that are added as query parameters where the credentials have them. */
  readonly parameters: readonly string[];

  constructor(options: Pick<DatabaseConfig, 'template'> & Partial<Omit<DatabaseConfig, 'url'>>) {
    this.template = options.template;
    this.required = options.required ?? [];
    this.defaults = options.defaults ?? {};
    this.parameters = options.parameters ?? [];
  }

  /** The URL, with every field escaped. */
  url(credentials: Credentials): string {
    if (typeof credentials === 'string') return credentials;
    const fields = credentialFields(credentials);
    const missing = this.required.filter((name) => name !== 'password' && !Object.hasOwn(fields, name));
    if (missing.length > 0) throw new ConfigError(`the credentials lack ${missing.join(', ')}`);
    if ((fields.authType ?? 'basic') !== 'basic') {
      throw new ConfigError(`authType "${fields.authType}" is not supported`, {
        hint: 'Get a token, and pass it as the password.',
      });
    }
    const base = this.template.replace(/(:?)\{(\w+)\}/g, (_, colon: string, name: string) => {
      const value = String(fields[name] ?? '');
      const ipv6 = name === 'host' && /^\[?([\da-f]*:[\da-f:.]+)\]?$/i.exec(value)?.[1];
      return value && colon + (ipv6 ? `[${ipv6}]` : encodeURIComponent(value));
    });
    const given = this.parameters.filter((name) => Object.hasOwn(fields, name)).map((name) => [name, fields[name]]);
    const query = Object.entries({ ...this.defaults, ...Object.fromEntries(given) })
      .map((pair) => pair.map((part) => encodeURIComponent(String(part))).join('='))
      .join('&');
    return query ? `${base}${base.includes('?') ? '&' : '?'}${query}` : base;
  }
}
