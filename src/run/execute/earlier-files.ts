import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { grownFrom } from '../../connectors/files/content.js';
import { sourceFile } from '../../connectors/files/source.js';
import { folded } from '../../support/names.js';
import type { EarlierFile, Sketch } from '../../warehouse/metadata/appended-files.js';
import type { ReadFile } from '../graph/run-context.js';

/** Tells whether a file repeats one that was appended before, from the files alone. */

export interface Repeat {
  kind: 'same' | 'grown' | 'corrected';
  of: EarlierFile;
}

/** A later version of a file has at least this share of its rows. Two days' files share far fewer by chance. */
const KEPT_SHARE = 2 / 3;
const SAMPLED_ROWS = 64;
const VERSIONS_COMPARED = 30;

/** Fewer distinct rows than this may well come again by chance. */
export const tellingRows = (columns: readonly string[]): number => (columns.length < 3 ? 9 : 4);

const digestOf = (hashes: readonly string[]): string =>
  createHash('sha256').update(hashes.join()).digest('base64url').slice(0, 12);

/** The rows that occur once. Where most rows recur, any day's are much like another's, and none counts. */
function distinctiveOf(hashes: readonly string[]): Set<string> {
  const [seen, once] = [new Set<string>(), new Set<string>()];
  for (const hash of hashes) {
    if (seen.has(hash)) once.delete(hash);
    else once.add(hash);
    seen.add(hash);
  }
  return once.size >= hashes.length / 2 ? once : new Set();
}

export const headerOf = (columns: readonly string[]): string => digestOf(columns.map(folded).sort());

export function sketchOf({ read }: ReadFile): Sketch | undefined {
  if (!read?.hashes) return undefined;
  const hashes = read.hashes.split(' ');
  const distinctive = [...distinctiveOf(hashes)].sort();
  const sample = distinctive.length < tellingRows(read.columns) ? [] : distinctive.slice(0, SAMPLED_ROWS);
  return {
    rows: read.rows,
    header: headerOf(read.columns),
    hashedRows: hashes.length,
    digest: digestOf(hashes),
    sample,
  };
}

/** `earlier` has the files of its variant, the latest last. */
export async function repeatOf(file: ReadFile, earlier: readonly EarlierFile[]): Promise<Repeat | undefined> {
  const same = earlier.find(({ hash }) => hash === file.hash);
  if (same) return { kind: 'same', of: same };
  const versions = earlier.filter(({ name }) => name === file.name).slice(-VERSIONS_COMPARED);
  // However little the last file of this name had, this one may have grown from it.
  const last = versions.at(-1);
  const shorter = earlier.filter(
    (then) => then.bytes < file.bytes && (then === last || then.bytes >= file.tellingBytes),
  );
  const path = shorter.length > 0 && file.path;
  const part = path && existsSync(path) && (await grownFrom(await sourceFile(path), file, shorter));
  if (part) return { kind: 'grown', of: part };
  if (!file.read) return undefined;

  const { rows, columns } = file.read;
  const hashes = file.read.hashes.split(' ');
  for (const then of new Set([...versions, ...earlier.slice(-VERSIONS_COMPARED)])) {
    const { sketch } = then;
    if (!sketch || (then !== last && sketch.sample.length === 0)) continue;
    if (digestOf(hashes.slice(0, sketch.hashedRows)) !== sketch.digest) continue;
    if (rows > sketch.rows) return { kind: 'grown', of: then };
    if (rows === sketch.hashedRows) return { kind: 'corrected', of: then };
  }
  // Under another name, nearly the same rows are another day's snapshot.
  const distinctive = distinctiveOf(hashes);
  const version = versions.findLast(({ sketch: { sample = [] } = {} }) => {
    const kept = sample.filter((hash) => distinctive.has(hash)).length;
    return kept >= Math.max(tellingRows(columns), KEPT_SHARE * sample.length);
  });
  return version && { kind: 'corrected', of: version };
}
