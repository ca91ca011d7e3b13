import { confusion, type Twin } from '../../sql/twins.js';
import { folded, keyOfName, suffixedName } from '../../support/names.js';

/** The one rule for matching a name to a column: by exact spelling, or else ignoring letter case. */

interface Named extends Twin {
  name: string;
  /** The column's name at the source, if it had to be renamed. */
  spelling?: string;
}

const caseless = (name: string): string => name.toLowerCase();

/** A column's name at its source. A query's result has only its names to tell that by. */
export const spellingOf = ({ name, spelling }: Named): string => spelling ?? keyOfName(name);

/**
 * Of columns that differ only by case, the one that a name stands for although it is called otherwise: `KEY` for
 * `KEY_5ca240` beside `key`, and `KEY_5ca240` for a `KEY` that has not had to be renamed.
 */
export function hashedTwin<C extends Named>(columns: readonly C[], name: string): C | undefined {
  const called = (wanted: string): C | undefined => columns.find((column) => folded(column.name) === folded(wanted));
  const alike = called(name);
  if (alike) return alike.name === name ? undefined : called(suffixedName(name));
  const plain = called(name.replace(/_[\da-f]{6}$/, ''));
  return plain && folded(suffixedName(plain.name)) === folded(name) ? plain : undefined;
}

/** The same, but it throws if the name may mean a column that a query or a join has renamed, as `KEY_1` beside `key`. */
export function findTwin<C extends Named>(columns: readonly C[], name: string): C | undefined {
  const twin = hashedTwin(columns, name);
  const error = !twin && columns.some(({ formerName }) => formerName) && confusion(columns, name);
  if (error) throw error;
  return twin;
}

/** The column that an option names. Letter case is ignored, unless several columns differ only in case. */
export function findColumn<C extends Named>(columns: readonly C[], name: string): C | undefined {
  const exact = columns.find((column) => column.name === name) ?? findTwin(columns, name);
  if (exact) return exact;
  const alike = columns.filter((column) =>
    [column.name, column.spelling ?? column.name].some((own) => caseless(own) === caseless(name)),
  );
  return alike.length === 1 ? alike[0] : undefined;
}

/**
 * Pairs each incoming column with its stored column, if it has one: by an earlier pairing, then by the spelling that a
 * name stands for, by exact name, and ignoring case. `chosen` gives the stored name of each source name that has been loaded before.
 */
export function matchColumns<Incoming extends Named, Stored extends Named>(
  incoming: readonly Incoming[],
  stored: readonly Stored[],
  chosen: ReadonlyMap<string, string> = new Map(),
): Map<Incoming, Stored> {
  const claimed = new Set(chosen.values());
  // Two different source keys may clean to the same name, so equal cleaned names prove nothing.
  const mayShare = (column: Named, other: Named): boolean => column.spelling === undefined || !claimed.has(other.name);
  const keys = new Map<Named, string>([...incoming, ...stored].map((one) => [one, spellingOf(one)]));
  const earlier = pairings(chosen, stored);
  const rules: ((column: Named, other: Named) => boolean)[] = [
    (column, other) => earlier.get(column.spelling ?? column.name) === other.name,
    (column, other) =>
      claimed.has(other.name)
        ? earlier.get(keys.get(column) as string) === other.name
        : keys.get(column) === keys.get(other),
    (column, other) => column.name === other.name && mayShare(column, other),
    (column, other) => caseless(column.name) === caseless(other.name) && mayShare(column, other),
  ];
  const free = new Set(stored);
  const matches = new Map<Incoming, Stored>();
  for (const rule of rules) {
    for (const column of incoming.filter((candidate) => !matches.has(candidate))) {
      const match = [...free].find((candidate) => rule(column, candidate));
      if (match && free.delete(match)) matches.set(column, match);
    }
  }
  return matches;
}

/**
 * `chosen`, with a renamed column under its spelling too. A spelling that shared a column with another, before the two
 * came together, has had its own since.
 */
function pairings(chosen: ReadonlyMap<string, string>, stored: readonly Named[]): Map<string, string> {
  const all = new Map([...[...chosen].map(([key, name]) => [keyOfName(key), name] as const), ...chosen]);
  for (const { name } of stored) {
    const key = keyOfName(name);
    if (key !== name && [...chosen].some(([other, to]) => to === all.get(key) && keyOfName(other) !== key))
      all.set(key, name);
  }
  return all;
}
