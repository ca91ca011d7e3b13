import { once } from 'node:events';
import { configureEngine } from '../engine/duckdb/instance.js';
import { asRowsmithError, CodeError, InterruptedError, messageOf } from '../support/errors.js';
import { withScope } from '../support/scope.js';
import type { ChildMessage, ChildRequest } from './children.js';
import type { Served } from './jobs.js';
import { JOBS } from './jobs.js';

/** The process that does one job for the server. Whatever a user's code does to it, the server goes on. */

const tell = (message: ChildMessage): Promise<unknown> => new Promise((resolve) => process.send?.(message, resolve));

const controller = new AbortController();
for (const event of ['SIGTERM', 'SIGINT', 'disconnect'])
  process.on(event, () => controller.abort(new InterruptedError()));

function fail(thrown: unknown): Promise<unknown> {
  const { message, hint, exitCode } = asRowsmithError(thrown);
  return tell({ failure: { message, hint, exitCode } });
}

process.on('uncaughtException', (error) => {
  void fail(new CodeError(`code failed where nothing awaited it: ${messageOf(error)}`)).then(() =>
    process.kill(process.pid, 'SIGKILL'),
  );
});

const [{ job, input, limits, ...project }] = (await once(process, 'message')) as [ChildRequest];
await configureEngine(limits);
const served: Served = { ...project, tell: (news) => void tell({ news }) };
await withScope<unknown>({ signal: controller.signal, warn: () => {} }, () => JOBS[job](served, input as never)).then(
  (result) => tell({ result }),
  fail,
);
process.exit();
