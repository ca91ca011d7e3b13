import { expect, test } from 'vitest';
import { workplace } from '../support/pipeline.js';

const COURSES = `
mappings:
  Courses:
    source_files: { course_info: CourseInformation.txt }
    field_map:
      Course ID: { column: course code }
      Grade Level: { column: grade, transform: grade_to_ceds }
`;

async function mapped(top: string) {
  const place = workplace({
    'mappings/m_mapping.yaml': top + COURSES,
    'in/CourseInformation.txt': 'Course Code,Grade\nMAT09,9\n',
  });
  await place.run({ map: { mapping: 'm', input: 'in', output: 'out' } });
  return place.read('out/Courses.csv');
}

const failure = (top: string) =>
  mapped(top).then(
    () => '',
    (error) => `${error.message} ${error.hint}`,
  );

test("an entity with one of the roster's transforms is told to name a sis, and then runs", async () => {
  expect(await failure('')).toContain('add sis: NAME and version: "1.11"');
  expect(await mapped('sis: any\nversion: "1.11"')).toContain('MAT09,09');
});

test('an entity that the base does not enable is told what to add, and then runs', async () => {
  expect(await failure('_base: standard')).toContain(
    'add enabled_entities: [Students, Staff, Family, Classes, Enrollments, Courses]',
  );
  expect(await mapped('_base: standard\nglobal_config: { enabled_entities: [Courses] }')).toContain('MAT09,09');
});
