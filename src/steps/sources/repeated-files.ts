import { contentHash } from '../../connectors/files/landing-folder.js';
import type { ReadOptions } from '../../connectors/files/options.js';
import type { SourceFile } from '../../connectors/files/source.js';
import type { Relation } from '../../engine/frame/relation.js';
import type { RunContext } from '../../run/graph/run-context.js';
import { hashOf } from '../../run/state/fingerprint.js';
import { someOf } from '../../support/messages.js';

export function sayCopiesLeftOut(labels: readonly string[], { log }: RunContext): void {
  if (labels.length > 0)
    log.warn(
      `${someOf(labels)} is a copy of another file, and is left out; set file_column or add --force if its rows count too`,
    );
}

/** Reads files. If their rows are appended, it leaves out copies, and tells the loads which files the rows are from. */
export async function readingEachOnce(
  sources: readonly SourceFile[],
  { fileColumn, sheet, members, records }: ReadOptions,
  context: RunContext,
  read: (sources: readonly SourceFile[]) => Promise<Relation>,
): Promise<Relation> {
  if (!context.isAppended) return read(sources);
  const firsts = new Map<string, SourceFile>();
  const copies = new Set<SourceFile>();
  for (const source of sources) {
    const name = fileColumn && (source.name ?? source.label);
    const hash = hashOf([await contentHash(source), name ?? null, { sheet, members, records }]);
    if (!firsts.has(hash)) firsts.set(hash, source);
    else if ((!context.force || context.fullRefresh) && !context.isKeyed) copies.add(source);
  }
  const relation = await read(sources.filter((source) => !copies.has(source)));
  if (relation.rows === 0) return relation;
  sayCopiesLeftOut(
    Array.from(copies, ({ label }) => label),
    context,
  );
  context.noteFiles(Array.from(firsts, ([hash, { label }]) => ({ label, hash, rows: relation.rows })));
  return relation;
}
