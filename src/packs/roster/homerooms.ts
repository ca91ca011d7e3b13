import { cells, type Frame, sourceColumn } from '../kit.js';
import type { RosterContext } from './context.js';
import { gradeCode, hasGrade } from './grades.js';
import { rosterOf } from './roster.js';
import type { Source } from './source.js';
import { idColumns } from './timetable.js';
import type { Job } from './transformer.js';

const known = new WeakMap<RosterContext, { file: string; rows: Frame }>();

/** The demographic rows in homeroom grades, active or not. Classes and Enrollments share them if they share the file. */
export async function homeroomPupils(job: Job): Promise<Frame> {
  const pupils = await job.source('student_demographic');
  const earlier = known.get(job.context);
  const isWhole = pupils !== job.primary || !job.mapping.row_filters?.length;
  const rows = isWhole && earlier?.file === pupils.label ? earlier.rows : (await readPupils(job, pupils)).store();
  if (isWhole) known.set(job.context, { file: pupils.label, rows });
  return rows;
}

/** The columns are found through the Students mapping. */
async function readPupils(job: Job, pupils: Source): Promise<Frame> {
  const { context } = job;
  const grades = context.settings.homeroom_grades;
  const fields = context.mappings.Students?.field_map ?? {};
  const names = {
    student: [sourceColumn(fields['User ID']), 'student number'],
    school: ['school number', sourceColumn(fields.SchoolCode)],
    grade: [sourceColumn(fields.Grade), 'grade'],
    homeroom: [sourceColumn(fields.Homeroom), 'homeroom'],
  };
  if (grades?.length) for (const choices of Object.values(names)) pupils.require(...choices);
  // An id or a homeroom goes through its transform here too, or it would not match the one in Students.
  const asMapped = (field: string, choices: (string | undefined)[]): Job['mapping']['field_map'][string] =>
    pupils.has(choices[0]) ? (fields[field] ?? null) : (choices.find((name) => pupils.has(name)) ?? null);
  const first = (choices: (string | null | undefined)[]): string | null =>
    choices.find((name) => pupils.has(name)) ?? null;
  const rows = job.map(pupils.frame, {
    student: asMapped('User ID', names.student),
    homeroom: asMapped('Homeroom', names.homeroom),
    school: first(names.school),
    grade: { column: first(names.grade) },
    teacher: first(idColumns(context).teacher),
    teacher_name: first(['teacher name']),
  });
  const { roster, isOnRoster } = await rosterOf(context);
  return rows.sql(
    `select *, ${isOnRoster(cells.trimmed('student'))} as is_active,
       concat(school, '_', coalesce(homeroom, 'UnassignedHomeroom'), '_${context.schoolYear}') as class
     from (
       select row_number() over () as place, student::varchar as student, school, teacher, teacher_name,
         if(${cells.trimmed('homeroom::varchar')} is null, null, homeroom::varchar) as homeroom,
         grade::varchar as grade
       from this
       where ${hasGrade('grade::varchar', grades ?? [])}
     )`,
    { roster },
  );
}

/** The first active student of each homeroom defines the class, its grade and its teacher. */
export function homeroomClasses(pupils: Frame, year: number): Frame {
  return pupils.sql(`
    select place, class, school, homeroom, ${gradeCode('grade')} as grade, ${cells.trimmed('teacher::varchar')} as teacher,
      concat(
        coalesce(homeroom, 'Unassigned Homeroom'),
        if(${cells.trimmed('teacher_name::varchar')} is null, null, ' - ' || teacher_name),
        ' (${year})'
      ) as name
    from this
    where place in (select min(place) from this where is_active group by class)`);
}
