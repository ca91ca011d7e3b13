import { cells, type Frame, wording } from '../kit.js';
import type { ClassResults } from './context.js';
import { gradeCode } from './grades.js';
import { COURSE_CODE, type Name, type Source } from './source.js';
import { idColumns, SECTION } from './timetable.js';
import type { Job } from './transformer.js';

/** A blend is one class made of sections in different grades that one teacher takes at one time. */

export interface BlendInputs {
  schedule: Source;
  sections: Source;
  catalogue: Source;
  /** The column that names the teacher. */
  teacherName: Name;
}

/** The columns that say when a section meets. */
export const SLOT = ['term', 'semester', 'day', 'period'];

type Blends = Pick<ClassResults, 'blends' | 'blended' | 'blendTeachers'>;

export async function findBlends(job: Job, inputs: BlendInputs): Promise<Blends> {
  const { schedule, sections, catalogue } = inputs;
  const teacher = idColumns(job.context).teacher;
  const source = sections.has(...teacher) && sections.has(SECTION) ? sections : firstRows(schedule);
  const isDetectable = !(await sections.frame.isEmpty()) && !(await catalogue.frame.isEmpty());
  const meetings = meetingsOf(source, teacher, inputs.teacherName, isDetectable).store();
  const blends = describeBlends(job, meetings, inputs, source.has(...COURSE_CODE)).store();

  const members = meetings.sql(
    'select distinct class, session, school_of_blend, section from this join blends using (session)',
    {
      blends: blends.sql('select session, class, school as school_of_blend from this'),
    },
  );
  // A section that meets in several blends belongs to the last.
  const blended = members
    .sql('select section, arg_max(class, session) as class from this where section is not null group by section')
    .store();
  const emptied = await blends.sql('from this where class not in (select class from blended)', { blended }).count();
  if (emptied > 0)
    job.context.warn(
      `Classes: no students are in ${wording.counted(emptied, 'blend')}, whose sections also meet in a later slot`,
    );
  const blendTeachers = members.sql(
    `select this.class, this.session, school_of_blend as school, teacher, place
     from this join meetings on meetings.section = this.section`,
    { meetings },
  );
  return { blends, blended, blendTeachers };
}

/** Replaces a `class_info` file that does not say who teaches which section. */
function firstRows(schedule: Source): Source {
  return schedule.over(
    schedule.frame.sql('from this where __place in (select min(__place) from this group by __section)'),
  );
}

/** Each meeting of a section that has a teacher. Meetings with one `session` are at one time, with one teacher. */
function meetingsOf(source: Source, teacher: Name[], teacherName: Name, isDetectable: boolean): Frame {
  const slot = SLOT.filter((name) => source.has(name)).map((name) => source.raw(name));
  const parts = [
    ...(source.has('school number') ? [source.raw('school number')] : []),
    source.trimmed(...teacher),
    ...slot,
  ];
  return source.frame.sql(`
    select __place as place, concat(${parts.join(", '_', ")}) as session, ${source.raw('school number')} as school,
      ${source.trimmed(SECTION)} as section, ${source.trimmed(...COURSE_CODE)} as course,
      ${source.trimmed(...teacher)} as teacher, ${source.trimmed(teacherName)} as teacher_name
    from this
    where ${isDetectable} and ${source.trimmed(...teacher)} is not null`);
}

/** The sessions whose sections have two main grades or more, and a student in a timetable grade. */
function describeBlends(
  { context }: Job,
  meetings: Frame,
  { schedule, catalogue }: BlendInputs,
  hasCodes: boolean,
): Frame {
  const tallies = schedule.frame.sql(`
    select __section as section, ${schedule.raw('grade')} as grade, sum(__rows) as pupils, bool_or(__is_subject) as is_subject
    from this group by all`);
  const titles = catalogue.frame.sql(`
    select course, arg_min(title, place) as title
    from (
      select row_number() over () as place, ${catalogue.trimmed('course code')} as course, ${catalogue.raw('title')} as title
      from this where ${catalogue.trimmed('title')} is not null
    )
    group by course`);
  return meetings.sql(
    `with main_grades as (
       select section, bool_or(is_subject) as is_subject,
         first(grade order by pupils desc, grade) filter (trim(grade) <> '') as commonest
       from tallies group by section
     ),
     graded as (
       select section, is_subject, if(commonest is null, null, ${gradeCode('commonest')}) as grade from main_grades
     ),
     sessions as (
       select session, arg_min_null(school, place) as school,
         concat_ws(' ',
           arg_min_null(teacher_name, place),
           if(${hasCodes}, array_to_string(list_sort(list_distinct(list(coalesce(title, 'Unknown Course')))), ' / '), null),
           '(' || array_to_string(list_sort(list_distinct(list(grade))), '/') || ')',
           '${context.schoolYear}'
         ) as name
       from this left join graded using (section) left join titles using (course)
       group by session
       having count(distinct grade) > 1 and bool_or(is_subject)
     )
     select session, 'BLENDED_' || session || '_${context.schoolYear}' as class, school, ${cells.shortened('name')} as name
     from sessions`,
    { tallies, titles },
  );
}
