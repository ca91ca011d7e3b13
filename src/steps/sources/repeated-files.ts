import { resolve } from 'node:path';
import { type Content, contentOf, tellingBytesOf, unpackedName } from '../../connectors/files/content.js';
import { formatOfPath, type ReadOptions } from '../../connectors/files/options.js';
import type { SourceFile } from '../../connectors/files/source.js';
import { countRows } from '../../engine/duckdb/session.js';
import { namesOf, type Relation } from '../../engine/frame/relation.js';
import type { ReadFile, RunContext } from '../../run/graph/run-context.js';
import { hashOf } from '../../run/state/fingerprint.js';
import { someOf } from '../../support/messages.js';
import { hashFirstRows } from './row-hashes.js';

export function sayCopiesLeftOut(labels: readonly string[], { log }: RunContext): void {
  if (labels.length > 0)
    log.warn(
      `${someOf(labels)} is a copy of another file, and is left out; set file_column or add --force if its rows count too`,
    );
}

const formatOf = ({ label }: SourceFile, { format, fields }: ReadOptions): string | undefined =>
  format ?? (fields ? 'fixed' : formatOfPath(unpackedName(label)));

/** Every later file would seem to have grown from such a one. */
export function isOnlyHeader({ start, bytes }: Content, source: SourceFile, options: ReadOptions): boolean {
  const format = formatOf(source, options);
  if (start.length < bytes) return false;
  const hasHeader = (format === 'csv' || format === 'tsv') && (options.header ?? true) === true;
  const most = hasHeader ? (options.headerRow ?? 1) : 0;
  const lines = start.toString('latin1').split(/\r\n?|\n/, most + 100);
  return lines.slice(most).every((line) => /^[\s\0]*$/.test(line)) && lines.length < most + 100;
}

/** Reads files. If their rows are appended, it leaves out copies, and tells the loads which files the rows are from. */
export async function readingEachOnce(
  sources: readonly SourceFile[],
  options: ReadOptions,
  context: RunContext,
  read: (sources: readonly SourceFile[]) => Promise<Relation>,
): Promise<Relation> {
  if (!context.isAppended) return read(sources);
  const { fileColumn, sheet, members, records } = options;
  const firsts = new Map<string, ReadFile>();
  const copies = new Set<SourceFile>();
  for (const source of sources) {
    const [content, format] = [await contentOf(source, options), formatOf(source, options)];
    if (sources.length > 1 && isOnlyHeader(content, source, options)) continue;
    const [{ hash, bytes }, tellingBytes] = [content, tellingBytesOf(content)];
    const name = hashOf(unpackedName(source.name ?? source.label));
    const variant = hashOf([fileColumn ? name : null, { sheet, members, records }]);
    const hasLines = !['json', 'xml', 'xlsx', 'parquet'].includes(format ?? '');
    const path = hasLines && source.version ? resolve(source.path) : undefined;
    if (!firsts.has(variant + hash))
      firsts.set(variant + hash, { label: source.label, hash, variant, name, bytes, tellingBytes, path, members });
    else if ((!context.force || context.fullRefresh) && !context.isKeyed) copies.add(source);
  }
  const relation = await read(sources.filter((source) => !copies.has(source)));
  if (relation.rows === 0) return relation;
  sayCopiesLeftOut(
    Array.from(copies, ({ label }) => label),
    context,
  );
  const files = [...firsts.values()];
  if (files[0]) {
    const rows = relation.rows ?? (await countRows(relation.sql));
    files[0].read = { rows, columns: namesOf(relation.columns), hashes: await hashFirstRows(relation, fileColumn) };
  }
  context.noteFiles(files);
  return relation;
}
