import { Frame, quoteName, wording } from '../kit.js';

/** Quality findings that take more than one entity to see. */

type Reference = [entity: string, column: string];

const REFERENCES: { from: Reference; to: Reference[]; what: string }[] = [
  { from: ['Enrollments', 'Class ID'], to: [['Classes', 'Class ID']], what: 'class' },
  {
    from: ['Enrollments', 'User ID'],
    to: [
      ['Students', 'User ID'],
      ['Staff', 'User ID'],
    ],
    what: 'user',
  },
  { from: ['Family', 'Student User ID'], to: [['Students', 'User ID']], what: 'student' },
  { from: ['StudentCourses', 'Student ID'], to: [['Students', 'User ID']], what: 'student' },
];

export async function reviewRoster(outputs: ReadonlyMap<string, Frame>): Promise<string[]> {
  const valuesOf = async ([entity, column]: Reference): Promise<Frame | undefined> => {
    const frame = outputs.get(entity);
    const isThere = (await frame?.schema())?.columns.some(({ name }) => name === column);
    return isThere ? frame?.sql(`select trim(${quoteName(column)}::varchar) as id from this`) : undefined;
  };
  const findings: string[] = [];
  for (const { from, to, what } of REFERENCES) {
    const values = await valuesOf(from);
    const known = await Promise.all(to.map(valuesOf));
    if (!values || !known.every((frame) => frame !== undefined)) continue;
    const strays = await values.sql('from this anti join known using (id)', { known: Frame.concat(known) }).count();
    if (strays > 0) findings.push(`${from[0]} has ${wording.counted(strays, 'row')} with an unknown ${what}`);
  }
  const grades = await valuesOf(['Students', 'Grade']);
  const lone = await grades?.sql('select id from this where id is not null group by id having count(*) = 1').count();
  if (lone) findings.push(`Students has ${wording.counted(lone, 'grade')} with only one student`);
  return findings;
}
