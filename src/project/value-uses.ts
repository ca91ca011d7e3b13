import { DataError } from '../support/errors.js';
import { excerpt } from '../support/messages.js';
import type { Use } from '../support/secret-origins.js';
import { isLoginName, isSecretName } from '../support/secrets.js';
import type { Path } from './problems.js';

/** What a value becomes where it is put into an option, which decides how it is masked and how it is escaped. */

/** Where a value stands: in which option, and between which texts. */
export interface Slot {
  path: Path;
  before: string;
  after: string;
}

const URL_START = /^[a-z][\w+.-]*:\/\//i;
const IN_AUTHORITY = /^[a-z][\w+.-]*:\/\/[^/?#]*$/i;
/** The keys of a step that name a file, a folder or an address. */
const PLACES = new Set([
  'read',
  'write',
  'http',
  'post',
  'connection',
  'changes',
  'input',
  'output',
  'upload',
  'code',
  'crawl',
]);
const NAMES = new Set(['warehouse', 'name', 'load', 'into', 'schema', 'models', 'derive']);
/** Maps whose values are sent to a server or a program, where any may be what lets the user in. */
const SENT = new Set(['headers', 'params', 'auth', 'body', 'config', 'env', 'sasl', 'singerTap', 'singerTarget']);
const ADDRESS_KEY = /^(host(name)?|server|port|user(name)?|database|dbname|\w*(path|file|dir))$/i;

const keysOf = (path: Path): string[] => path.slice(path[0] === 'steps' ? 2 : 0).map(String);
const isInLogin = ({ before, after }: Slot): boolean => IN_AUTHORITY.test(before) && /^[^/?#]*@/.test(after);

/** Whether the value is a login by its place alone, wherever it came from. */
export function isCredential(slot: Slot): boolean {
  const keys = keysOf(slot.path);
  const [key = '', parent] = [keys.at(-1), keys.at(-2)];
  const parameter = URL_START.test(slot.before) ? /[?&]([^=&]+)=[^&]*$/.exec(slot.before)?.[1] : undefined;
  return (
    isSecretName(key, parent) ||
    (['headers', 'params'].includes(parent ?? '') && isLoginName(key)) ||
    isLoginName(parameter ?? '') ||
    (isInLogin(slot) && /\/\/.*:/.test(slot.before))
  );
}

/** Whether the value is part of a file's name, or of an address before its query. */
export function namesPlace(slot: Slot): boolean {
  return PLACES.has(keysOf(slot.path).join()) && !isInLogin(slot) && !/[?;]/.test(slot.before);
}

export function useOf(slot: Slot, value: string): Use {
  const { before, after } = slot;
  const keys = keysOf(slot.path);
  const [top = '', key = ''] = [keys[0], keys.at(-1)];
  if (isCredential(slot)) return 'credential';
  if (IN_AUTHORITY.test(before)) return isInLogin(slot) && /^http/i.test(before) ? 'credential' : 'place';
  if (URL_START.test(before)) {
    const isFile = before.endsWith('/') && !before.includes('?') && /^(\?|$)/.test(after) && /\.\w{2,7}$/.test(value);
    const isDatabase = top !== 'read' && top !== 'write' && !/^http/i.test(before) && !before.includes('?');
    return (isFile && top !== 'http') || isDatabase ? 'place' : 'url';
  }
  if (top === 'vars' || top === 'forEach') return 'var';
  if (SENT.has(top))
    return ADDRESS_KEY.test(key)
      ? 'place'
      : typeof slot.path.at(-1) === 'number' && top !== 'params'
        ? 'var'
        : 'credential';
  return PLACES.has(top) || NAMES.has(top) ? 'place' : 'other';
}

/** Until there are items, a field stands for itself, or for what a URL must have in its place. */
export function standInText(slot: Slot, name: string): string {
  const { before, after } = slot;
  if (before === '' && ['http', 'post'].includes(keysOf(slot.path).join()))
    return after.startsWith('://') ? 'https' : `https://${name}`;
  return IN_AUTHORITY.test(before) && before.endsWith(':') && !isInLogin(slot) ? '1' : name;
}

/**
 * The value of an item's field as it is put into an option: one piece of a URL, and within its folder in a path. A field
 * that is the whole option is the address itself. `isListed` if the project's own file lists the items.
 */
export function slotText(slot: Slot, value: string, isListed: boolean): string {
  const { before, after } = slot;
  const keys = keysOf(slot.path);
  const refuse = (fault: string): never => {
    throw new DataError(`${excerpt(value)} cannot be part of ${keys[0]}, since ${fault}`, {
      hint: 'Leave that item out, or give the items a field that is fit for it.',
    });
  };
  if (keys.length > 1 || !PLACES.has(keys[0] ?? '')) return value;
  if (before === '' && (after === '' || isListed || (URL_START.test(value) && /^[/?]/.test(after)))) return value;
  if (isInLogin(slot)) return encodeURIComponent(value);
  if (IN_AUTHORITY.test(before))
    return /[/\\?#@\s]/.test(value) && !isListed ? refuse('it would name another host') : value;

  const isEncoded = URL_START.test(before) && !/^(s3|sftp):/i.test(before);
  const text = isEncoded ? encodeURIComponent(value) : value;
  if (isEncoded && before.includes('?')) return text;
  const segments = `${/[^/\\]*$/.exec(before)?.[0]}${text}${/^[^/\\?#]*/.exec(after)?.[0]}`.split(/[/\\]/);
  const isRooted = before === '' && /^([/\\~]|$|[a-z][\w+.-]*:)/i.test(segments.length > 1 ? value : segments.join());
  if (segments.includes('..') || (isEncoded && segments.includes('.')) || isRooted) refuse('it would leave its folder');
  if (!isEncoded && !isListed && (keys[0] === 'read' ? /[*?{]/ : /\{name\}/).test(value))
    refuse('it would be taken for a pattern');
  return text;
}
