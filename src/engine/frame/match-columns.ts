/** The one rule for telling which column a name means: the same spelling, else the same letters in another case. */

interface Named {
  name: string;
  /** The source's own name, where that could not be used. */
  spelling?: string;
}

const caseless = (name: string): string => name.toLowerCase();

/** The column that an option names. Another letter case will do, unless several columns differ only in that. */
export function findColumn<C extends Named>(columns: readonly C[], name: string): C | undefined {
  const exact = columns.find((column) => column.name === name);
  if (exact) return exact;
  const alike = columns.filter((column) =>
    [column.name, column.spelling ?? column.name].some((own) => caseless(own) === caseless(name)),
  );
  return alike.length === 1 ? alike[0] : undefined;
}

/**
 * Pairs each incoming column with the stored one that it continues, if any: by an earlier choice, else by name, else
 * by a name that differs only in case. `chosen` gives the stored name for each source's name that has been seen.
 */
export function matchColumns<Incoming extends Named, Stored extends Named>(
  incoming: readonly Incoming[],
  stored: readonly Stored[],
  chosen: ReadonlyMap<string, string> = new Map(),
): Map<Incoming, Stored> {
  const claimed = new Set(chosen.values());
  // A cleaned name says nothing about whether two keys are the same one.
  const mayShare = (column: Named, other: Named): boolean => column.spelling === undefined || !claimed.has(other.name);
  const rules: ((column: Named, other: Named) => boolean)[] = [
    (column, other) => chosen.get(column.spelling ?? column.name) === other.name,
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
