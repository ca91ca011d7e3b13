import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { rowsmith, run } from '../support.mjs';
import { warehouses } from '../warehouses.mjs';

function shopWith(count) {
  return (folder) => {
    run(rowsmith('init', '--example', 'shop'), folder);
    const path = join(folder, 'tests/revenue.yaml');
    const text = readFileSync(path, 'utf8');
    const copy = (_, index) =>
      text.replace(':', `_${index}:`).replace('510', `${index}10`).replace('5.10', `${index}.10`);
    writeFileSync(path, Array.from({ length: count }, copy).join('\n'));
  };
}

export default async function* unitTests({ rows: count = 100, ...options }) {
  for await (const warehouse of warehouses(options)) {
    const command = rowsmith('test', '--warehouse', warehouse.url);
    yield {
      title: `unit tests of a chain of models on ${warehouse.name}`,
      contenders: [
        { name: 'one test', before: shopWith(1), command },
        { name: `${count} tests`, before: shopWith(count), command, limits: { ratio: 5 } },
      ],
    };
  }
}
