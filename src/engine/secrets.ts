const SECRET_NAME = /pass(word|wd|phrase)?(?![a-z])|secret|token|credential|(api|access|private)_?key/i;
// A password as typed may hold spaces and slashes; digits and then a slash are a port.
const URL_PASSWORD = /(\b[a-z][\w+.-]{0,40}:\/\/[^\s:/@[]*):(?!\d+(?:[\s/?]|$))[^\n]{0,500}?@(?![^\s@/?]*@)/gi;
const QUERY_SECRET = /([?&][\w-]*(?:password|secret|token)=)[^\s&"']*/gi;
// Hiding shorter text would blank out ordinary words, and so give it away.
const SHORTEST_SECRET = 5;
export const HIDDEN = '***';

const secrets = new Set<string>();

export function isSecretName(name: string): boolean {
  return SECRET_NAME.test(name);
}

/** Keeps `value` out of every later message, log line and run record. */
export function keepSecret(value: string | undefined): void {
  if (value && value.length >= SHORTEST_SECRET) secrets.add(value).add(encodeURIComponent(value));
}

export function redact(text: string): string {
  let safe = text.replace(URL_PASSWORD, `$1:${HIDDEN}@`).replace(QUERY_SECRET, `$1${HIDDEN}`);
  for (const secret of secrets) safe = safe.replaceAll(secret, HIDDEN);
  return safe;
}

/** A copy of JSON-like data that is safe to store. URLs lose their password but stay usable. */
export function withoutSecrets<T>(data: T): T {
  const text = JSON.stringify(data, (name, value: unknown) => {
    if (typeof value !== 'string') return value;
    if (isSecretName(name)) return HIDDEN;
    return value.replace(URL_PASSWORD, '$1@').replace(QUERY_SECRET, '$1');
  });
  return JSON.parse(text) as T;
}
