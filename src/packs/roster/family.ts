import { type Frame, sourceColumn } from '../kit.js';
import { rosterOf } from './roster.js';
import type { Job } from './transformer.js';

/** Family: the contacts of students on the roster. Duplicates and blank addresses stay. */
export async function family(job: Job): Promise<Frame> {
  const { primary: contacts } = job;
  const student = sourceColumn(job.mapping.field_map['Student User ID']) ?? 'student number';
  if (!contacts.has(student)) return job.map(contacts.frame);
  const { roster, isOnRoster } = await rosterOf(job.context);
  const kept = contacts.frame.sql(
    `select * exclude (__place) from (select *, row_number() over () as __place from this)
     where ${isOnRoster(contacts.trimmed(student))}
     order by __place`,
    { roster },
  );
  return job.map(kept);
}
