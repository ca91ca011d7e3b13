import { Frame } from 'rowsmith';
import { RosterContext } from 'rowsmith/roster';
import { runTransformer } from 'rowsmith/testing';
import { expect, test } from 'vitest';
import { CourseTransformer } from './courses.js';

const sample = [
  { 'Course Code': 'SCI10', Title: 'Science 10', Grade: '10' },
  { 'Course Code': 'MAT09', Title: 'Math 9', Grade: '9' },
];

const mapping = {
  source_files: { course_info: 'courses.csv' },
  field_map: {
    'Course ID': 'course code',
    'Course Name': 'title',
    'Grade Level': { column: 'grade', transform: 'grade_to_ceds' },
  },
};

const context = () =>
  new RosterContext({
    rawData: { 'courses.csv': Frame.fromRows(sample) },
    schoolYear: 2026,
    academicStart: '2025-08-25',
    academicEnd: '2026-07-25',
  });

test('makes a row for each course', async () => {
  const { rows } = await runTransformer(new CourseTransformer(), sample, mapping, context());
  expect(rows.map((row) => row['Course ID'])).toEqual(['SCI10', 'MAT09']);
});

test('gives nothing for an empty input', async () => {
  const { rows } = await runTransformer(new CourseTransformer(), [], mapping, context());
  expect(rows).toEqual([]);
});

test('maps grades to CEDS codes', async () => {
  const { rows } = await runTransformer(new CourseTransformer(), sample, mapping, context());
  expect(rows.map((row) => row['Grade Level'])).toEqual(['10', '09']);
});
