import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expectLines, rowsmith, shapedFile } from '../support.mjs';

const MAP = '(row) => ({ ...row, name: row.name.toUpperCase(), qty: row.qty + 1 })';
const generator = (kind, rows) => `${kind} () {
  for (let id = 1; id <= ${rows}; id++)
    yield { id, name: 'name ' + (id % 997), amount: (id % 9973) / 100, day: '2024-03-01', active: id % 2 === 0 };
}`;

/** `source` is code that calls `write` with each row. */
const plainLoop = (source) => ({
  name: 'plain loop',
  command: [
    process.execPath,
    '--input-type=module',
    '-e',
    `import { appendFileSync, createReadStream } from 'node:fs';
    import { createInterface } from 'node:readline';
    const lines = [];
    const flush = () => appendFileSync('out.jsonl', lines.splice(0).join(''));
    const write = (row) => lines.push(JSON.stringify(row) + '\\n') === 2048 && flush();
    ${source}
    flush();`,
  ],
});

function project(name, steps, code, rows) {
  return {
    name,
    command: rowsmith('run'),
    before(folder) {
      const all = { ...steps, out: { write: 'out.jsonl', from: 'made' } };
      writeFileSync(join(folder, 'rowsmith.yaml'), JSON.stringify({ steps: all }));
      writeFileSync(
        join(folder, 'step.mjs'),
        `import { loader, transformer } from 'rowsmith';\nexport default ${code};`,
      );
    },
    check: (folder) => expectLines(join(folder, 'out.jsonl'), rows),
    limits: { ratio: 1.4 },
  };
}

export default function rowsThroughCode({ rows = 1_000_000 }) {
  const input = shapedFile('flat-jsonl', 'flat.jsonl', rows / 1_000_000);
  const mapping = {
    title: `${rows} rows through mapRows`,
    contenders: [
      plainLoop(`const map = ${MAP};
        for await (const line of createInterface({ input: createReadStream(${JSON.stringify(input)}) }))
          write(map(JSON.parse(line)));`),
      project(
        'mapRows',
        { given: { read: input }, made: { code: 'step.mjs', from: 'given' } },
        `transformer((frame) => frame.mapRows(${MAP}))`,
        rows,
      ),
    ],
  };
  const loading = (kind, loop) => ({
    title: `${rows} rows from a loader (${kind})`,
    contenders: [
      plainLoop(`${loop} (const row of (${generator(kind, rows)})()) write(row);`),
      project('loader', { made: { code: 'step.mjs' } }, `loader(${generator(kind, rows)})`, rows),
    ],
  });
  return [mapping, loading('function*', 'for'), loading('async function*', 'for await')];
}
