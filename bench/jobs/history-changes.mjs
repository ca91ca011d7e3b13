import { jsonLines, run } from '../support.mjs';
import { createMappings, expectRecords, loadHistory } from './history.mjs';

export default function historyChanges({ rows = 500_000 }) {
  const [first, changes] = [jsonLines('inventory', rows), jsonLines('inventory-changes', rows)];
  // Of every ten changes, the last two are new records.
  const added = Array.from({ length: Math.floor(rows / 10) }).filter((_, index) => index % 10 >= 8).length;
  return {
    title: `changes to a tenth of ${rows} records with history`,
    contenders: [
      { name: 'first load', before: createMappings, command: loadHistory(first) },
      {
        name: 'changes',
        before: (folder) => [createMappings(folder), run(loadHistory(first), folder)],
        command: loadHistory(changes),
        check: (folder) => expectRecords(folder, rows + added),
        limits: { ratio: 0.25 },
      },
    ],
  };
}
