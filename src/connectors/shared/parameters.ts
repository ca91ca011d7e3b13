import { readFileSync } from 'node:fs';
import { ConfigError, codeOf, messageOf } from '../../support/errors.js';

/** Connection parameters that mean the same to every database. */

/** A timer that is set for longer goes off at once. */
const LONGEST_TIMER = 2 ** 31 - 1;

/** `connect_timeout`, in milliseconds. */
export function connectTimeout(text: string | null | undefined): number {
  const seconds = Number(text || 30);
  if (!(seconds >= 0)) throw new ConfigError('connect_timeout must be a number of seconds');
  return Math.min(seconds * 1000, LONGEST_TIMER);
}

/** The certificate or key that a parameter names. */
export function namedFile(parameter: string, path: string): Buffer {
  try {
    return readFileSync(path);
  } catch (error) {
    const faults: Record<string, string> = { ENOENT: 'does not exist', EISDIR: 'is a folder, not a file' };
    const fault = faults[codeOf(error) ?? ''] ?? `cannot be read: ${messageOf(error)}`;
    throw new ConfigError(`${parameter} names ${path}, which ${fault}`);
  }
}
