import { existsSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { hasRows, rowsmith, run, shapedFile } from '../support.mjs';

/** Installed on first use, since no other job or test needs its many dependencies. */
function exceljs() {
  const folder = join(tmpdir(), 'rowsmith-bench-data', 'exceljs');
  const path = join(folder, 'node_modules/exceljs');
  if (!existsSync(path)) run(['npm', 'install', '--prefix', folder, '--ignore-scripts', 'exceljs@4.4.0']);
  return path;
}

const STREAM = `
  const [library, input] = process.argv.slice(1);
  (async () => {
    const book = new (require(library).stream.xlsx.WorkbookWriter)({ filename: 'out.xlsx', useStyles: true });
    const sheet = book.addWorksheet('rows');
    for await (const line of readline.createInterface({ input: fs.createReadStream(input) })) {
      const row = JSON.parse(line);
      sheet.addRow(Object.values({ ...row, day: new Date(row.day) })).commit();
    }
    await book.commit();
  })();`;

export default function writeSheet({ rows = 200_000 }) {
  const input = shapedFile('flat-jsonl', 'flat.jsonl', rows / 1_000_000);
  const steps = { rows: { read: input }, out: { write: 'out.xlsx', from: 'rows' } };
  return {
    title: `${rows} rows from JSON lines to a workbook`,
    contenders: [
      { name: 'exceljs', command: [process.execPath, '-e', STREAM, exceljs(), input] },
      {
        name: 'rowsmith',
        before: (folder) => writeFileSync(join(folder, 'rowsmith.yaml'), JSON.stringify({ steps })),
        command: rowsmith('run'),
        check(folder) {
          run(rowsmith('load', 'out.xlsx', '--into', 's.t'), folder);
          return hasRows('s.t', rows)(folder);
        },
        limits: { ratio: 1 },
      },
    ],
  };
}
