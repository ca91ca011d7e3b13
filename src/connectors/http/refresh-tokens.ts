import { createCipheriv, createDecipheriv, createHmac, randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { writeAtomically } from '../../support/atomic-file.js';
import { AccessError } from '../../support/errors.js';
import { KeyedQueue } from '../../support/keyed-queue.js';
import { currentScope, uninterrupted } from '../../support/scope.js';
import { keepSecret } from '../../support/secrets.js';

/**
 * Many servers spend a refresh token as it is used, and give another. The latest is kept in the project's folder,
 * encrypted with the one that the project names, so the file alone is of no use, and a new token starts afresh.
 */

const CIPHER = 'aes-256-gcm';
const [NONCE_BYTES, TAG_BYTES] = [12, 16];

/** Steps that share a token take turns, since using a spent one may revoke its successors too. */
const turns = new KeyedQueue();

/** Gives `exchange` the latest successor of `first`, and keeps the one in its answer. */
export function withRefreshToken<T extends { refresh_token?: unknown }>(
  first: string,
  exchange: (token: string) => Promise<T>,
): Promise<T> {
  const derived = (purpose: string): Buffer => createHmac('sha256', first).update(purpose).digest();
  const path = join(currentScope().directory ?? '.', '.rowsmith', 'tokens', derived('name').toString('hex', 0, 12));
  // After Ctrl-C too, since the old token may be spent.
  return turns.run([path], () =>
    uninterrupted(async () => {
      const latest = existsSync(path) ? decrypt(await readFile(path), derived('key'), path) : first;
      keepSecret(latest);
      const answer = await exchange(latest);
      const next = answer.refresh_token;
      if (typeof next !== 'string' || next === '' || next === latest) return answer;
      keepSecret(next);
      await writeAtomically(path, (draft) => writeFile(draft, encrypt(next, derived('key')), { mode: 0o600 }));
      return answer;
    }),
  );
}

function encrypt(text: string, key: Buffer): Buffer {
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv(CIPHER, key, nonce);
  return Buffer.concat([nonce, cipher.update(text), cipher.final(), cipher.getAuthTag()]);
}

function decrypt(bytes: Buffer, key: Buffer, path: string): string {
  try {
    const cipher = createDecipheriv(CIPHER, key, bytes.subarray(0, NONCE_BYTES)).setAuthTag(bytes.subarray(-TAG_BYTES));
    return String(Buffer.concat([cipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), cipher.final()]));
  } catch {
    throw new AccessError(`the refresh token in ${path} is damaged`, { hint: 'Give the step a new refresh_token.' });
  }
}
