import { jsonLines } from '../support.mjs';
import { createMappings, expectRecords, loadHistory } from './history.mjs';

export default function historyMemory({ rows = 5_000_000 }) {
  return {
    title: `${rows} nested records with history, with --memory-limit 1GB`,
    contenders: [
      {
        name: 'rowsmith',
        before: createMappings,
        command: loadHistory(jsonLines('inventory', rows), '--memory-limit', '1GB'),
        check: (folder) => expectRecords(folder, rows),
      },
    ],
  };
}
