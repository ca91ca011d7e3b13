import { relative, resolve } from 'node:path';
import { type Content, contentOf, tellingBytesOf, unpackedName } from '../../connectors/files/content.js';
import { formatOfPath, type ReadOptions } from '../../connectors/files/options.js';
import { type SourceFile, sourceFile } from '../../connectors/files/source.js';
import { versionsIn } from '../../engine/duckdb/file-versions.js';
import { countRows } from '../../engine/duckdb/session.js';
import { materialize, namesOf, type Relation } from '../../engine/frame/relation.js';
import type { ReadFile, RunContext } from '../../run/graph/run-context.js';
import { hashOf } from '../../run/state/fingerprint.js';
import { someOf } from '../../support/messages.js';
import { currentScope } from '../../support/scope.js';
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
  const firsts = new Map<string, ReadFile>();
  const copies = new Set<SourceFile>();
  for (const source of sources) {
    const content = await contentOf(source, options);
    if (sources.length > 1 && isOnlyHeader(content, source, options)) continue;
    const file = identityOf(source, content, options);
    if (!firsts.has(file.variant + file.hash)) firsts.set(file.variant + file.hash, file);
    else if ((!context.force || context.fullRefresh) && !context.isKeyed) copies.add(source);
  }
  const relation = await read(sources.filter((source) => !copies.has(source)));
  if (relation.rows === 0) return relation;
  sayCopiesLeftOut(
    Array.from(copies, ({ label }) => label),
    context,
  );
  context.noteFiles(await withRows([...firsts.values()], relation, options.fileColumn));
  return relation;
}

/** Stores the rows of a query that reads files by itself, as with `read_csv`, and tells the loads which those are. */
export async function notingFiles(query: Relation, context: RunContext): Promise<Relation> {
  const files: ReadFile[] = [];
  for (const { path } of versionsIn(query.sql)) {
    const source = await sourceFile(path);
    // Its path may show in the rows, as with `filename` or a Hive partition.
    const variant = hashOf(relative(currentScope().directory ?? '.', path));
    files.push({
      ...identityOf(source, await contentOf(source, {}), {}),
      variant,
      isQueried: true,
    });
  }
  const relation = await materialize(query);
  // The query may have made these itself, anew in each run.
  const columns = relation.columns.filter(({ type }) => !/^(TIMESTAMP|UUID)/.test(type));
  if (files.length > 0 && relation.rows > 0) context.noteFiles(await withRows(files, { ...relation, columns }));
  return relation;
}

function identityOf(source: SourceFile, content: Content, options: ReadOptions): ReadFile {
  const { fileColumn, sheet, members, records } = options;
  const [{ hash, bytes }, tellingBytes] = [content, tellingBytesOf(content)];
  const name = hashOf(unpackedName(source.name ?? source.label));
  const variant = hashOf([fileColumn ? name : null, { sheet, members, records }]);
  const hasLines = !['json', 'xml', 'xlsx', 'parquet'].includes(formatOf(source, options) ?? '');
  const path = hasLines && source.version ? resolve(source.path) : undefined;
  return { label: source.label, hash, variant, name, bytes, tellingBytes, path, members };
}

async function withRows([first, ...others]: ReadFile[], relation: Relation, fileColumn?: string): Promise<ReadFile[]> {
  if (!first) return [];
  const rows = relation.rows ?? (await countRows(relation.sql));
  const columns = namesOf(relation.columns.filter(({ absent }) => !absent));
  return [{ ...first, read: { rows, columns, hashes: await hashFirstRows(relation, fileColumn) } }, ...others];
}
