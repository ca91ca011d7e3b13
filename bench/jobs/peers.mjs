import { join } from 'node:path';
import { benchPath, firstRow, rowsmith, shapedFile } from '../support.mjs';

const FLAT_TOTALS = `
  select count(*), sum(id), sum(cast(amount as decimal(18,2))), max(cast(day as date)), count_if(active), sum(length(name))
  from s.t`;
const EVENT_TOTALS = `
  select count(*), sum(id), sum(actor__id), count(payload__issue__number),
    (select count(distinct sha) from s.t__payload__commits)
  from s.t`;

function race(title, input, flags, totals) {
  let first;
  const check = async (folder) => {
    const found = await firstRow(folder, totals);
    first ??= found;
    if (found !== first) throw new Error(`the results differ: ${first} and ${found}`);
  };
  const dlt = {
    name: 'dlt',
    command: [process.env.DLT_PYTHON, benchPath('files_dlt.py'), input],
    env: { RUNTIME__DLTHUB_TELEMETRY: 'false', DLT_DATA_DIR: 'dlt-data' },
    check,
  };
  const command = rowsmith('load', input, '--into', 's.t', ...flags);
  return { title, contenders: [dlt, { name: 'rowsmith', command, check, limits: { ratio: 0.2 } }] };
}

/** DLT_PYTHON names the Python of a virtual environment that has `dlt[duckdb,parquet]`. `rows` is for the flat file. */
export default function peers({ rows = 1_000_000 }) {
  if (!process.env.DLT_PYTHON) {
    console.log('\npeers: skipped; set DLT_PYTHON to a Python that has dlt[duckdb,parquet]');
    return [];
  }
  const scale = rows / 1_000_000;
  return [
    race(`${rows} flat rows`, shapedFile('flat-csv', 'flat.csv', scale), [], FLAT_TOTALS),
    race(`${rows / 10} nested events`, shapedFile('events', 'events.jsonl', scale), ['--normalize'], EVENT_TOTALS),
    race(`${rows / 200} small files`, join(shapedFile('many-csv', 'files', scale), '*.csv'), [], FLAT_TOTALS),
  ];
}
