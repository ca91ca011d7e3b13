import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, renameSync, rmSync, statSync } from 'node:fs';
import { open, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { shownPath } from '../../connectors/files/source.js';
import { writeAtomically } from '../../support/atomic-file.js';
import { DataError } from '../../support/errors.js';
import { claimInFolder } from '../../support/folder-lock.js';
import { currentScope, defer, pause, warn } from '../../support/scope.js';

/** A rename's source and target, relative to the folder. */
type Move = [string, string];

const STAGING = '.rowsmith-set-';
const LOCK = '.rowsmith-lock-';
const JOURNAL = 'journal.json';
const WAIT_SECONDS = Number(process.env.ROWSMITH_LOCK_WAIT ?? 30);

/**
 * Replaces several files together. They are written to a staging folder, and the renames are listed in a journal before
 * any is made. While the journal exists, a failure here, or the next run after a kill, restores the old files.
 */
export class FileSet {
  readonly #folder: string;
  readonly #staging: string;

  private constructor(folder: string, staging: string) {
    this.#folder = folder;
    this.#staging = staging;
  }

  /** Waits until no other run is writing to the folder, and holds it until the scope ends. */
  static async open(folder: string): Promise<FileSet> {
    const deadline = Date.now() + WAIT_SECONDS * 1000;
    for (;;) {
      const claim = await claimInFolder(folder, LOCK, ['files']);
      if (typeof claim === 'function') {
        let own: string | undefined;
        defer(async () => {
          try {
            if (own) undo(folder, own);
          } finally {
            await claim();
          }
        });
        const abandoned = readdirSync(folder).filter((name) => name.startsWith(STAGING));
        if (abandoned.filter((name) => undo(folder, name)).length > 0)
          warn(`an earlier run died while replacing the files in ${shownPath(folder)}; its changes were undone`);
        own = basename(mkdtempSync(join(folder, STAGING)));
        return new FileSet(folder, own);
      }
      if (Date.now() > deadline) {
        throw new DataError(
          `another run is writing to ${shownPath(folder)}, ${claim.rival}, and still was after ${WAIT_SECONDS} s`,
          {
            hint: 'Run again when it has finished, or wait longer with ROWSMITH_LOCK_WAIT=SECONDS.',
          },
        );
      }
      await pause(50 + Math.random() * 200);
    }
  }

  /** Calls `write` to make the staged file for this name, and flushes it to disk. */
  async draft(name: string, write: (path: string) => Promise<void>): Promise<void> {
    const path = join(this.#folder, this.#staging, `new-${name}`);
    await write(path);
    const file = await open(path, 'r+');
    await file.sync().finally(() => file.close());
  }

  /** Renames the staged files into place and moves the `retired` files to an archive folder, whose path it returns. */
  async commit(names: readonly string[], retired: readonly string[]): Promise<string | undefined> {
    const at = (name: string): string => join(this.#folder, name);
    const obstacle = names.find((name) => statSync(at(name), { throwIfNoEntry: false })?.isDirectory());
    if (obstacle) throw new DataError(`${shownPath(at(obstacle))} is a folder, so nothing was written`);
    const archive = this.#archiveName();
    const moves: Move[] = [
      ...names.filter((name) => existsSync(at(name))).map((name): Move => [name, join(this.#staging, `old-${name}`)]),
      ...retired.map((name): Move => [name, join(archive, name)]),
      ...names.map((name): Move => [join(this.#staging, `new-${name}`), name]),
    ];
    const journal = at(join(this.#staging, JOURNAL));
    await writeAtomically(journal, (draft) => writeFile(draft, JSON.stringify(moves)));
    currentScope().signal.throwIfAborted();
    // Nothing else in this process runs between the renames.
    for (const [from, to] of moves) {
      mkdirSync(dirname(at(to)), { recursive: true });
      renameSync(at(from), at(to));
    }
    rmSync(journal);
    return retired.length > 0 ? at(archive) : undefined;
  }

  #archiveName(): string {
    const stamp = `archive_${new Date().toISOString().slice(0, 19).replace(/[-:]/g, '').replace('T', '_')}`;
    let name = stamp;
    for (let n = 2; existsSync(join(this.#folder, name)); n++) name = `${stamp}_${n}`;
    return name;
  }
}

/** Reverses the renames of an unfinished commit, if there is one, and removes the staging folder. */
function undo(folder: string, staging: string): boolean {
  const journal = join(folder, staging, JOURNAL);
  const moves = existsSync(journal) ? (JSON.parse(readFileSync(journal, 'utf8')) as Move[]) : [];
  for (const move of moves.toReversed()) {
    const [from, to] = move.map((name) => join(folder, name)) as Move;
    if (existsSync(to) && !existsSync(from)) renameSync(to, from);
  }
  rmSync(journal, { force: true });
  rmSync(join(folder, staging), { recursive: true, force: true });
  return moves.length > 0;
}
