import { perCall } from './call-state.js';
import { environment } from './environment.js';

const SECRET_NAME =
  /pass(word|wd|phrase)?(?![a-z])|secret|token|credential|authorization|(api|access|private)[-_]?key/i;
/** Options whose keys are the names of columns or paths, such as `token_count`, and so say nothing of their values. */
const BY_COLUMN = new Set(['columns', 'rename', 'fieldMap', 'normalize', 'fields', 'include', 'paginate', 'cursor']);
// An unescaped password may hold spaces and slashes. Digits followed by a slash are a port, not a password.
const URL_PASSWORD = /(\b[a-z][\w+.-]{0,40}:\/\/[^\s:/@[]*):(?!\d+(?:[\s/?]|$))[^\n]{0,500}?@(?![^\s@/?]*@)/gi;
const QUERY_SECRET = /([?&](?:[\w-]*(?:password|secret|token|signature)|(?:api[-_]?)?key|sig)=)[^\s&"']*/gi;
// Redacting a shorter secret everywhere would also blank out ordinary words, which would reveal it.
export const SHORTEST_SECRET = 5;
/**
 * What stands before a whole value: a query's parameter, a scheme of login, or the name of a header or a setting. A
 * number in a query is most often a page or a size, so there too the name decides.
 */
const BEFORE_VALUE = String.raw`[?&][^\s=&]{1,100}=(?!\d+\b)|\b(?:Bearer|Basic|Token) |(?<![\w-])([\w-]{1,100})\\?["']?(?:: ?|=)\\?["']?`;
const AFTER_VALUE = String.raw`(?=$|[\s&#"'\\),;}]|\.(?:\s|$))`;
/** An escape, such as `\n` or `%20`, ends in a letter or a digit but parts two words. */
const TOKEN_START = String.raw`(?:(?<![\p{L}\p{N}])|(?<=\\[nrt]|%[\dA-F]{2}))(?!(?<=\d\.)\d)`;
const TOKEN_END = String.raw`(?![\p{L}\p{N}]|(?<=\d)\.\d)`;
const REFERENCE = String.raw`\$\{\w+\}`;
export const HIDDEN = '***';

interface Mask {
  /** What is shown in the value's place. */
  shown: string;
  spellings: readonly string[];
  /** It is hidden only for having come from the environment, and so is shown if it proves to name a host or a file. */
  isTentative: boolean;
}

const masks = perCall<Map<string, Mask>>((outer) => new Map(outer));

/** `parent` is the name of the map that holds the setting. */
export function isSecretName(name: string, parent = ''): boolean {
  return SECRET_NAME.test(name) && !BY_COLUMN.has(parent);
}

/** Whether a header or a parameter is part of a login. */
export const isLoginName = (name: string): boolean =>
  isSecretName(name) || /^(cookie|key|sig|auth)$|signature$|-(key|auth)$/i.test(name);

/** How a variable's value is shown and kept. */
export const referenceTo = (name: string): string => `\${${name}}`;

/** As it is, and as URLs, forms, JSON and SQL write it. */
function spellingsOf(value: string): string[] {
  const inForm = new URLSearchParams({ '': value }).toString().slice(1);
  const inPath = Object.assign(new URL('http://host'), { pathname: `/${value}` }).pathname.slice(1);
  const inUrl = [inForm, inForm.replaceAll('+', '%20'), inPath, encodeURIComponent(Buffer.from(value).toString())];
  const quoted = [value, value.replaceAll("'", "''"), value.replaceAll('"', '""')];
  const inJson = (text: string): string => JSON.stringify(text).slice(1, -1);
  const all = [...quoted, ...quoted.map(inJson), inJson(inJson(value)), ...inUrl];
  return [...new Set(all)];
}

/** Keeps `value` out of every later message and record, which have `shown` in its place. */
export function keepSecret(value: string | undefined, shown = HIDDEN, isTentative = false): void {
  if (!value || (isTentative && value.length < SHORTEST_SECRET)) return;
  const known = masks().get(value);
  masks().set(value, {
    shown: known && known.shown !== HIDDEN ? known.shown : shown,
    spellings: known?.spellings ?? spellingsOf(value),
    isTentative: isTentative && (known?.isTentative ?? true),
  });
}

/** Shows a value again, unless it is used as a credential too. */
export function reveal(value: string): void {
  if (masks().get(value)?.isTentative) masks().delete(value);
}

/** Whether a value is hidden, whole or in part. */
export const holdsSecret = (value: string): boolean => redact(value) !== value;

/** Code and child processes read the environment themselves, and may repeat it in a message. */
export function keepEnvironmentSecrets(): void {
  for (const [name, value = ''] of Object.entries(environment())) {
    if (isSecretName(name) && !/^(true|false|\d{1,7})$/i.test(value)) keepSecret(value, referenceTo(name));
  }
}

export function redact(text: string): string {
  const found: [spelling: string, shown: string][] = [];
  const short = new Map<string, string>();
  for (const { shown, spellings } of masks().values())
    for (const spelling of spellings.filter((one) => text.includes(one))) {
      if (spelling.length < SHORTEST_SECRET) short.set(spelling, shown);
      else found.push([spelling, shown]);
    }
  const masked = withoutShortSecrets(found.length > 0 ? replaceLongestFirst(text, found) : text, short);
  const unlessNamed = (hidden: string) => (all: string, start: string) =>
    /^:?\$\{\w+\}@?$/.test(all.slice(start.length)) ? all : start + hidden;
  return masked.replace(URL_PASSWORD, unlessNamed(`:${HIDDEN}@`)).replace(QUERY_SECRET, unlessNamed(HIDDEN));
}

/** Of a server's own words, where a short secret may stand anywhere. It is hidden unless it is part of a word or number. */
export function redactEcho(text: string): string {
  const short = new Map(
    [...masks().values()].flatMap(({ shown, spellings }) =>
      spellings
        .filter(({ length }) => length > 0 && length < SHORTEST_SECRET)
        .map((one): [string, string] => [one, shown]),
    ),
  );
  if (short.size === 0) return redact(text);
  const longestFirst = [...short.keys()].sort((a, b) => b.length - a.length);
  const pattern = new RegExp(`${REFERENCE}|${TOKEN_START}(?:${anyOf(longestFirst)})${TOKEN_END}`, 'gu');
  return redact(text).replace(pattern, (found) => short.get(found) ?? found);
}

/** Of a text that is data, only what is surely a secret is hidden. */
export const withPasswordHidden = (text: string): string =>
  text.replace(/^([a-z][\w+.:-]*:\/\/[^\s:/?#@]*):[^/?#]+@/i, `$1:${HIDDEN}@`);

function withoutShortSecrets(text: string, secrets: ReadonlyMap<string, string>): string {
  if (secrets.size === 0) return text;
  const pattern = new RegExp(`(${BEFORE_VALUE})(${anyOf(secrets.keys())})${AFTER_VALUE}`, 'g');
  return text.replace(pattern, (all, before: string, name: string | undefined, value: string) =>
    name === undefined || isLoginName(name) || /^x-/i.test(name) ? before + secrets.get(value) : all,
  );
}

const anyOf = (texts: Iterable<string>): string =>
  Array.from(texts, (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')).join('|');

/** In one pass, so that a secret within another leaves none of it, and nothing that is put in is replaced again. */
function replaceLongestFirst(text: string, pairs: [from: string, to: string][]): string {
  const replacements = new Map(pairs.sort(([a], [b]) => b.length - a.length));
  return text.replace(
    new RegExp(`${anyOf(replacements.keys())}|${REFERENCE}`, 'g'),
    (from) => replacements.get(from) ?? from,
  );
}

/** JSON-like data with each of its texts changed. */
export function mapTexts<T>(data: T, change: (text: string) => string): T {
  const text = JSON.stringify(data, (_, value: unknown) => (typeof value === 'string' ? change(value) : value));
  return text === undefined ? data : (JSON.parse(text) as T);
}

/** A copy of JSON-like data without its logins, which stays the same when they change. URLs stay usable. */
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
