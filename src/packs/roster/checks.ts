import { z } from 'zod';
import { type FieldOptions, fieldOptions, type MappingCheck, type PackedMapping, sourceColumn } from '../kit.js';
import { GRADE_CODES } from './grades.js';
import { cell, dateFormat, flag, type Settings, settingsSchema, text } from './settings.js';

/** What a roster mapping must get right before any file is read. */

const name = z.string().nullish();

export const emailField = z.strictObject({
  format: z.string(),
  sanitize: flag.optional(),
  transliterate: flag.optional(),
  derived_dates: z.record(z.string(), z.strictObject({ column: text, date_format: dateFormat })).nullish(),
  verbatim: flag.optional(),
});

export const STATUS_COLUMNS = ['enrollment status', 'enrolment status'];

export const statusField = z.strictObject({
  status_column: name,
  withdraw_date_column: name,
  active_values: z.array(cell).nullish(),
});

const yearField = z.object({ column: cell.nullish(), append_year_to_id: flag });
const dateField = z.object({ use_academic_year: flag, value: name });
const peopleField = z.object({ student_id_col: name, staff_id_col: name });
const namingField = z.object({
  'primary teacher flag': name,
  'teacher last name': name,
  'course title': name,
  'section letter': name,
});

/** Each form of field, with the keys that identify it. The first match wins; one without a schema is built in. */
const FORMS: [keys: string[], schema?: z.ZodObject][] = [
  [['format'], emailField],
  [['append_year_to_id'], yearField],
  [['use_academic_year'], dateField],
  [['value', 'transform']],
  [Object.keys(peopleField.shape), peopleField],
  [['primary teacher flag', 'teacher last name'], namingField],
  [Object.keys(statusField.shape), statusField],
];

export const FIELD_KEYS = FORMS.flatMap(([, schema]) => Object.keys(schema?.shape ?? {}));

export function checkField(options: FieldOptions, at: [string, string], check: MappingCheck): FieldOptions | undefined {
  const schema = FORMS.find(([keys]) => keys.some((key) => key in options))?.[1];
  if (!schema) return undefined;
  const [entity, field] = at;
  const path = ['mappings', entity, 'field_map', field];
  const checked = (check.parse(schema, options, path) ?? {}) as FieldOptions;
  if (checked.use_academic_year === false && typeof checked.value !== 'string')
    check.fail(path, `${entity}.${field} needs a value, since use_academic_year is false`);
  if (checked.format && !checked.verbatim && !(entity === 'Students' && field === 'Email Address'))
    check.warn(path, `${entity}.${field} is blank: format makes students' email addresses unless verbatim is true`);
  return checked;
}

const labels = z.object({
  version: z.string(),
  district_name: name,
  district_domains: z
    .array(z.string().regex(/^[a-z\d-]+(\.[a-z\d-]+)+$/, 'expected a bare lower-case domain'))
    .nullish(),
});

export const TOP_KEYS = Object.keys(labels.shape);

export function checkMapping(mapping: PackedMapping, check: MappingCheck): void {
  const { document, entities, due } = mapping;
  check.parse(labels, document, []);
  const renames = z.strictObject({ full_course_code: name, section: name, dl_start_date: name }).nullish();
  check.parse(renames, entities.StudentCourses?.source_columns, ['mappings', 'StudentCourses', 'source_columns']);
  const settings = check.parse(settingsSchema, document.global_config ?? {}, ['global_config']);
  if (!settings) return;
  checkDates(mapping, settings, check);
  checkGrades(settings, check);
  checkYearSources(mapping, settings, check);
  checkStatus(mapping, check);
  if (settings.student_rostering_grades && !due.includes('Students'))
    check.fail(['global_config', 'student_rostering_grades'], 'student_rostering_grades needs Students to be enabled');
  if (settings.cross_enrollment?.collapse && !settings.cross_enrollment.home_school_column)
    check.fail(['global_config', 'cross_enrollment'], 'collapse needs a home_school_column');
}

function checkDates({ entities, due }: PackedMapping, settings: Settings, check: MappingCheck): void {
  const need = (key: 'academic_start_month_day' | 'academic_end_month_day', path: string[], who: string): void => {
    if (!settings[key]) check.fail(path, `${who} needs global_config.${key}`, 'Write it as "MM-DD".');
  };
  if (due.includes('Classes')) {
    need('academic_start_month_day', ['mappings', 'Classes'], 'Classes');
    need('academic_end_month_day', ['mappings', 'Classes'], 'Classes');
    return;
  }
  for (const entity of due) {
    for (const [field, definition] of Object.entries(entities[entity]?.field_map ?? {})) {
      const { use_academic_year: isAcademic, value } = fieldOptions(definition);
      const key = field === 'Start Date' ? 'academic_start_month_day' : 'academic_end_month_day';
      if (isAcademic && !value) need(key, ['mappings', entity, 'field_map', field], `${entity}.${field}`);
    }
  }
}

/** EnrollStatus is computed, so mapping a column to it directly would keep withdrawn students. */
function checkStatus({ entities, due }: PackedMapping, check: MappingCheck): void {
  const column = sourceColumn(entities.Students?.field_map.EnrollStatus);
  if (!column || STATUS_COLUMNS.includes(column) || !due.includes('Students')) return;
  const finding = `EnrollStatus does not read "${column}"; write { status_column: ${column} } if that holds the status`;
  check.warn(['mappings', 'Students', 'field_map', 'EnrollStatus'], finding);
}

/**
 * A district that renames its base mapping's schedule file may forget this setting, and the year is in every class id.
 */
function checkYearSources({ entities, due }: PackedMapping, settings: Settings, check: MappingCheck): void {
  const named = Object.values(settings.school_year_sources ?? {});
  const read = due.flatMap((entity) => Object.values(entities[entity]?.source_files ?? {}));
  if (!due.includes('Classes') || named.length === 0 || named.some((file) => read.includes(file))) return;
  const finding = `no entity reads ${named.join(' or ')}, so today's date decides the school year`;
  check.warn(['global_config', 'school_year_sources'], finding);
}

/** Homeroom grades lie within class grades, and those within student grades. */
function checkGrades(settings: Settings, check: MappingCheck): void {
  const isScoped = Boolean(settings.class_rostering_grades ?? settings.student_rostering_grades);
  let wider = { key: 'the grade codes', grades: GRADE_CODES };
  for (const key of ['student_rostering_grades', 'class_rostering_grades', 'homeroom_grades'] as const) {
    const grades = settings[key];
    if (!Array.isArray(grades)) continue;
    const strays = grades.filter((grade) => !wider.grades.includes(grade));
    const finding = `${key} has ${strays.join(', ')}, outside ${wider.key} (${wider.grades.join(', ')})`;
    if (strays.length > 0) check[isScoped ? 'fail' : 'warn'](['global_config', key], finding);
    wider = { key, grades };
  }
}
