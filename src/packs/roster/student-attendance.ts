import { cells, DataError, Frame, quoteValue } from '../kit.js';
import { formattedDate } from './dates.js';
import type { DailySettings, PeriodSettings } from './settings.js';
import type { Source } from './source.js';
import type { Job } from './transformer.js';

/** StudentAttendance: daily absences, then absences by period. Nobody is left out, and repeats are meant. */
export async function studentAttendance(job: Job): Promise<Frame> {
  const { daily, period, date_format: format } = job.context.settings.attendance ?? {};
  const [days, periods] = [await job.source('daily_absences'), await job.source('period_absences')];
  const parts: Frame[] = [];
  if (!(await days.frame.isEmpty())) parts.push(await dailyRows(days, daily ?? lacking('daily')));
  if (!(await periods.frame.isEmpty())) parts.push(periodRows(periods, period ?? lacking('period')));
  if (parts.length === 0) return job.pick(Frame.fromRows([]));
  const absences = Frame.concat(parts);
  const order = await job.context.checkDates('StudentAttendance.Absence Date', absences, 'day');
  const all = absences.sql(`
    select school as "School Number", coalesce(${formattedDate('day', format ?? 'yyyy-MM-dd', order)}, day) as "Absence Date",
      category as "Absence Category", student as "Student Number"
    from this`);
  return job.pick(all);
}

function lacking(block: string): never {
  throw new DataError(`StudentAttendance has ${block} absences, but global_config.attendance.${block} is not set`);
}

function cellsOf(source: Source, columns: Record<string, string>): Frame {
  for (const name of Object.values(columns)) source.expect(name);
  const items = Object.entries(columns).map(([alias, name]) => `${source.trimmed(name)} as ${alias}`);
  return source.frame.sql(`select row_number() over () as place, ${items.join(', ')} from this`);
}

/** The category comes from the code and whether it was authorised. A full day is written more than once. */
async function dailyRows(source: Source, daily: DailySettings): Promise<Frame> {
  const categories = new Map(Object.entries(daily.category_map).map(([pair, name]) => [pair.toUpperCase(), name]));
  const rows = cellsOf(source, {
    school: daily.daily_school_col,
    student: daily.daily_student_col,
    day: daily.daily_date_col,
    code: daily.daily_absent_code_col,
    authorized: daily.daily_authorized_col,
    portion: daily.daily_portion_col,
  }).sql(`select *, upper(concat(code, '|', authorized)) as pair from this where code is not null`);

  const pairs = await rows.sql<{ pair: string }>('select distinct pair from this order by pair').toRows();
  const unmapped = pairs.map(({ pair }) => pair).filter((pair) => !categories.has(pair));
  if (unmapped.length > 0) {
    // Anything longer than a code may be a cell from the wrong column.
    const shown = new Set(
      unmapped.map((pair) => (/^[A-Z-]{1,3}\|[A-Z]?$/.test(pair) ? `"${pair}"` : 'a longer value')),
    );
    throw new DataError(`StudentAttendance: category_map has no entry for ${[...shown].join(', ')}`, {
      hint: 'Add each "CODE|AUTHORIZED" pair under global_config.attendance.daily.category_map.',
    });
  }
  const { portion } = daily;
  return rows.sql(`
    select school, student, day, ${cells.lookedUp('pair', categories)} as category
    from this, range(case
        when upper(code) = upper(${quoteValue(portion.tardy_code.trim())}) then ${portion.tardy_rows}
        when try_cast(portion as double) = ${portion.full_day_value} then ${portion.full_day_rows}
        else ${portion.default_rows}
      end)
    order by place`);
}

function periodRows(source: Source, period: PeriodSettings): Frame {
  return cellsOf(source, {
    school: period.period_school_col,
    student: period.period_student_col,
    day: period.period_date_col,
    category: period.period_category_col,
  }).sql('select school, student, day, category from this where student is not null and category is not null');
}
