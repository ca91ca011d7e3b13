import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { until } from '../support/folder.js';
import { desk } from '../support/manual.js';

test('the service example streams its model as orders are placed, and stops when told to', async () => {
  const { ok, path } = desk();
  expect((await ok('init', 'shop', '--example', 'service')).stderr).toContain('node shop/server.mjs');
  const child = spawn(process.execPath, [path('shop/server.mjs')], {
    env: { ...process.env, PORT: '0', TMPDIR: path('.tmp') },
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const origin = String((await once(child.stdout, 'data'))[0]).trim();
  expect(await (await fetch(origin)).text()).toContain('EventSource');
  expect(await (await fetch(`${origin}/revenue?name=Espresso`)).json()).toEqual([
    { name: 'Espresso', orders: 2, revenue: 9.6 },
  ]);

  const texts = [];
  const { body } = await fetch(`${origin}/changes`);
  body
    .pipeThrough(new TextDecoderStream())
    .pipeTo(new WritableStream({ write: (text) => void texts.push(text) }))
    .catch(() => {});
  const orders = () => {
    const rows = texts
      .join('')
      .split('\n\n')
      .slice(0, -1)
      .flatMap((event) => JSON.parse(event.slice('data: '.length)).upserts);
    return [...new Map(rows.map((row) => [row.name, row.orders])).values()].reduce((sum, count) => sum + count, 0);
  };
  await until(() => orders() === 3);
  await fetch(`${origin}/orders`, { method: 'POST' });
  await until(() => orders() === 4);
  child.kill('SIGTERM');
  expect(await once(child, 'exit')).toEqual([0, null]);
});
