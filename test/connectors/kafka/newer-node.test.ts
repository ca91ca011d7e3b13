import { execFile } from 'node:child_process';
import { delimiter, dirname } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { KAFKA_TESTS, PROGRAMS } from '../../support/programs.js';
import { findProgram } from '../../support/servers.js';

const node = findProgram(PROGRAMS.node);

test.skipIf(!node).concurrent.each(KAFKA_TESTS)(
  '%s passes on Node 22',
  async (file) => {
    const env = { ...process.env, PATH: `${dirname(node)}${delimiter}${process.env.PATH}` };
    const args = ['node_modules/vitest/vitest.mjs', 'run', file];
    const { stdout } = await promisify(execFile)(node, args, { env, maxBuffer: 2 ** 26 });
    expect(stdout).toMatch(/[1-9]\d* passed, 0 failed/);
  },
  840_000,
);
