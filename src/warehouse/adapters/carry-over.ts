/** What users have put on a table, such as an index, a policy or a grant, and how it gets onto the table that replaces it. */

export interface Belonging {
  /** The same for the same thing on either table. */
  key: string;
  /** What makes it. */
  statement: string;
}

interface Carrying {
  /** What the old table had. */
  old: readonly Belonging[];
  /** The keys of those that `finish` made the last time. */
  made: readonly string[];
  finish?(): Promise<void>;
  list(): Promise<Belonging[]>;
  restore(belonging: Belonging): Promise<void>;
}

/** Call with the new table in place. Returns the keys of what `finish` made, which is its own to make or not next time. */
export async function carryOver({ old, made, finish, list, restore }: Carrying): Promise<string[]> {
  const madeNow = finish ? await madeBy(list, finish) : [];
  const present = finish ? await keysOf(list) : [];
  for (const belonging of old)
    if (!made.includes(belonging.key) && !present.includes(belonging.key)) await restore(belonging);
  return madeNow;
}

const keysOf = async (list: Carrying['list']): Promise<string[]> => (await list()).map(({ key }) => key);

/** The keys of what `work` puts on a table. */
export async function madeBy(list: Carrying['list'], work: () => Promise<void>): Promise<string[]> {
  const before = await keysOf(list);
  await work();
  return (await keysOf(list)).filter((key) => !before.includes(key));
}

export const LOST_HINT = 'Nothing was changed. Mend or drop it, and run again.';
