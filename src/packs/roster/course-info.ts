import { type Frame, sourceColumn } from '../kit.js';
import { coursePattern } from './patterns.js';
import type { Settings } from './settings.js';
import { COURSE_CODE, isAmong, type Name, type Source } from './source.js';
import type { Job } from './transformer.js';

/** A condition for the rows whose course is reported: it matches no excluded pattern, and is of a high enough grade. */
export async function isReported(source: Source, column: Name[], settings: Settings): Promise<string> {
  const patterns = settings.excluded_course_code_patterns?.flatMap((text) => coursePattern(text) ?? []) ?? [];
  // The sixth and seventh characters of a code are its grade, as in MEN--09.
  patterns.push(new RegExp(`^.{5}0[0-${(settings.course_start_grade ?? 10) - 1}]`, 'su'));
  // Mappings use look-arounds, which DuckDB's patterns lack, so the few distinct codes are tested here.
  const distinct = source.frame.sql<{ code: string | null }>(
    `select distinct ${source.raw(...column)} as code from this`,
  );
  const codes = (await distinct.toRows()).flatMap(({ code }) => code ?? []);
  const excluded = codes.filter((code) => patterns.some((pattern) => pattern.test(code.trim())));
  return `not ${isAmong(source.raw(...column), excluded)}`;
}

/** CourseInfo: the catalogue's reported courses, once for each school. */
export async function courseInfo(job: Job): Promise<Frame> {
  const { primary: catalogue, mapping } = job;
  const column = [...COURSE_CODE, sourceColumn(mapping.field_map['Course Code'])];
  const reported = catalogue.frame.sql(`from this where ${await isReported(catalogue, column, job.context.settings)}`);
  const key = ['Course Code', 'School ID'].filter((name) => name in mapping.field_map);
  return key.length > 0 ? job.map(reported).distinct(key) : job.map(reported);
}
