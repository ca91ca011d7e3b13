import { cells, Frame } from '../kit.js';
import type { RosterContext } from './context.js';

/** The roster is the set of trimmed User IDs that Students gave. */
export interface Roster {
  /** To be bound as the table `roster`. */
  roster: Frame;
  /** A condition on a trimmed id. Without a roster, everybody is on it. */
  isOnRoster(id: string): string;
}

const known = new WeakMap<Frame, Frame>();

export async function rosterOf({ studentsOutput: students }: RosterContext): Promise<Roster> {
  const hasIds = (await students?.schema())?.columns.some(({ name }) => name === 'User ID');
  if (!students || !hasIds) return { roster: Frame.fromRows([]), isOnRoster: () => 'true' };
  const roster =
    known.get(students) ?? students.sql(`select ${cells.trimmed('"User ID"::varchar')} as id from this`).store();
  known.set(students, roster);
  return { roster, isOnRoster: (id) => `${id} in (select id from roster where id is not null)` };
}
