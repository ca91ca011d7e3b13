import { join } from 'node:path';
import { benchPath, expectLines, floor, generated, rowsmith } from '../support.mjs';

const MAPPING = benchPath('../test/cases/roster/flat-district/mappings/district_mapping.yaml');
/** The lines of Enrollments.csv that DistrictSync writes, by the number of students. */
const ENROLLMENT_LINES = { 50000: 117_749 };

export default function roster({ rows = 50_000 }) {
  const input = generated(`district-${rows}`, 'make-district.mjs', (path) => [path, rows, 1]);
  const lines = ENROLLMENT_LINES[rows];
  const contenders = [
    floor('roster', input),
    {
      name: 'rowsmith',
      command: rowsmith('map', MAPPING, '--input', input, '--output', 'out'),
      check: lines && ((folder) => expectLines(join(folder, 'out/Enrollments.csv'), lines)),
      limits: { ratio: 1.8 },
    },
  ];
  return { title: `a district of ${rows} students to eight roster files`, contenders };
}
