import { expect, onTestFinished, test, vi } from 'vitest';
import { runPipeline } from '../../../src/index.js';
import { serve } from '../../support/api.js';
import { project } from '../../support/folder.js';
import { warehouseAt } from '../../support/warehouses.js';

test("a token in an address's path stays out of the position, which still holds for that token alone", async () => {
  const { home, lines, values } = warehouseAt();
  const { origin } = await serve(() => [{ id: 1 }]);
  onTestFinished(() => void vi.unstubAllEnvs());
  const run = (name, token) => {
    vi.unstubAllEnvs();
    vi.stubEnv(name, token);
    const feed = { http: `${origin}/bot\${${name}}/updates`, cursor: { column: 'id', param: 'after' } };
    home.write(project({ feed, keep: { load: 's.t', from: 'feed' } }));
    return runPipeline(home.path());
  };
  await run('BOT_TOKEN', 'first-token');
  expect((await lines('select * from rowsmith.position')).join()).toContain('/bot${BOT_TOKEN}/updates');
  await expect(run('BOT_TOKEN', 'other-token')).rejects.toThrow('no longer holds');
  await run('BOT', 'first-token');
  expect(await values('select id from s.t')).toEqual([[1]]);
});
