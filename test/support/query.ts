import { withScope } from '../../src/support/scope.js';
import { runScript } from '../../src/warehouse/console/run-script.js';
import { openWarehouse } from '../../src/warehouse/open.js';

/** Runs a script as `rowsmith sql` does, but in this process. Returns the last statement's rows, as JSON text. */
export async function queryLines(warehouse: string, script: string, scope = {}) {
  let found: string[] = [];
  await withScope({ warn: () => {}, ...scope }, () =>
    runScript(openWarehouse(warehouse), script, async (result) => {
      found = [];
      if ('lines' in result) for await (const chunk of result.lines) found.push(...chunk);
    }),
  );
  return found;
}
