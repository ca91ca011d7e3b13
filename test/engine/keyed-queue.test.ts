import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { KeyedQueue } from '../../src/support/keyed-queue.js';
import { withScope } from '../../src/support/scope.js';

test('work waits only for earlier work that shares a key, even if that fails or a wait between is cancelled', async () => {
  const queue = new KeyedQueue();
  const started = [];
  const start = (name, keys) => queue.run(keys, async () => started.push(name));
  let fail = () => {};
  const first = queue.run(['a'], () => new Promise((_, reject) => (fail = () => reject(new Error('failed')))));
  const signal = AbortSignal.abort(new Error('cancelled'));
  await expect(withScope({ signal }, () => start('cancelled', ['a']))).rejects.toThrow('cancelled');
  const rest = [start('both', ['a', 'b']), start('b', ['b']), start('c', ['c'])];
  await setImmediate();
  expect(started).toEqual(['c']);
  fail();
  await expect(first).rejects.toThrow('failed');
  await Promise.all(rest);
  expect(started).toEqual(['c', 'both', 'b']);
});
