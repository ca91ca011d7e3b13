import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { runPipeline } from '../../dist/index.js';
import { rowsmith } from '../support.mjs';
import { scratchFolder } from '../warehouses.mjs';

const STEPS = { rows: { read: 'rows.csv' }, keep: { load: 'main.rows', from: 'rows', mode: 'merge', key: 'id' } };

function writeProject(folder) {
  writeFileSync(join(folder, 'rowsmith.yaml'), JSON.stringify({ steps: STEPS }));
  writeFileSync(join(folder, 'rows.csv'), 'id,name\n1,one\n2,two\n');
}

export default async function manyRuns({ rows: count = 1000, defer }) {
  const aged = scratchFolder(defer);
  writeProject(aged);
  for (let run = 1; run < count; run++) await runPipeline(aged);
  return {
    title: 'a small project, new and after many runs',
    contenders: [
      { name: 'first run', before: writeProject, command: rowsmith('run') },
      { name: `run ${count}`, command: rowsmith('run', aged), limits: { ratio: 1.2 } },
    ],
  };
}
