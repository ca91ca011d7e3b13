import type { Frame } from '../kit.js';
import type { Job } from './transformer.js';

const SOURCE_ID = 'staff sourceid';

/** Staff: everybody in the file. A second file may add `staff sourceid`, by teacher id. */
export async function staff(job: Job): Promise<Frame> {
  const { primary: people } = job;
  const [, secondRole] = Object.keys(job.mapping.source_files);
  const second = secondRole === undefined ? undefined : await job.source(secondRole);
  if (!second?.has(SOURCE_ID) || people.has(SOURCE_ID)) return job.map(people.frame);
  for (const source of [people, second]) source.expect('teacher id');
  const ids = second.frame
    .sql(`select ${second.trimmed('teacher id')} as __teacher, "${SOURCE_ID}" from this`)
    .distinct('__teacher');
  const withTeacher = people.frame.withColumn('__teacher', people.trimmed('teacher id'));
  return job.map(withTeacher.join(ids, { on: '__teacher', how: 'left' }));
}
