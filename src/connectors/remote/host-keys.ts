import { createHash, createHmac } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import type { ServerHostKeyAlgorithm } from 'ssh2';

export function fingerprintOf(key: Buffer): string {
  return `SHA256:${createHash('sha256').update(key).digest('base64').replace(/=+$/, '')}`;
}

function names(entry: string, host: string): boolean {
  const [, , salt, hash] = entry.split('|');
  if (salt === undefined) return entry.split(',').includes(host);
  return createHmac('sha1', Buffer.from(salt, 'base64')).update(host).digest('base64') === hash;
}

const ALGORITHMS: Record<string, ServerHostKeyAlgorithm[]> = {
  'ssh-ed25519': ['ssh-ed25519'],
  'ecdsa-sha2-nistp256': ['ecdsa-sha2-nistp256'],
  'ecdsa-sha2-nistp384': ['ecdsa-sha2-nistp384'],
  'ecdsa-sha2-nistp521': ['ecdsa-sha2-nistp521'],
  'ssh-rsa': ['rsa-sha2-512', 'rsa-sha2-256', 'ssh-rsa'],
};

export interface TrustedKeys {
  fingerprints: string[];
  /** A server has several keys and shows one, so it is asked first for the kinds that are known. */
  algorithms: ServerHostKeyAlgorithm[];
}

/** The keys to trust: those that were given, or else the host's in `~/.ssh/known_hosts`. */
export function trustedKeys(host: string, port: number, given: string | undefined): TrustedKeys {
  const known = given ? [] : knownKeys(port === 22 ? host : `[${host}]:${port}`);
  const kinds = new Set([...known.map(({ kind }) => kind), ...Object.keys(ALGORITHMS)]);
  return {
    fingerprints: given
      ? given.split(',').map((fingerprint) => fingerprint.trim().replace(/=+$/, ''))
      : known.map(({ key }) => fingerprintOf(Buffer.from(key, 'base64'))),
    algorithms: [...kinds].flatMap((kind) => ALGORITHMS[kind] ?? []),
  };
}

function knownKeys(host: string): { kind: string; key: string }[] {
  const file = join(homedir(), '.ssh', 'known_hosts');
  const text = existsSync(file) ? readFileSync(file, 'utf8') : '';
  const lines = text.split('\n').map((line) => line.trim().split(/\s+/));
  const revoked = lines.filter(([marker]) => marker === '@revoked').map((words) => words[3]);
  return lines.flatMap(([entry = '', kind = '', key]) =>
    key && !revoked.includes(key) && names(entry, host) ? [{ kind, key }] : [],
  );
}
