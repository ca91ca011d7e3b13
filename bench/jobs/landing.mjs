import { copyFileSync, mkdirSync, mkdtempSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { rowsmith, run } from '../support.mjs';

const NEW_ROWS = 1000;

/** Writes a file that arrived a minute ago, so that no run waits for it to settle. */
function land(path, first, rows) {
  const lines = Array.from({ length: rows }, (_, index) => `${first + index},2024-03-01,${index}.25\n`);
  writeFileSync(path, `id,sold,amount\n${lines.join('')}`);
  utimesSync(path, new Date(), new Date(Date.now() - 60_000));
}

/** `rows` is the number of files that are loaded already. */
export default function landing({ rows: files = 10_000, defer }) {
  const root = mkdtempSync(join(tmpdir(), 'rowsmith-bench-landing-'));
  defer(() => rmSync(root, { recursive: true, force: true }));
  const contender = (name, loaded) => {
    const [home, folderOfFiles] = [join(root, `project-${loaded}`), join(root, `files-${loaded}`)];
    const sales = { read: join(folderOfFiles, 'sales-*.csv'), only_new: true, file_column: 'file' };
    const project = JSON.stringify({ name: 'shop', steps: { sales, keep: { load: 'shop.sales', from: 'sales' } } });
    for (const folder of [home, folderOfFiles]) mkdirSync(folder);
    writeFileSync(join(home, 'rowsmith.yaml'), project);
    for (let index = 0; index < loaded; index++) land(join(folderOfFiles, `sales-${index}.csv`), index, 1);
    if (loaded > 0) run(rowsmith('run'), home);
    land(join(folderOfFiles, 'sales-new.csv'), loaded, NEW_ROWS);
    return {
      name,
      command: rowsmith('run'),
      before(folder) {
        writeFileSync(join(folder, 'rowsmith.yaml'), project);
        if (loaded > 0) copyFileSync(join(home, 'warehouse.duckdb'), join(folder, 'warehouse.duckdb'));
      },
      check(folder) {
        const { n } = JSON.parse(run(rowsmith('sql', 'select count(*) n from shop.sales', '--json'), folder));
        if (n !== loaded + NEW_ROWS) throw new Error(`the table has ${n} rows, not ${loaded + NEW_ROWS}`);
      },
    };
  };
  return {
    title: `one new file of ${NEW_ROWS} rows beside ${files} loaded ones`,
    contenders: [contender('alone', 0), { ...contender('beside the others', files), limits: { ratio: 2 } }],
  };
}
