import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { benchPath, countIn, freePort, rowsmith } from '../support.mjs';

const FETCH = `
  for (let url = process.argv[1]; url; ) url = (await (await fetch(url)).json()).links.next;`;

/** DLT_PYTHON names the Python of a virtual environment that has `dlt[duckdb]`. */
export default async function http({ rows = 500_000, defer }) {
  const port = await freePort();
  const origin = `http://127.0.0.1:${port}`;
  const server = spawn(process.execPath, [benchPath('inputs/serve-tickets.mjs'), port, rows].map(String));
  defer(() => server.kill());
  await once(server.stdout, 'data');

  const comments = rows + Math.floor(rows / 3) * 3 + (rows % 3 === 2 ? 1 : 0);
  const check = async (folder) => {
    const found = [await countIn(folder, 'api.tickets'), await countIn(folder, 'api.tickets__comments')];
    if (found.join() !== [rows, comments].join()) throw new Error(`the tables have ${found.join(' and ')} rows`);
  };
  const tickets = {
    http: `${origin}/tickets`,
    records: '$.data',
    paginate: { next_url: '$.links.next' },
    cursor: { column: 'updated_at', param: 'updated_since' },
    key: ['id'],
  };
  const steps = { tickets, keep: { load: 'api.tickets', from: 'tickets', normalize: true } };
  const env = { NO_PROXY: '127.0.0.1', no_proxy: '127.0.0.1' };
  const dlt = process.env.DLT_PYTHON && {
    name: 'dlt',
    command: [process.env.DLT_PYTHON, benchPath('http_dlt.py'), origin],
    env: { ...env, RUNTIME__DLTHUB_TELEMETRY: 'false', DLT_DATA_DIR: 'dlt-data' },
    check,
  };
  return {
    title: `${rows} nested records in pages of 500, normalized and merged`,
    contenders: [
      { name: 'fetch and parse', command: [process.execPath, '--input-type=module', '-e', FETCH, tickets.http] },
      {
        name: 'rowsmith',
        command: rowsmith('run'),
        env,
        before: (folder) => writeFileSync(join(folder, 'rowsmith.yaml'), JSON.stringify({ steps })),
        check,
        limits: { ratio: 2 },
      },
      ...(dlt ? [dlt] : []),
    ],
  };
}
