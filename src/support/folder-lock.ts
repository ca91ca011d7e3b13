import { randomUUID } from 'node:crypto';
import { readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { utimes } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { writeRecordAtomically } from './atomic-file.js';
import { OWNER, removeOrphanedFiles } from './orphaned-files.js';

/** Claims on pieces of work, kept as files in a folder that processes on several machines may share. */

interface Claim {
  /** A name or hash for each piece of work. */
  work: string[];
  owner: string;
}

export type Release = () => void | Promise<void>;
/** The means to release the claim, or else who has it. */
export type ClaimOutcome = Release | { rival: string };

/** Nothing tells whether a process on another machine is alive, so a claim lapses unless it is renewed. */
const RENEW_MILLISECONDS = 5000;
const LAPSE_MILLISECONDS = 120_000;

function readClaim(path: string): Claim | undefined {
  try {
    const claim = JSON.parse(readFileSync(path, 'utf8')) as Claim;
    return Array.isArray(claim.work) && Date.now() - statSync(path).mtimeMs < LAPSE_MILLISECONDS ? claim : undefined;
  } catch {
    // Its run has just ended.
    return undefined;
  }
}

/** Each run leaves a file and then looks for others, so of two that start together at least one sees the other. */
export async function claimInFolder(
  folder: string,
  prefix: string,
  work: string[],
  takesOver = false,
): Promise<ClaimOutcome> {
  const name = `${prefix}${OWNER}-${randomUUID()}`;
  const path = join(folder, name);
  removeOrphanedFiles(folder, prefix);
  writeRecordAtomically(path, JSON.stringify({ work, owner: `process ${process.pid} on ${hostname()}` }));
  const rival = readdirSync(folder)
    .flatMap((other) => (other.startsWith(prefix) && other !== name && readClaim(join(folder, other))) || [])
    .find((other) => other.work.some((one) => work.includes(one)));
  if (rival && !takesOver) {
    rmSync(path);
    return { rival: `as ${rival.owner}` };
  }
  const timer = setInterval(() => utimes(path, new Date(), new Date()).catch(() => {}), RENEW_MILLISECONDS).unref();
  return () => {
    clearInterval(timer);
    rmSync(path, { force: true });
  };
}
