import { createHash, createHmac } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';

export function fingerprintOf(key: Buffer): string {
  return `SHA256:${createHash('sha256').update(key).digest('base64').replace(/=+$/, '')}`;
}

function names(entry: string, host: string): boolean {
  const [, , salt, hash] = entry.split('|');
  if (salt === undefined) return entry.split(',').includes(host);
  return createHmac('sha1', Buffer.from(salt, 'base64')).update(host).digest('base64') === hash;
}

/** The fingerprints to trust: those that were given, or else those of the host's keys in `~/.ssh/known_hosts`. */
export function trustedFingerprints(host: string, port: number, given: string | undefined): string[] {
  if (given) return given.split(',').map((fingerprint) => fingerprint.trim().replace(/=+$/, ''));
  const file = join(homedir(), '.ssh', 'known_hosts');
  const lines = existsSync(file)
    ? readFileSync(file, 'utf8')
        .split('\n')
        .map((line) => line.trim().split(/\s+/))
    : [];
  const revoked = lines.filter(([marker]) => marker === '@revoked').map((words) => words[3]);
  return lines
    .filter(
      ([entry = '', , key]) => key && !revoked.includes(key) && names(entry, port === 22 ? host : `[${host}]:${port}`),
    )
    .map(([, , key = '']) => fingerprintOf(Buffer.from(key, 'base64')));
}
