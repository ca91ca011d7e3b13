import { createHash } from 'node:crypto';

/** DuckDB ignores the case of ASCII letters in names. */
export function folded(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => letter.toLowerCase());
}

/** Truncates a name to a number of UTF-8 bytes, without splitting a character. */
export function cutToBytes(name: string, bytes: number): string {
  const { read } = new TextEncoder().encodeInto(name, new Uint8Array(bytes));
  return name.slice(0, read);
}

const SUFFIX_LENGTH = 6;
const hashOfKey = (key: string): string => createHash('sha256').update(key).digest('hex');

/** The name that `distinctNames` gives a key whose own is taken. */
export const suffixedName = (key: string): string => `${key}_${hashOfKey(key).slice(0, SUFFIX_LENGTH)}`;

/** The key that `distinctNames` gave this name to, since its own was taken. Any other name is its own key. */
export function keyOfName(name: string): string {
  const [key, suffix] = [name.slice(0, -SUFFIX_LENGTH - 1), name.slice(-SUFFIX_LENGTH - 1)];
  return /^_[\da-f]{6}$/.test(suffix) && hashOfKey(key).startsWith(suffix.slice(1)) ? key : name;
}

export interface NamingRules {
  /** Turns a key into its preferred name. */
  clean?: (key: string) => string;
  /** Names already given to something else. */
  taken?: Iterable<string>;
  maxBytes?: number;
}

/**
 * Gives each key a distinct name, whatever order the keys come in. If several keys prefer one name, the key already
 * spelled that way gets it, or else the first by code unit. The others get a hash of their spelling as a suffix.
 */
export function distinctNames(keys: Iterable<string>, rules: NamingRules = {}): Map<string, string> {
  const { clean = (key) => key, taken = [], maxBytes = 1024 } = rules;
  const used = new Set([...taken].map(folded));
  const requests = [...new Set(keys)].sort().map((key) => {
    const requested = cutToBytes(clean(key).replaceAll('\0', '_') || '_', maxBytes);
    return { key, requested, claim: Number(requested === key) + Number(folded(requested) === key) };
  });
  const names = new Map<string, string>();
  const give = (key: string, name: string): boolean => {
    if (used.has(folded(name))) return false;
    used.add(folded(name));
    names.set(key, name);
    return true;
  };
  const losers = requests.sort((a, b) => b.claim - a.claim).filter(({ key, requested }) => !give(key, requested));
  for (const { key, requested } of losers) {
    const hash = hashOfKey(key);
    let length = SUFFIX_LENGTH;
    while (!give(key, `${cutToBytes(requested, maxBytes - length - 1)}_${hash.slice(0, length)}`)) length++;
  }
  return names;
}
