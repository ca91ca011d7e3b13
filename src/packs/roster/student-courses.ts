import { cells, type Frame, quoteValue, sourceColumn } from '../kit.js';
import { isReported } from './course-info.js';
import { rosterOf } from './roster.js';
import type { Name } from './source.js';
import type { Job } from './transformer.js';

const PASS_MARK = 50;
const USUAL_CREDITS = '4';

function columnsOf({
  mapping,
}: Job): Record<
  'student' | 'course' | 'title' | 'completed' | 'mark' | 'credits' | 'fullCode' | 'section' | 'started',
  string
> {
  const field = (name: string): string | undefined => sourceColumn(mapping.field_map[name]);
  const renamed = (mapping.source_columns ?? {}) as Record<string, Name>;
  return {
    student: field('Student ID') ?? 'student number',
    course: field('Course Code') ?? 'course code',
    title: field('Course Name') ?? 'title',
    completed: field('Completion Date') ?? 'dl completion date',
    mark: field('Final Mark') ?? 'final mark',
    credits: field('Credits Earned') ?? 'credit value',
    fullCode: renamed.full_course_code || 'full course code',
    section: renamed.section || 'section',
    started: renamed.dl_start_date || 'dl start date',
  };
}

/** StudentCourses: each student's marks, and the courses that they have chosen and not yet passed. */
export async function studentCourses(job: Job): Promise<Frame> {
  const history = (await historyRows(job)).store();
  const selections = await selectionRows(job, history);
  const unmarked = await history.filter('mark is not null and score is null').count();
  job.reportDataError('Final Mark', unmarked, 'the mark is not a number, so it counts as a fail');

  const { roster, isOnRoster } = await rosterOf(job.context);
  const all = history.sql(
    `with taken as (
       select 1 as part, place, student, school, code, null as chosen, completed, mark, score >= ${PASS_MARK} as passed from this
       union all select 2, place, student, school, code, chosen, null, null, false from selections
     ),
     -- At the student's own school the last entry wins; else the first, anywhere, with the same first seven characters.
     exact as (
       select code, school, arg_max_null(title, place) as title, arg_max_null(credits, place) as credits
       from catalogue group by all
     ),
     alike as (
       select left(code, 7) as stem, arg_min_null(title, place) as title, arg_min_null(credits, place) as credits
       from catalogue group by all
     ),
     found as (
       select taken.*,
         case when part = 2 then own.title when exact.code is not null then exact.title else alike.title end as title,
         case when exact.code is not null then exact.credits when stem is not null then alike.credits else '${USUAL_CREDITS}' end as credits
       from taken
       left join exact on exact.code = taken.code and exact.school is not distinct from taken.school
       left join exact as own on own.code = taken.chosen and own.school is not distinct from taken.school
       left join alike on stem = left(taken.code, 7)
     )
     select student as "Student ID", code as "Course Code", title as "Course Name", completed as "Completion Date",
       mark as "Final Mark", if(passed, credits, null) as "Credits Earned", credits as "Potential Credits Earned"
     from found
     where ${isOnRoster('student')}
     order by student, completed nulls first, part, place`,
    { selections, roster, catalogue: await catalogueRows(job) },
  );
  return job.pick(all);
}

async function catalogueRows(job: Job): Promise<Frame> {
  const source = await job.source('course_info');
  const { course, title, credits } = columnsOf(job);
  for (const name of [title, credits]) source.expect(name);
  return source.frame.sql(`
    select row_number() over () as place, ${source.trimmed(course, 'course code')} as code,
      ${source.trimmed('school number')} as school, ${source.trimmed(title)} as title, ${source.raw(credits)} as credits
    from this`);
}

/** The reported rows of a file that name a student and a course, trimmed. */
async function courseRows(job: Job, role: string, more: Record<string, string> = {}): Promise<Frame> {
  const source = await job.source(role);
  const { student, course, started } = columnsOf(job);
  for (const name of [student, course, ...(more.mark ? [more.mark] : [])]) source.expect(name);
  const wanted = Object.entries({ student, course, started, school: 'school number', ...more });
  return source.frame.sql(`
    select * replace (${cells.namedMonthDate('started')} as started)
    from (
      select row_number() over () as place, ${wanted.map(([alias, name]) => `${source.trimmed(name)} as ${alias}`).join(', ')}
      from this where ${await isReported(source, [course], job.context.settings)}
    )
    where student is not null and course is not null`);
}

/** A code that holds an excluded flavour, such as MSC--10DL, is cut to seven characters. */
function cleaned({ context }: Job, code: string): string {
  const flavours = context.settings.excluded_course_flavors?.map((flavour) => flavour.trim()).filter(Boolean) ?? [];
  const tests = flavours.map((flavour) => `contains(upper(${code}), upper(${quoteValue(flavour)}))`);
  return `if(${[...tests, 'false'].join(' or ')}, left(${code}, 7), ${code})`;
}

/** Marks other than W. The code is the full code without its section, if there is one. */
async function historyRows(job: Job): Promise<Frame> {
  const { mark, completed, fullCode, section } = columnsOf(job);
  const rows = await courseRows(job, 'course_history', { mark, completed, full_code: fullCode, section });
  const order = await job.context.checkDates('StudentCourses.Completion Date', rows, 'completed');
  return rows.sql(`
    select place, student, school, started, mark, ${cleaned(job, 'whole')} as code, ${cells.isoDate('completed', order)} as completed,
      if(regexp_full_match(mark, '[-+]?(\\d+\\.?\\d*|\\.\\d+)([eE][-+]?\\d+)?'), try_cast(mark as double), null) as score
    from (
      select *, case
          when full_code is null then course
          when ends_with(full_code, '-' || section) then left(full_code, length(full_code) - length(section) - 1)
          else full_code
        end as whole
      from this
    )
    where upper(mark) is distinct from 'W'`);
}

/** A choice is dropped if the course was passed, is under way, or was last started no earlier than the choice. */
async function selectionRows(job: Job, history: Frame): Promise<Frame> {
  const rows = await courseRows(job, 'course_selection');
  return rows.sql(
    `with attempts as (
       select student, code, max(started) as latest, bool_or(started is null) as lacks_start,
         bool_or(coalesce(score >= ${PASS_MARK}, false) or completed is null) as is_settled
       from history group by all
     )
     select place, student, school, code, chosen
     from (select *, course as chosen, ${cleaned(job, 'course')} as code from this)
     left join attempts using (student, code)
     where is_settled is null or (not is_settled and (lacks_start or started is null or started > latest))`,
    { history },
  );
}
