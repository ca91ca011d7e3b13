import { cells, type Frame, fieldOptions, quoteName, sourceColumn } from '../kit.js';
import { type BlendInputs, findBlends, SLOT } from './blends.js';
import type { ClassResults } from './context.js';
import { gradeCode } from './grades.js';
import { homeroomClasses, homeroomPupils } from './homerooms.js';
import { COURSE_CODE, type Name, type Source } from './source.js';
import { idColumns, SECTION, scheduleOf, withoutExcluded } from './timetable.js';
import type { Job } from './transformer.js';

type Naming = Partial<Record<'primary teacher flag' | 'teacher last name' | 'course title' | 'section letter', Name>>;

/** Classes: homerooms, then subject classes, then any blend that no subject row led to. */
export async function classes(job: Job): Promise<Frame> {
  const { context, mapping } = job;
  const naming = fieldOptions(mapping.field_map.Name) as Naming;
  const inputs: BlendInputs = {
    schedule: await condensedSchedule(job, naming),
    sections: await withoutExcluded(job, 'class_info'),
    catalogue: await job.source('course_info'),
    teacherName: naming['teacher last name'],
  };
  const homerooms = homeroomClasses(await homeroomPupils(job), context.schoolYear).store();
  const [blending] = await Promise.all([findBlends(job, inputs), homerooms.count()]);
  const results = { ...blending, homerooms, primaryTeachers: primaryTeachers(job, inputs.sections) };
  context.classResults = results;
  const [unnamed] = await inputs.schedule.frame
    .sql<{ n: number | null }>('select sum(__rows) as n from this where __is_subject and __class is null')
    .toRows();
  job.reportDataError('Class ID', unnamed?.n ?? 0, 'the schedule row has no timetable id, so it is left out');

  const dateOf = (field: string, academic: string | undefined): string | null =>
    fieldOptions(mapping.field_map[field]).value || (academic ?? null);
  const all = homerooms.sql(
    `select class as "Class ID", name as "Name", grade as "Grade", school as "School ID",
       $start::varchar as "Start Date", $end::varchar as "End Date"
     from (
       select 1 as part, place, class, name, grade, school from this
       union all select 2, place, class, name, grade, school from subjects
       union all select 3, row_number() over (order by session), class, name, null, school from blends
     )
     qualify row_number() over (partition by class order by part, place) = 1
     order by part, place`,
    {
      subjects: await subjectClasses(job, inputs, results, naming),
      blends: results.blends,
      start: dateOf('Start Date', context.academicStart),
      end: dateOf('End Date', context.academicEnd),
    },
  );
  return job.pick(all);
}

/** The schedule without its students: rows that agree on all that matters here are one, and `__rows` counts them. */
async function condensedSchedule(job: Job, naming: Naming): Promise<Source> {
  const file = await withoutExcluded(job, 'student_schedule');
  const mapped = ['Class ID', 'Grade', 'School ID'].map((field) => sourceColumn(job.mapping.field_map[field]));
  const named = Object.values(naming).filter((name) => typeof name === 'string');
  const fixed = [
    'school number',
    'grade',
    'title',
    SECTION,
    ...COURSE_CODE,
    ...SLOT,
    ...idColumns(job.context).teacher,
  ];
  const wanted = [...fixed, ...mapped, ...named].map((name) => name?.toLowerCase());
  const columns = file.names.filter((name) => wanted.includes(name)).map((name) => `${quoteName(name)}, `);
  const rows = file.frame.sql(`
    select ${columns.join('')} min(__place) as __place, count(*) as __rows
    from this group by all having count(*) > 0`);
  const schedule = scheduleOf(job, file.over(rows));
  return schedule.over(schedule.frame.store());
}

function primaryTeachers({ context }: Job, sections: Source): Frame {
  return sections.frame.sql(`
    select __place as place, ${sections.raw('school number')} as school, ${sections.trimmed(SECTION)} as section,
      ${sections.trimmed('section letter')} as letter, ${sections.trimmed(...idColumns(context).teacher)} as teacher
    from this where ${sections.saysYes('primary teacher')}`);
}

/** The first subject row of each class defines it, whether or not its student is active. */
async function subjectClasses(job: Job, inputs: BlendInputs, results: ClassResults, naming: Naming): Promise<Frame> {
  const { schedule, catalogue } = inputs;
  const { context, mapping } = job;
  const people = await job.source('staff_info');
  const teacher = idColumns(context).teacher;
  const titles = catalogue.frame
    .sql(`
      select ${catalogue.raw('school number')} as __school, ${catalogue.trimmed('course code')} as __course,
        ${catalogue.trimmed('title')} as __title
      from this`)
    .distinct('__school', '__course');
  const surnames = people.frame
    .sql(`select ${people.trimmed(...teacher)} as __teacher, ${people.trimmed('last name')} as __surname from this`)
    .distinct('__teacher');
  const gradeColumn = sourceColumn(mapping.field_map.Grade) ?? 'grade';
  const schoolField = mapping.field_map['School ID'];
  const schoolColumn = (typeof schoolField === 'object' && sourceColumn(schoolField)) || 'school number';
  for (const name of [gradeColumn, schoolColumn]) schedule.expect(name);

  return schedule.frame.sql(
    `with firsts as (
       select *, ${nameSql(naming, inputs, people, context.schoolYear)} as __name
       from this
       left join titles on __school = ${schedule.raw('school number')} and __course = ${schedule.trimmed(...COURSE_CODE)}
       left join surnames on __teacher = ${schedule.trimmed(...teacher)}
       where __place in (select min(__place) from this where __is_subject and __class is not null group by __class, __section)
     ),
     named as (
       select __place as place, __section as section, __class as class, ${cells.shortened('__name')} as name,
         ${schedule.has(gradeColumn) ? gradeCode(schedule.raw(gradeColumn)) : cells.BLANK} as grade,
         ${schedule.raw(schoolColumn)} as school
       from firsts
     )
     select place, coalesce(blends.class, named.class) as class, coalesce(blends.name, named.name) as name,
       if(blends.class is null, grade, null) as grade, named.school
     from named left join blended using (section) left join blends on blends.class = blended.class`,
    { titles, surnames, blended: results.blended, blends: results.blends },
  );
}

/** `<teacher> <title> (<section>) <year>`, without the parts that are blank. */
function nameSql(naming: Naming, { schedule, catalogue }: BlendInputs, people: Source, year: number): string {
  const cellOf = (name: Name): string | undefined => {
    if (name?.toLowerCase() === 'last name' && people.has('last name')) return '__surname';
    if (name?.toLowerCase() === 'title' && catalogue.has('title')) return '__title';
    return schedule.has(name) ? schedule.trimmed(name) : undefined;
  };
  for (const name of Object.values(naming))
    if (typeof name === 'string' && !cellOf(name) && !/^(title|last name)$/i.test(name)) schedule.expect(name);
  const flag = naming['primary teacher flag'];
  return `concat_ws(' ',
    if(${schedule.has(flag) ? schedule.saysYes(flag) : true}, ${cellOf(naming['teacher last name']) ?? cells.BLANK}, null),
    coalesce(${cellOf(naming['course title']) ?? cellOf('title') ?? cells.BLANK}, 'Unknown Course'),
    '(' || ${cellOf(naming['section letter']) ?? cells.BLANK} || ')',
    '${year}'
  )`;
}
