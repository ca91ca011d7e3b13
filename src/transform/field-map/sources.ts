import { isUtf8 } from 'node:buffer';
import { readdir } from 'node:fs/promises';
import { basename, dirname, resolve } from 'node:path';
import { formatOfPath } from '../../connectors/files/options.js';
import { readSources } from '../../connectors/files/read.js';
import { bytesOf, firstBytes, type SourceFile, shownPath, sourceFile, spool } from '../../connectors/files/source.js';
import { namesOf, type Relation } from '../../engine/frame/relation.js';
import { ident } from '../../engine/sql/quote.js';
import { TEXT } from '../../engine/types/rules.js';
import { DataError } from '../../support/errors.js';
import { counted } from '../../support/messages.js';
import { distinctNames } from '../../support/names.js';
import { warn } from '../../support/scope.js';

/** Reads a mapping's source files. Every value is text, and ragged rows are repaired. */

/** The file of this name, or else the one that differs only by case. */
export async function locateSource(folder: string, name: string): Promise<string | undefined> {
  const path = resolve(folder, name);
  const names = await readdir(dirname(path)).catch((): string[] => []);
  if (names.includes(basename(path))) return path;
  const [match, other] = names.filter((candidate) => candidate.toLowerCase() === basename(path).toLowerCase());
  if (other === undefined) return match && resolve(dirname(path), match);
  throw new DataError(`${name} could be ${match} or ${other} in ${shownPath(folder)}`, { hint: 'Remove one of them.' });
}

/** Names are trimmed and in lower case, and an empty cell is null. */
export async function readSource(
  path: string,
  given: { header?: readonly string[]; encoding?: string } = {},
): Promise<Relation> {
  const original = await sourceFile(path);
  const start = await firstBytes(original);
  if (start.length === 0)
    throw new DataError(`${original.label} has no bytes at all`, {
      hint: 'Export it again: it was probably cut short.',
    });
  const format = formatOfPath(path) ?? 'csv';
  const isText = format === 'csv' || format === 'tsv';
  const ragged = { shortRows: 'pad', longRows: 'join', emptyRows: 'skip', inferTypes: false } as const;
  const layout = isText ? layoutOf(start.toString('latin1', 0, 2 ** 16)) : {};
  const readAs = (file: SourceFile, encoding: string | undefined): Promise<Relation> =>
    readSources([file], { format, encoding, header: given.header, ...ragged, ...layout }).catch(rehinted);
  const read = await (isText && !given.encoding ? decoded(original, start, readAs) : readAs(original, given.encoding));
  if (read.columns.length === 0) return read;

  const names = distinctNames(namesOf(read.columns), { clean: (name) => name.trim().toLowerCase() });
  const columns = read.columns.map(({ name }) => ({ name: names.get(name) as string, type: TEXT, origins: [] }));
  const items = read.columns.map(({ name }) => `nullif(${ident(name)}::varchar, '') as ${ident(`${names.get(name)}`)}`);
  return { ...read, sql: `select ${items.join(', ')} from (${read.sql})`, columns, table: undefined };
}

/** The reader's hints name options of the `read` step, which a mapping does not have. */
function rehinted(error: unknown): never {
  if (!(error instanceof DataError && error.hint?.includes('delimiter'))) throw error;
  throw new DataError(error.message, { hint: 'Mend that line, or export the file again.' });
}

/** Comma or tab, whichever the first line has more of. The reader finds any other, and one column has none. */
function layoutOf(start: string): { delimiter?: string; headerRow?: number } {
  const [line = '', ...next] = start.match(/[^\r\n]+/g)?.slice(0, 20) ?? [];
  const [commas, tabs] = [line.split(',').length, line.split('\t').length];
  if (commas > 1 || tabs > 1) return { delimiter: tabs > commas ? '\t' : ',' };
  // A one-column file's values may hold a comma, but rows of several cells mean that the first line is a title.
  const isTitle = next.filter((row) => /([,;|\t]).*\1/.test(row)).length > Math.max(1, next.length / 2);
  return /[;|]/.test(line) || isTitle ? {} : { delimiter: ',', headerRow: 1 };
}

/** The bytes in pieces that end between characters. */
async function* wholeLines(file: SourceFile): AsyncGenerator<Buffer> {
  let rest: Buffer = Buffer.alloc(0);
  for await (const chunk of bytesOf(file)) {
    const bytes = Buffer.concat([rest, chunk]);
    const end = bytes.findLastIndex((byte) => byte < 0x80) + 1;
    yield bytes.subarray(0, end);
    rest = bytes.subarray(end);
  }
  yield rest;
}

async function isAllUtf8(file: SourceFile): Promise<boolean> {
  for await (const bytes of wholeLines(file)) if (!isUtf8(bytes)) return false;
  return true;
}

/** The bytes that Windows-1252 has no letter for. */
const NOT_WINDOWS_1252 = /[\x81\x8d\x8f\x90\x9d]/;

/** Nearly every file is UTF-8, so other encodings are tried only after that has failed. */
async function decoded(
  file: SourceFile,
  start: Buffer,
  readAs: (file: SourceFile, encoding: string) => Promise<Relation>,
): Promise<Relation> {
  if (/^(fffe|feff)/.test(start.toString('hex', 0, 2))) return readAs(file, 'utf-16');
  return readAs(file, 'utf-8').catch(async (error: unknown) => {
    if (await isAllUtf8(file)) throw error;
    return readAs(...(await decodable(file)));
  });
}

/** UTF-8 with a few broken letters marked; else Windows-1252; else Latin-1. */
async function decodable(file: SourceFile): Promise<[file: SourceFile, encoding: string]> {
  let [broken, high, encoding] = [0, 0, 'windows-1252'];
  for await (const bytes of wholeLines(file)) {
    const raw = bytes.toString('latin1');
    broken += bytes.toString().match(/\uFFFD/g)?.length ?? 0;
    high += raw.match(/[\x80-\xff]/g)?.length ?? 0;
    if (NOT_WINDOWS_1252.test(raw)) encoding = 'iso-8859-1';
  }
  if (broken * 2 >= high) {
    warn(`${file.label} is read as ${encoding}; set global_config.encodings to confirm or change that`);
    return [file, encoding];
  }
  warn(`${file.label} is UTF-8 with ${counted(broken, 'broken letter')}, each read as U+FFFD`);
  async function* marked(): AsyncGenerator<string> {
    for await (const bytes of wholeLines(file)) yield bytes.toString();
  }
  return [await spool(marked(), file.label), 'utf-8'];
}
