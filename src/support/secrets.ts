import { perCall } from './call-state.js';
import { environment } from './environment.js';

const SECRET_NAME =
  /pass(word|wd|phrase)?(?![a-z])|secret|token|credential|authorization|(api|access|private)[-_]?key/i;
/** Options whose keys are the names of columns or paths, such as `token_count`, and so say nothing of their values. */
const BY_COLUMN = new Set(['columns', 'rename', 'fieldMap', 'normalize', 'fields', 'include', 'paginate']);
// An unescaped password may hold spaces and slashes. Digits followed by a slash are a port, not a password.
const URL_PASSWORD = /(\b[a-z][\w+.-]{0,40}:\/\/[^\s:/@[]*):(?!\d+(?:[\s/?]|$))[^\n]{0,500}?@(?![^\s@/?]*@)/gi;
const QUERY_SECRET = /([?&](?:[\w-]*(?:password|secret|token|signature)|(?:api[-_]?)?key|sig)=)[^\s&"']*/gi;
// Redacting a shorter secret would also blank out ordinary words, which would reveal it.
const SHORTEST_SECRET = 5;
export const HIDDEN = '***';

const secrets = perCall<Set<string>>((outer) => new Set(outer));

/** `parent` is the name of the map that holds the setting. */
export function isSecretName(name: string, parent = ''): boolean {
  return SECRET_NAME.test(name) && !BY_COLUMN.has(parent);
}

/** Keeps `value` out of every later message, log line and run record. */
export function keepSecret(value: string | undefined): void {
  if (value && value.length >= SHORTEST_SECRET)
    secrets().add(value).add(encodeURIComponent(value)).add(JSON.stringify(value).slice(1, -1));
}

/** Code and child processes read the environment themselves, and may repeat it in a message. */
export function keepEnvironmentSecrets(): void {
  for (const [name, value = ''] of Object.entries(environment())) {
    if (isSecretName(name) && !/^(true|false|\d{1,7})$/i.test(value)) keepSecret(value);
  }
}

export function redact(text: string): string {
  let safe = text.replace(URL_PASSWORD, `$1:${HIDDEN}@`).replace(QUERY_SECRET, `$1${HIDDEN}`);
  for (const secret of secrets()) safe = safe.replaceAll(secret, HIDDEN);
  return safe;
}

/** A copy of JSON-like data that is safe to store. URLs lose their password but stay usable. */
export function withoutSecrets<T>(data: T): T {
  const names = new Map<unknown, string>();
  const text = JSON.stringify(data, function (this: unknown, name, value: unknown) {
    if (typeof value === 'object') names.set(value, name);
    if (typeof value !== 'string') return value;
    if (isSecretName(name, names.get(this))) return HIDDEN;
    return value.replace(URL_PASSWORD, '$1@').replace(QUERY_SECRET, '$1');
  });
  return JSON.parse(text) as T;
}
