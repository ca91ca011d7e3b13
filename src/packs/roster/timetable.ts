import { cells, type Frame, fieldOptions, sourceColumn } from '../kit.js';
import type { RosterContext } from './context.js';
import { hasGrade } from './grades.js';
import { timetableGrades } from './settings.js';
import { COURSE_CODE, type Name, type Source } from './source.js';
import type { Job } from './transformer.js';

/** The schedule and `class_info`, as Classes and Enrollments both see them. */

export const SECTION = 'master timetable id';

/** The columns that hold people's ids, which the User ID field of Enrollments may rename. */
export function idColumns(
  { mappings }: RosterContext,
  mapping = mappings.Enrollments,
): { student: Name[]; teacher: Name[] } {
  const options = fieldOptions(mapping?.field_map['User ID']) as { student_id_col?: Name; staff_id_col?: Name };
  return { student: [options.student_id_col || 'student number'], teacher: [options.staff_id_col, 'teacher id'] };
}

/** A file without the rows of excluded courses. `__place` numbers its rows. */
export async function withoutExcluded({ context, source }: Job, role: string): Promise<Source> {
  const file = await source(role);
  const isExcluded = cells.isOneOf(
    file.raw(...COURSE_CODE),
    context.settings.excluded_course_codes?.filter(Boolean) ?? [],
  );
  return file.over(file.frame.sql(`select *, row_number() over () as __place from this where not ${isExcluded}`));
}

/**
 * The schedule with what its rules need: `__section`, `__class` (blank if the row has no id) and `__is_subject`,
 * which is true for the grades whose classes come from the timetable.
 */
export function scheduleOf({ context, mapping }: Job, schedule: Source): Source {
  const idColumn = sourceColumn(mapping.field_map['Class ID']) ?? SECTION;
  const grades = timetableGrades(context.settings);
  if (grades.length > 0) for (const name of [idColumn, 'school number', 'grade']) schedule.require(name);
  const id =
    idColumn === SECTION ? '__section' : `if(${schedule.trimmed(idColumn)} is null, null, ${schedule.raw(idColumn)})`;
  const rows: Frame = schedule.frame.sql(`
    select *, ${id} || '_${context.schoolYear}' as __class
    from (
      select *, ${schedule.trimmed(SECTION)} as __section, ${hasGrade(schedule.raw('grade'), grades)} as __is_subject
      from this
    )`);
  return schedule.over(rows);
}
