import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { benchPath, expectLines, floor, jsonLines, rowsmith } from '../support.mjs';

const PYTHON = process.env.DAFT_PYTHON ?? 'python3';
const NO_TELEMETRY = { DAFT_ANALYTICS_ENABLED: '0', SCARF_NO_ANALYTICS: 'true', DO_NOT_TRACK: 'true' };

export default function template({ rows = 500_000 }) {
  const input = jsonLines('columns', rows);
  const flags = ['--file', benchPath('inputs/column.yaml'), '--output', 'out.jsonl'];
  const contenders = [
    floor('template', input),
    {
      name: 'rowsmith',
      command: rowsmith('template', input, ...flags, '--var', 'connection_qualified_name=default/postgres/1700000000'),
      check: (folder) => expectLines(join(folder, 'out.jsonl'), rows),
      limits: { ratio: 1.15, megabytes: 1000 },
    },
  ];
  if (spawnSync(PYTHON, ['-c', 'import daft'], { env: { ...process.env, ...NO_TELEMETRY } }).status === 0) {
    contenders.push({
      name: 'daft',
      command: [PYTHON, benchPath('template_daft.py'), input, 'out'],
      env: NO_TELEMETRY,
    });
  } else console.log("To compare with daft, install conda-forge's getdaft and set DAFT_PYTHON to its python.");
  return { title: `${rows} catalog columns to nested entities`, contenders };
}
