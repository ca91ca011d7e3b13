import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, linkSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort, jsonLines, rowsmith } from '../support.mjs';

const FILES = 64;
/** Where `npm test` installs it. */
const CACHED = join(homedir(), '.cache/rowsmith-test-servers/temporalio-cli/bin/temporal');

async function start([program, ...args], cwd, readyWord) {
  const child = spawn(program, args, { cwd, env: { ...process.env, TEMPORAL_VERSION_CHECK_DISABLED: '1' } });
  const exited = once(child, 'exit');
  let said = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (said += text));
  while (!said.includes(readyWord)) {
    if (await Promise.race([exited, sleep(100)])) throw new Error(`${program} did not start\n${said}`);
  }
  return async () => child.kill() && (await exited);
}

export default async function workers({ rows = 3_200_000, memoryLimit, defer }) {
  const project = mkdtempSync(join(tmpdir(), 'rowsmith-bench-'));
  defer(() => rmSync(project, { recursive: true, force: true }));
  const perFile = Math.ceil(rows / FILES);
  for (let file = 0; file < FILES; file++) linkSync(jsonLines('columns', perFile), join(project, `part-${file}.jsonl`));
  const steps = {
    columns: { read: 'part-*.jsonl', fan_out: 8 },
    total: { sql: 'select count(*) as n, count(distinct data_type) as types from columns' },
    out: { write: 'out.jsonl', from: 'total' },
  };
  writeFileSync(join(project, 'rowsmith.yaml'), JSON.stringify({ steps }));

  const [port, http, metrics] = [await freePort(), await freePort(), await freePort()];
  const flags = `--headless --ip 127.0.0.1 --port ${port} --http-port ${http} --metrics-port ${metrics} --disable-config-file --dynamic-config-value frontend.enableServerVersionCheck=false`;
  defer(
    await start(
      [existsSync(CACHED) ? CACHED : 'temporal', 'server', 'start-dev', ...flags.split(' ')],
      project,
      `:${port}`,
    ),
  );

  const limits = ['--threads', '1', ...(memoryLimit ? ['--memory-limit', memoryLimit] : [])];
  const contenders = [];
  for (const count of [1, 2]) {
    const temporal = ['--temporal', `127.0.0.1:${port}`, '--task-queue', `queue-${count}`];
    for (let worker = 0; worker < count; worker++)
      defer(await start(rowsmith('worker', ...temporal, ...limits), project, 'is listening'));
    contenders.push({
      name: count === 1 ? 'one worker' : 'two workers',
      command: rowsmith('run', project, ...temporal),
      before: () => rmSync(join(project, 'out.jsonl'), { force: true }),
      check() {
        const { n } = JSON.parse(readFileSync(join(project, 'out.jsonl'), 'utf8'));
        if (n !== perFile * FILES) throw new Error(`${n} rows were counted`);
      },
      limits: count === 1 ? undefined : { ratio: 1 / 1.6 },
    });
  }
  return {
    title: `${perFile * FILES} rows in ${FILES} files, on single-threaded workers (CPU and memory are the command's alone)`,
    contenders,
  };
}
