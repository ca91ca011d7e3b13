import { checkVersions } from '../../engine/duckdb/file-versions.js';
import { startEngine } from '../../engine/duckdb/instance.js';
import { noteWidth } from '../../engine/duckdb/row-groups.js';
import type { Relation } from '../../engine/frame/relation.js';
import { DataError } from '../../support/errors.js';
import { concatFiles } from './concat.js';
import { findFiles } from './find.js';
import { FILE_FORMATS, type FileFormat, formatOfPath, type ReadRequest } from './options.js';
import { firstBytes, type SourceFile } from './source.js';

type Reader = (sources: readonly SourceFile[], request: ReadRequest) => Promise<Relation>;

const READERS: Record<FileFormat, () => Promise<Reader>> = {
  csv: async () => (await import('./csv/read.js')).readCsv,
  tsv: async () => (await import('./csv/read.js')).readCsv,
  json: async () => (await import('./json.js')).readJson,
  jsonl: async () => (await import('./json.js')).readJson,
  parquet: async () => (await import('./parquet.js')).readParquet,
  xlsx: async () => (await import('./xlsx/read.js')).readXlsx,
  xml: async () => (await import('./xml/read.js')).readXml,
  fixed: async () => (await import('./fixed-width.js')).readFixedWidth,
};

async function formatOf(file: SourceFile): Promise<FileFormat> {
  const named = formatOfPath(file.label.replace(/\.zstd?$/i, ''));
  if (named) return named;
  const start = (await firstBytes(file)).toString('utf8', 0, 1024);
  if (start.startsWith('PAR1')) return 'parquet';
  if (start.startsWith('PK\x03\x04')) return 'xlsx';
  if (/^\s*[{[]/.test(start)) return 'json';
  if (/^\s*<(?!!doctype html|html)/i.test(start)) return 'xml';
  if (!/\0\0|^\s*</.test(start)) return 'csv';
  throw new DataError('the format is not one that can be read', {
    place: { file: file.label },
    hint: `Save it as one of ${FILE_FORMATS.join(', ')}, or name its format.`,
  });
}

export async function readSources(files: readonly SourceFile[], request: ReadRequest = {}): Promise<Relation> {
  startEngine();
  // If a file changed meanwhile, report that instead of the error that it caused.
  return readByFormat(files, request).finally(() => checkVersions(files.map(({ version }) => version)));
}

async function readByFormat(files: readonly SourceFile[], request: ReadRequest): Promise<Relation> {
  const runs: { format: FileFormat; files: SourceFile[] }[] = [];
  const unpacked: SourceFile[] = [];
  for (const file of files)
    unpacked.push(...(file.packing ? await (await import('./unpack.js')).unpack(file, request) : [file]));
  for (const file of unpacked) {
    const format = request.format ?? (request.fields ? 'fixed' : await formatOf(file));
    if (request.records !== undefined && !['json', 'jsonl', 'xml'].includes(format))
      throw new DataError(`records is for JSON and XML, and ${file.label} is read as ${format}`, {
        hint: 'Remove it, or set format.',
      });
    if (runs.at(-1)?.format !== format) runs.push({ format, files: [] });
    runs.at(-1)?.files.push(file);
  }
  const parts: Relation[] = [];
  for (const { format, files: run } of runs) {
    const delimiter = request.delimiter?.replace(/^(tab|\\t)$/, '\t') ?? (request.format === 'tsv' ? '\t' : undefined);
    const encoding = request.encoding ?? run[0]?.charset;
    parts.push(await (await READERS[format]())(run, { ...request, format, delimiter, encoding }));
  }
  const relation = await concatFiles(parts);
  await noteWidth(relation.columns.length);
  return relation;
}

/** Reads a path, a glob or `-` for standard input. Several files are matched by column name. */
export async function readFiles(pattern: string, request: ReadRequest = {}): Promise<Relation> {
  return readSources(await findFiles(pattern), request);
}
