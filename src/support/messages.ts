import { closest, distance } from 'fastest-levenshtein';
import { redact } from './secrets.js';

/** The known name that `name` is most likely a typo of. */
export function nearest(name: string, known: Iterable<string>): string | undefined {
  const byLowerCase = new Map([...known].map((candidate) => [candidate.toLowerCase(), candidate]));
  if (byLowerCase.size === 0) return undefined;
  const typed = name.toLowerCase();
  const best = closest(typed, [...byLowerCase.keys()]);
  return distance(typed, best) <= Math.max(2, typed.length / 3) ? byLowerCase.get(best) : undefined;
}

/** A hint for an unknown name: the nearest known one, or else the choices. */
export function suggest(name: string, known: Iterable<string>): string | undefined {
  const choices = [...known];
  const best = nearest(name, choices);
  if (best !== undefined) return `Did you mean "${best}"?`;
  return choices.length > 0 ? `Choose from ${someOf(choices, 20)}.` : undefined;
}

export function someOf(items: readonly string[], most = 5): string {
  const shown = items.slice(0, most).join(', ');
  return items.length > most ? `${shown} and ${items.length - most} more` : shown;
}

/** `1 row`, `1,200 rows`. */
export function counted(count: number, noun: string, plural = `${noun}s`): string {
  return `${String(count).replace(/\B(?=(\d{3})+$)/g, ',')} ${count === 1 ? noun : plural}`;
}

/** A value as a message shows it: quoted, escaped and short. */
export function excerpt(text: string): string {
  // A secret that is cut short could no longer be recognised.
  const safe = redact(text.slice(0, 10_000));
  return JSON.stringify(safe.length > 60 ? `${safe.slice(0, 57)}...` : safe);
}

export function escapeRegExp(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
}
