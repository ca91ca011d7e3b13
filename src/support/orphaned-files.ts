import { existsSync, readdirSync, readlinkSync, rmSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { codeOf } from './errors.js';

/** A temporary file's name holds its owner's process id, so that a killed process's files can be found and removed. */

const PID_NAMESPACE = '/proc/self/ns/pid';

/** A process id means something only on its own machine and in its own container, and a folder may be shared. */
const MACHINE = `${hostname().slice(0, 64)}${existsSync(PID_NAMESPACE) ? readlinkSync(PID_NAMESPACE) : ''}`.replace(
  /\W/g,
  '',
);

export const OWNER = `${MACHINE}-${process.pid}`;

export function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === 'EPERM';
  }
}

/** Removes the entries named `prefix`, an owner and a dash, whose owner is no longer running. */
export function removeOrphanedFiles(folder: string, prefix: string): void {
  const start = `${prefix}${MACHINE}-`;
  for (const name of bestEffort(() => readdirSync(folder)) ?? []) {
    const pid = name.startsWith(start) && Number.parseInt(name.slice(start.length), 10);
    if (pid && !isRunning(pid)) bestEffort(() => rmSync(join(folder, name), { recursive: true }));
  }
}

/** Cleanup is best effort: a failure, as on another user's files, does not stop the run. */
function bestEffort<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
