import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { stripVTControlCharacters } from 'node:util';
import { describe, expect, onTestFinished, test } from 'vitest';
import { folder, MAIN, until } from '../support/folder.js';
import { PROGRAMS } from '../support/programs.js';
import { findProgram } from '../support/servers.js';

const script = findProgram(PROGRAMS.script);

/** Runs the command on a pseudo-terminal. `sees` waits for text after that which was last seen. */
function onTerminal(place, args: string) {
  const child = spawn(
    script,
    ['-qefc', `stty cols 100 rows 30; exec "${process.execPath}" "${MAIN}" ${args}`, '/dev/null'],
    {
      cwd: place.path(),
      env: { ...process.env, SHELL: '/bin/sh', TERM: 'xterm', CI: '', NO_COLOR: '', ROWSMITH_WAREHOUSE: '' },
    },
  );
  onTestFinished(() => void child.kill('SIGKILL'));
  let [raw, seen] = ['', 0];
  child.stdout.setEncoding('utf8').on('data', (text) => (raw += text));
  const closed = once(child, 'close');
  return {
    raw: () => raw,
    types: (keys: string) => child.stdin.write(keys),
    async sees(text: string) {
      await expect.poll(() => stripVTControlCharacters(raw).slice(seen), { timeout: 60_000 }).toContain(text);
      seen = stripVTControlCharacters(raw).indexOf(text, seen) + text.length;
    },
    exitCode: async () => (await closed)[0],
  };
}

describe.skipIf(!script)('on a terminal', () => {
  const [CTRL_C, CTRL_D] = ['\x03', '\x04'];

  test('the prompt takes several lines, outlives mistakes and Ctrl-C, and holds no lock while it waits', async () => {
    const place = folder({}, { ROWSMITH_LOCK_WAIT: '0' });
    const { sees, types, exitCode } = onTerminal(place, 'sql');
    const enter = async (keys: string, ...answers: string[]) => {
      types(keys);
      for (const answer of answers) await sees(answer);
    };
    await sees('rowsmith> ');
    await enter('create table t as\r', '...> ');
    await enter("select 'a;b' as v;\r", 'rowsmith> ');
    await enter('selec 1;\r', 'error:', 'rowsmith> ');
    await enter('begin; delete from t;\r', '...> ');
    expect(await place.query('from t')).toEqual([{ v: 'a;b' }]);
    await enter(CTRL_C, 'rowsmith> ');
    await enter('select 6 * 7; select sum(hash(range)) from range(1000000000000);\r', '42');
    await enter(CTRL_C, 'interrupted', 'rowsmith> ');
    await enter('select upper(v) from t;\r', 'A;B', 'rowsmith> ');
    types(CTRL_D);
    expect(await exitCode()).toBe(0);
  });

  test('a running task has a line that is redrawn, and its messages cannot steer the terminal', async () => {
    const place = folder({
      'rowsmith.yaml': 'steps: {waiting: {code: wait.ts, interval: 50ms}}',
      'wait.ts': `import { existsSync } from 'node:fs'; import { sensor, stepContext } from 'rowsmith';
        export default sensor(() => { stepContext().log.warn('odd \\x1b[2J'); return existsSync('go'); });`,
    });
    const { sees, raw, exitCode } = onTerminal(place, 'run');
    await sees('warning: waiting: odd \\x1b[2J');
    await until(() => new Set(raw().match(/[⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏]/g)).size > 1);
    place.write({ go: '' });
    await sees('with 1 warning');
    expect(await exitCode()).toBe(0);
    expect(raw()).not.toContain('waiting: started');
    expect(raw()).not.toContain('\x1b[2J');
  });
});
