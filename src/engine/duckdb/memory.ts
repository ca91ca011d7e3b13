import { totalmem } from 'node:os';
import { ConfigError } from '../../support/errors.js';

/** Node, the libraries and a survey need about this much beside DuckDB's buffers. */
const OWN_BYTES = 150e6;
/** DuckDB's allocator holds more than its limit counts. */
const COUNTED_SHARE = 0.75;

export function bytesIn(limit: string): number {
  const [, amount, unit = '', binary] = /^(\d+(?:\.\d+)?) ?([KMGT])(i?)B$/i.exec(limit) ?? [];
  if (!amount) throw new ConfigError(`"${limit}" is not a memory limit`, { hint: 'Write it like 512MB or 4GB.' });
  return Number(amount) * (binary ? 1024 : 1000) ** ('KMGT'.indexOf(unit.toUpperCase()) + 1);
}

/** DuckDB's limit in a process that may use this many bytes in all. With less than half, it could do little. */
export function shareOf(processBytes: number): string {
  return `${Math.ceil(Math.max(processBytes / 2, (processBytes - OWN_BYTES) * COUNTED_SHARE) / 1000)}KB`;
}

/** DuckDB's limit in a container that has one. Its own default would leave too little for the rest. */
export function containerShare(): string | undefined {
  const bytes = process.constrainedMemory();
  return bytes && bytes < totalmem() ? shareOf(bytes) : undefined;
}
