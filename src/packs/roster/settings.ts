import { z } from 'zod';
import { DATE_TOKENS, isDateFormat } from './dates.js';
import { GRADE_CODES } from './grades.js';
import { coursePattern } from './patterns.js';

/** The pack's keys in `global_config`. */

/** Mappings written for YAML 1.1 say yes and no. */
export const flag = z.union([z.boolean(), z.stringbool()]);
export const text = z.string().min(1, 'must not be empty');
/** YAML reads 10 as a number, but cells are text. */
export const cell = z.union([z.string(), z.number(), z.boolean()]).transform(String);
export const dateFormat = z.string().refine(isDateFormat, {
  error: ({ input }) => `a date format cannot hold "${input}"; use ${DATE_TOKENS.join(', ')}`,
});
const pattern = z.string().refine(coursePattern, { error: ({ input }) => `"${input}" is not a regular expression` });

const isMonthDay = (day: string): boolean => new Date(`2024-${day}T00:00Z`).toJSON()?.slice(5, 10) === day;
const monthDay = z.string().refine(isMonthDay, 'expected a day of the year as "MM-DD"').nullish();
const list = z.array(cell).nullish();
const repeats = z.int().min(0).max(100);

const daily = z.object({
  daily_school_col: text,
  daily_student_col: text,
  daily_date_col: text,
  daily_absent_code_col: text,
  daily_authorized_col: text,
  daily_portion_col: text,
  category_map: z.record(z.string(), cell),
  portion: z
    .object({
      full_day_value: z.coerce.number().default(1),
      full_day_rows: repeats.default(2),
      tardy_code: cell.default('T'),
      tardy_rows: repeats.default(1),
      default_rows: repeats.default(1),
    })
    .prefault({}),
});

const period = z.object({
  period_school_col: text,
  period_student_col: text,
  period_date_col: text,
  period_category_col: text,
});

export const settingsSchema = z.object({
  school_year_sources: z.record(z.string(), text).nullish(),
  school_year_naming: z.enum(['end', 'start']).nullish(),
  academic_start_month_day: monthDay,
  academic_end_month_day: monthDay,
  academic_year_rollover_month_day: monthDay,
  homeroom_grades: list,
  class_rostering_grades: z.union([z.array(cell).min(1), z.literal('homeroom')]).nullish(),
  student_rostering_grades: z.array(cell).min(1).nullish(),
  excluded_course_codes: list,
  excluded_course_code_patterns: z.array(pattern).nullish(),
  excluded_course_flavors: list,
  course_start_grade: cell
    .pipe(z.enum(['8', '9', '10']))
    .transform(Number)
    .nullish(),
  cross_enrollment: z.strictObject({ collapse: flag.optional(), home_school_column: z.string().nullish() }).nullish(),
  attendance: z
    .object({ date_format: dateFormat.nullish(), daily: daily.nullish(), period: period.nullish() })
    .nullish(),
});

export type Settings = z.output<typeof settingsSchema>;
export type DailySettings = z.output<typeof daily>;
export type PeriodSettings = z.output<typeof period>;

/** The grades whose classes come from the timetable. */
export function timetableGrades(settings: Settings): string[] {
  const scope = settings.class_rostering_grades ?? settings.student_rostering_grades ?? GRADE_CODES;
  return scope === 'homeroom' ? [] : scope.filter((grade) => !settings.homeroom_grades?.includes(grade));
}
