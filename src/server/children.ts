import type { ChildProcess } from 'node:child_process';
import { fork } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import type { EngineSettings } from '../engine/duckdb/instance.js';
import type { Failure } from '../run/state/run-record.js';
import { CodeError, ConfigError, RowsmithError } from '../support/errors.js';
import type { JOBS, Served } from './jobs.js';

/** Starts a child process for a job, and hears from it. */

export type JobName = keyof typeof JOBS;
export type JobInput<Name extends JobName> = Parameters<(typeof JOBS)[Name]>[1];
export type JobResult<Name extends JobName> = Awaited<ReturnType<(typeof JOBS)[Name]>>;

export type ChildRequest = Omit<Served, 'tell'> & { job: JobName; input: unknown; limits: EngineSettings };
export type ChildMessage = { news?: unknown; result?: unknown; failure?: Failure };

const ENTRY = fileURLToPath(new URL('../../dist/server/child.js', import.meta.url));
/** Code that never yields cannot hear a signal. */
const GRACE_MILLISECONDS = 3000;

function end(child: ChildProcess): void {
  const timer = setTimeout(() => child.kill('SIGKILL'), GRACE_MILLISECONDS);
  child.once('exit', () => clearTimeout(timer)).kill('SIGTERM');
}

/** Settles once the process has gone. */
export function inChild(
  request: ChildRequest,
  env: NodeJS.ProcessEnv,
  signal: AbortSignal,
  onNews?: (news: unknown) => void,
): Promise<unknown> {
  signal.throwIfAborted();
  const child = fork(ENTRY, {
    env,
    execArgv: [],
    serialization: 'advanced',
    stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
  });
  const stop = (): void => end(child);
  signal.addEventListener('abort', stop, { once: true });
  let last: ChildMessage = {};
  child.on('message', (message: ChildMessage) => {
    if ('news' in message) onNews?.(message.news);
    else last = message;
  });
  child.send(request);
  return new Promise((resolve, reject) => {
    child.once('error', reject).once('close', () => {
      signal.removeEventListener('abort', stop);
      const { message, hint, exitCode } = last.failure ?? {};
      if ('result' in last) resolve(last.result);
      else if (message === undefined)
        reject(
          new CodeError(
            signal.aborted ? 'it did not stop when asked, and was killed' : 'its process ended before the work did',
          ),
        );
      else reject(new (exitCode === 2 ? ConfigError : RowsmithError)(message, { hint }));
    });
  });
}
