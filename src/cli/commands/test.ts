import { writeFile } from 'node:fs/promises';
import { testPipeline } from '../../api/unit-tests.js';
import type { Selection } from '../../run/graph/selectors.js';
import { writeAtomically } from '../../support/atomic-file.js';
import { counted } from '../../support/messages.js';
import type { UnitTestResult } from '../../unit-tests/run.js';
import type { ProjectFlags } from '../flags/common.js';
import {
  excludeFlag,
  overridesOf,
  projectCommand,
  selectFlag,
  varFlag,
  warehouseFlag,
  withEngineFlags,
} from '../flags/common.js';
import { rowText } from '../output/difference.js';
import { junitReport } from '../output/junit.js';
import { print, printable, printJson, reserveStdout } from '../output/terminal.js';

function detailsOf({ error, missing = [], unexpected = [] }: UnitTestResult): string[] {
  return (
    error?.split('\n') ?? [
      ...missing.map((row) => `- wanted ${rowText(row)}`),
      ...unexpected.map((row) => `+ got    ${rowText(row)}`),
    ]
  );
}

export const command = withEngineFlags(projectCommand('test'))
  .description("run the unit tests in a project's tests folder, on no real rows")
  .addOption(selectFlag('only a test of this name, or the tests of these steps'))
  .addOption(excludeFlag())
  .option('--junit <file>', 'write a JUnit report too')
  .option('--json', 'print the results as JSON')
  .addOption(varFlag())
  .addOption(warehouseFlag())
  .action(async (project: string | undefined, flags: ProjectFlags & Selection & { junit?: string; json?: boolean }) => {
    if (flags.json) reserveStdout();
    const { select, exclude } = flags;
    const results = await testPipeline(project ?? '.', { ...overridesOf(flags), select, exclude });
    const passed = results.filter(({ status }) => status === 'passed').length;
    const lines = results.flatMap((result) => [
      `${result.status.padEnd(6)} ${result.name}${result.status === 'passed' ? '' : ` (${result.step}, in ${result.file})`}`,
      ...detailsOf(result).map((line) => `  ${line}`),
    ]);
    if (flags.junit) await writeAtomically(flags.junit, (draft) => writeFile(draft, junitReport(results, detailsOf)));
    await (flags.json
      ? printJson(results)
      : print(`${printable(lines.join('\n'))}\n${passed} of ${counted(results.length, 'test')} passed\n`));
    process.exitCode = passed === results.length ? 0 : 1;
  });
