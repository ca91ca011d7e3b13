import { benchPath, floor, jsonLines, rowsmith, run } from '../support.mjs';

export const loadHistory = (input, ...flags) =>
  rowsmith('load', input, '--into', 'library.inventory', '--mode', 'history', '--key', 'id', ...flags);

export const createMappings = (folder) => run(rowsmith('sql', '--file', benchPath('inputs/mappings.sql')), folder);

export function expectRecords(folder, wanted) {
  const sql = `
    select (select count(*) from library.inventory__t) as records,
      (select count(*) from library.inventory__taglist)
        = (select sum(json_array_length(jsondata, '$.tags.tagList')) from library.inventory) as complete`;
  const { records, complete } = JSON.parse(run(rowsmith('sql', sql, '--json'), folder));
  if (records !== wanted || !complete)
    throw new Error(`${records} records of ${wanted} were loaded, or tags are missing`);
}

export default function history({ rows = 500_000 }) {
  const input = jsonLines('inventory', rows);
  return {
    title: `${rows} nested records to four tables with history`,
    contenders: [
      floor('history', input),
      {
        name: 'rowsmith',
        before: createMappings,
        command: loadHistory(input),
        check: (folder) => expectRecords(folder, rows),
        limits: { ratio: 1.1 },
      },
    ],
  };
}
