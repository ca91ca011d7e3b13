import { afterEach, expect, test, vi } from 'vitest';
import { withOwnEngine } from '../../../src/engine/duckdb/instance.js';
import { engine } from '../../../src/engine/duckdb/session.js';
import { folder } from '../../support/folder.js';

const LIMIT = "select current_setting('memory_limit') as memory";

afterEach(() => vi.restoreAllMocks());

test('of --memory-limit, DuckDB gets what the rest of the process leaves', async () => {
  const output = await folder().run('sql', LIMIT, '--json', '--memory-limit', '1GB');
  expect(output.stdout).toContain('607.9 MiB');
});

test("a container's limit counts as that flag", async () => {
  vi.spyOn(process, 'constrainedMemory').mockReturnValue(1e9);
  expect(await withOwnEngine({}, () => engine.rows(LIMIT))).toEqual([{ memory: '607.9 MiB' }]);
});
