import { keyOfName } from '../../support/names.js';

/** The one rule for matching a name to a column: by exact spelling, or else ignoring letter case. */

interface Named {
  name: string;
  /** The column's name at the source, if it had to be renamed. */
  spelling?: string;
}

const caseless = (name: string): string => name.toLowerCase();

/** The column that an option names. Letter case is ignored, unless several columns differ only in case. */
export function findColumn<C extends Named>(columns: readonly C[], name: string): C | undefined {
  const exact = columns.find((column) => column.name === name);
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
  const keys = new Map<Named, string>(
    [...incoming, ...stored].map((one) => [one, one.spelling ?? keyOfName(one.name)]),
  );
  const rules: ((column: Named, other: Named) => boolean)[] = [
    (column, other) => chosen.get(column.spelling ?? column.name) === other.name,
    (column, other) =>
      claimed.has(other.name)
        ? chosen.get(keys.get(column) as string) === other.name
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
