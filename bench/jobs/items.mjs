import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expectLines, rowsmith } from '../support.mjs';

function contender(count) {
  const steps = {
    twice: { sql: 'select $item * 2 as twice', for_each: Array.from({ length: count }, (_, index) => index) },
    save: { write: 'out.jsonl', from: 'twice' },
  };
  return {
    name: `${count} in for_each`,
    before: (folder) => writeFileSync(join(folder, 'rowsmith.yaml'), JSON.stringify({ steps })),
    command: rowsmith('run'),
    check: (folder) => expectLines(join(folder, 'out.jsonl'), count),
  };
}

export default function items({ rows = 1000 }) {
  return { title: 'a query for each item', contenders: [contender(1), { ...contender(rows), limits: { ratio: 15 } }] };
}
