import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import * as rowsmith from '../../src/index.js';
import { folder } from '../support/folder.js';

const functions = { ...rowsmith };
const project = () => folder({ 'rowsmith.yaml': 'steps: { one: { model: select 1 as id, into: mart.one } }' });

test.each(['runPipeline', 'retryRun', 'startPipeline', 'planPipeline', 'verifyModels', 'diffTables', 'testPipeline'])(
  '%s refuses a misspelled option before it touches production',
  async (name) => {
    const home = project();
    await expect(functions[name](home.path(), { envv: 'dev' })).rejects.toMatchObject({
      message: 'there is no option "envv"',
      hint: 'Did you mean "env"?',
    });
    expect(existsSync(home.path('warehouse.duckdb'))).toBe(false);
  },
);

test.each([
  ['runPipeline', { force: 'false' }, '"force" must be true or false'],
  ['verifyModels', { select: 'one' }, '"select" must be a list of names'],
  ['diffTables', { env: 'dev', limit: 0 }, '"limit" must be a whole number above 0'],
  ['planPipeline', { explain: true }, `"explain" must be a model's name`],
])('%s refuses %j', async (name, options, message) => {
  await expect(functions[name](project().path(), options)).rejects.toThrow(message);
});
