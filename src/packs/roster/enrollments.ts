import { cells, DataError, type Frame } from '../kit.js';
import { homeroomPupils } from './homerooms.js';
import { rosterOf } from './roster.js';
import { idColumns, scheduleOf, withoutExcluded } from './timetable.js';
import type { Job } from './transformer.js';

/** Who is in which class, in this order. Of rows with the same class, person and role, the first is kept. */
const GROUPS = [
  // Active students, into their homerooms.
  `select place, class, student, 'student', school from pupils
   where is_active and class in (select class from homerooms)`,
  // Each homeroom's own teacher.
  `select min(pupils.place), class, homerooms.teacher, 'teacher', homerooms.school
   from homerooms join pupils using (class) group by all`,
  // Active students, into their subject classes or blends.
  `select place, coalesce(blend, class), student, 'student', school from this where is_active`,
  // Every teacher of a blend's sections, primary or not.
  `select row_number() over (order by session, place), class, teacher, 'teacher', school from blend_teachers`,
  // The teachers of the other subject classes, even if only inactive students take them.
  `select min(place), class, teacher, 'teacher', school from this where blend is null group by all`,
  // Primary teachers of a section that is named after a homeroom.
  `select p.place, class, p.teacher, 'teacher', p.school
   from primary_teachers as p
   join homerooms as h on p.letter = ${cells.trimmed('h.homeroom')} and ${cells.trimmed('p.school')} = ${cells.trimmed('h.school::varchar')}`,
  // Primary teachers of a blended section.
  `select place, class, teacher, 'teacher', school from primary_teachers join blended using (section)`,
];

export async function enrollments(job: Job): Promise<Frame> {
  const results = job.context.classResults;
  if (!results)
    throw new DataError('Enrollments needs Classes to run before it', {
      hint: 'Enable Classes, and check entity_order.',
    });
  const { homerooms, blended, blendTeachers, primaryTeachers } = results;
  const pupils = await homeroomPupils(job);
  const subjects = (await subjectRows(job, blended)).store();
  const groups = GROUPS.map((group, index) => `select ${index}, * from (${group})`);
  const all = subjects.sql(
    `select class as "Class ID", person as "User ID", role as "Role", school as "School ID"
     from (
       select class, person, role, min(part::bigint << 40 | place) as first, arg_min_null(school, part::bigint << 40 | place) as school
       from (${groups.join('\nunion all\n')}) as groups (part, place, class, person, role, school)
       where person is not null or role = 'student'
       group by class, person, role
     )
     order by first`,
    { pupils, homerooms, blended, blend_teachers: blendTeachers, primary_teachers: primaryTeachers },
  );
  return job.pick(all);
}

/** The schedule's rows in timetable grades, each with its blend if it has one. */
async function subjectRows(job: Job, blended: Frame): Promise<Frame> {
  const schedule = scheduleOf(job, await withoutExcluded(job, 'student_schedule'));
  const { student, teacher } = idColumns(job.context, job.mapping);
  schedule.expect(...student);
  schedule.expect(...teacher);
  const { roster, isOnRoster } = await rosterOf(job.context);
  return schedule.frame.sql(
    `select __place as place, __class as class, __blend as blend, ${schedule.raw('school number')} as school,
       ${schedule.raw(...student)} as student, ${schedule.trimmed(...teacher)} as teacher,
       ${schedule.has(...student) && isOnRoster(schedule.trimmed(...student))} as is_active
     from this left join (select section as __section, class as __blend from blended) using (__section)
     where __is_subject and __class is not null`,
    { roster, blended },
  );
}
