import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { rowsmith } from '../support.mjs';

/** A file and a chain of queries, each of which computes a column. */
function project(steps) {
  const queries = Array.from(
    { length: steps - 1 },
    (_, at) =>
      `  s${at + 1}: {sql: "select id, upper(name) as name, total + ${at} as total from s${at} where id > 0"}\n`,
  );
  return (folder) => {
    writeFileSync(join(folder, 'a.csv'), 'id,name,total\n1,a,2\n');
    writeFileSync(join(folder, 'rowsmith.yaml'), `steps:\n  s0: {read: a.csv}\n${queries.join('')}`);
  };
}

export default function plan({ rows: steps = 200 }) {
  const contenders = [
    { name: '1 step', command: rowsmith('plan'), before: project(1) },
    { name: `${steps} steps`, command: rowsmith('plan'), before: project(steps), limits: { ratio: 3 } },
  ];
  return { title: `planning a project of ${steps} steps`, contenders };
}
