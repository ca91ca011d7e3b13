import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { project, ROOT, until } from '../support/folder.js';
import { startOn } from '../support/live.js';
import { desk } from '../support/manual.js';
import { onBothWarehouses } from '../support/warehouses.js';

const steps = {
  items: { external: 'app.item' },
  total: { model: 'select cast(count(*) as integer) as n from app.item', into: 'dash.total', lag: '50ms' },
};

onBothWarehouses((open) => {
  test('a replica takes over from one that is killed', async () => {
    const place = await open();
    await place.sql('create schema app; create table app.item (id integer)');
    const { path } = desk({
      ...project(steps, { warehouse: place.url }),
      'leader.mjs': "import { startPipeline } from 'rowsmith'; console.log((await startPipeline('.')).isLeader);",
    });
    const leader = spawn(process.execPath, ['leader.mjs'], {
      cwd: path(),
      env: { ...process.env, TMPDIR: path('.tmp') },
    });
    onTestFinished(() => void leader.kill('SIGKILL'));
    expect(String(await once(leader.stdout, 'data'))).toContain('true');
    const { live } = await startOn(place, steps);
    expect(live.isLeader).toBe(false);
    leader.kill('SIGKILL');
    await place.sql('insert into app.item values (1)');
    await until(async () => (await live.query('select n from dash.total'))[0].n === 1 && live.isLeader);
  });
});

test('rowsmith types gives query and watch their rows', async () => {
  const { type } = desk({
    ...project({ total: { model: "select 1 as id, 'a' as name", into: 'dash.total' } }),
    'package.json': '{"type": "module"}',
    'service.ts': `import { type Rows, startPipeline } from 'rowsmith';
      const live = await startPipeline('.');
      const id: number | null | undefined = (await live.query<Rows['dash.total']>('from dash.total'))[0]?.id;
      for await (const { upserts, deletes } of live.watch('dash.total', { key: ['id'] })) {
        const name: string | null | undefined = upserts[0]?.name;
        // @ts-expect-error
        deletes[0]?.name;
      }
      // @ts-expect-error
      live.watch('dash.total', { key: ['idd'] });
      live.watch('other.table', { key: 'anything' });`,
  });
  const tsc = `"${process.execPath}" "${ROOT}/node_modules/typescript/bin/tsc" --noEmit --strict --skipLibCheck --module nodenext --target es2022`;
  expect(await type(`rowsmith types; ${tsc} *.ts || true`)).toBe('');
});
