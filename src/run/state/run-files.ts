import { existsSync } from 'node:fs';
import { readFile, rm, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { childUrl, isRemote, upload, withRemote } from '../../connectors/remote/remote.js';
import { writeAtomically } from '../../support/atomic-file.js';
import type { RunFolder } from './run-store.js';

class Absent extends Error {}

/** The files that a run's tasks hand to each other: in a folder, or remote with the folder as a cache. */
export class RunData {
  readonly #folder: string;
  readonly #url: string | undefined;

  /** `storage` is a folder or URL that holds many runs. Without it, the data is in the run's own folder. */
  constructor(run: RunFolder, storage?: string) {
    this.#url = storage && isRemote(storage) ? childUrl(storage, run.id) : undefined;
    this.#folder = storage && !this.#url ? resolve(storage, run.id) : run.dataPath();
  }

  /** A file's local path, or undefined if there is none. One that `mayChange` is never taken from the cache. */
  async find(name: string, mayChange = false): Promise<string | undefined> {
    const path = join(this.#folder, name);
    if (!this.#url || (!mayChange && existsSync(path))) return existsSync(path) ? path : undefined;
    try {
      await withRemote(childUrl(this.#url, name), (remote, key) =>
        writeAtomically(path, async (draft) => {
          if (!(await remote.download(key, draft))) throw new Absent();
        }),
      );
      return path;
    } catch (error) {
      if (error instanceof Absent) return undefined;
      throw error;
    }
  }

  /** The file appears whole or not at all. */
  put(name: string, write: (draft: string) => Promise<void>): Promise<void> {
    return writeAtomically(join(this.#folder, name), async (draft) => {
      await write(draft);
      if (this.#url) await upload(draft, childUrl(this.#url, name));
    });
  }

  async readJson<T>(name: string): Promise<T | undefined> {
    const path = await this.find(name, true);
    return path === undefined ? undefined : (JSON.parse(await readFile(path, 'utf8')) as T);
  }

  writeJson(name: string, value: unknown): Promise<void> {
    return this.put(name, (draft) => writeFile(draft, JSON.stringify(value)));
  }

  async clear(): Promise<void> {
    await rm(this.#folder, { recursive: true, force: true });
    if (!this.#url) return;
    await withRemote(this.#url, async (remote, folder) => {
      for (const { path } of await remote.list(folder, false)) await remote.remove(path);
    });
  }
}
