import { relative } from 'node:path';
import type { Reporter, TestModule, Vitest } from 'vitest/node';
import { PROGRAMS } from './programs.js';
import { findProgram, howToGet, IS_QUICK } from './servers.js';

/** Ends a test run with what did not run and why, and then the counts. In CI, a skipped test fails the run. */
export class Summary implements Reporter {
  #vitest: Vitest;

  onInit(vitest: Vitest) {
    this.#vitest = vitest;
  }

  onTestRunEnd(files: readonly TestModule[], unhandledErrors: readonly unknown[]) {
    const testsIn = (state) => files.flatMap((file) => [...file.children.allTests(state)]);
    const skipped = [...testsIn('skipped'), ...testsIn('pending')];
    // A file that does not load, or a hook that throws, fails no test of its own.
    const broken = files.flatMap((file) => [file, ...file.children.allSuites()]).filter((one) => one.errors().length);
    const failed = testsIn('failed').length + broken.length + unhandledErrors.length;

    const lines = [];
    if (IS_QUICK) lines.push('Not run: the slow files, and the tests that need a server. npm test runs them.');
    else if (skipped.length > 0 && !this.#vitest.config.testNamePattern) {
      lines.push(...notRun(skipped), ...missingPrograms());
      if (process.env.CI) {
        lines.push('In CI every test must run, so this run fails.');
        process.exitCode = 1;
      }
    }
    lines.push(`${testsIn('passed').length} passed, ${failed} failed, ${skipped.length} skipped`);
    this.#vitest.logger.log(lines.join('\n'));
  }
}

/** One line for each suite with skipped tests, and for each such test outside a suite. */
function notRun(tests) {
  const counts = new Map<string, number>();
  for (const { module, parent, name } of tests) {
    const label = `${relative('.', module.moduleId)} > ${parent.type === 'suite' ? parent.fullName : name}`;
    counts.set(label, (counts.get(label) ?? 0) + 1);
  }
  return [...counts].map(([label, count]) => `Not run: ${label} (${count})`);
}

function missingPrograms() {
  return Object.values(PROGRAMS)
    .filter((program) => !findProgram(program))
    .map((program) => `${program.name} is missing. To get it: ${howToGet(program)}.`);
}
