import { createHash } from 'node:crypto';
import { createReadStream, existsSync } from 'node:fs';
import { copyFile, rm, writeFile } from 'node:fs/promises';
import { resolve, sep } from 'node:path';
import { childUrl, isRemote, withRemote } from '../../../connectors/remote/remote.js';
import { scratchPath } from '../../../engine/duckdb/scratch.js';
import { writeAtomically } from '../../../support/atomic-file.js';
import { ConfigError, DeliveryError, messageOf } from '../../../support/errors.js';
import { currentScope } from '../../../support/scope.js';
import { ENTITY_NAMES, entitiesPath } from './entities.js';

/** Puts one file at `key` under the destination; without a file, removes what is there. */
async function store(destination: string, key: string, file: string | undefined): Promise<void> {
  if (isRemote(destination)) {
    const url = childUrl(destination, key.replaceAll(sep, '/'));
    return withRemote(url, (remote, path) => (file ? remote.upload(file, path) : remote.remove(path)));
  }
  const path = resolve(currentScope().directory ?? '.', destination, key);
  await (file ? writeAtomically(path, (draft) => copyFile(file, draft)) : rm(path, { force: true }));
}

async function checksumFile(file: string): Promise<string> {
  const hash = createHash('sha256');
  for await (const chunk of createReadStream(file)) hash.update(chunk);
  const path = scratchPath();
  await writeFile(path, hash.digest('hex'));
  return path;
}

/** Copies each entity file, and after it its `.sha256`. Returns how many there were. */
export async function uploadEntities(root: string, destination: string): Promise<number> {
  if (/^\w{2,}:\/\//.test(destination) && !isRemote(destination))
    throw new ConfigError(`${destination} is not a folder, s3:// or sftp://`);
  let count = 0;
  try {
    for (const entity of ENTITY_NAMES) {
      const [path, key] = [entitiesPath(root, entity), entitiesPath('', entity)];
      const file = existsSync(path) ? path : undefined;
      await store(destination, key, file);
      await store(destination, `${key}.sha256`, file && (await checksumFile(file)));
      if (file) count++;
    }
  } catch (error) {
    currentScope().signal.throwIfAborted();
    throw new DeliveryError(`the entities are in ${root}, but did not reach ${destination}: ${messageOf(error)}`, {
      cause: error,
    });
  }
  return count;
}
