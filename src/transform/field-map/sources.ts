import { isAscii } from 'node:buffer';
import { readdir } from 'node:fs/promises';
import { basename, dirname, resolve } from 'node:path';
import { defaultEncoding, refuseLateUtf8 } from '../../connectors/files/csv/encoding.js';
import { EVERY_ROW, formatOfPath } from '../../connectors/files/options.js';
import { readSources } from '../../connectors/files/read.js';
import { bytesOf, firstBytes, type SourceFile, shownPath, sourceFile } from '../../connectors/files/source.js';
import { namesOf, type Relation } from '../../engine/frame/relation.js';
import { TEXT } from '../../engine/types/rules.js';
import { ident } from '../../sql/quote.js';
import { DataError } from '../../support/errors.js';
import { distinctNames } from '../../support/names.js';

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
  const ragged = {
    shortRows: 'pad',
    longRows: 'join',
    emptyRows: 'skip',
    inferTypes: false,
    ...EVERY_ROW,
    footerRows: undefined,
  } as const;
  const layout = isText ? layoutOf(start.toString('latin1', 0, 2 ** 16)) : {};
  const readAs = (encoding: string | undefined): Promise<Relation> =>
    readSources([original], { format, encoding, header: given.header, ...ragged, ...layout }).catch(rehinted);
  const read = await readAs(given.encoding).catch(async (error: unknown) => {
    const encoding = isText && !given.encoding && isAscii(start) && (await lateEncoding(original));
    if (!encoding || encoding === 'UTF-8') throw error;
    await refuseLateUtf8(original).catch(rehinted);
    return readAs(encoding);
  });
  if (read.columns.length === 0) return read;

  const names = distinctNames(namesOf(read.columns), { clean: (name) => name.trim().toLowerCase() });
  const columns = read.columns.map(({ name }) => ({ name: names.get(name) as string, type: TEXT, origins: [] }));
  const items = read.columns.map(({ name }) => `nullif(${ident(name)}::varchar, '') as ${ident(`${names.get(name)}`)}`);
  return { ...read, sql: `select ${items.join(', ')} from (${read.sql})`, columns, table: undefined };
}

/** The reader's hints name options of the `read` step, which a mapping does not have. */
function rehinted(error: unknown): never {
  if (error instanceof DataError && error.hint?.includes('--no-header'))
    throw new DataError(error.message, {
      hint: 'List its columns in the mapping under headers, or export it with its header.',
    });
  if (error instanceof DataError && error.hint?.includes('encoding option'))
    throw new DataError(error.message, { hint: 'Name its encoding in global_config.encodings, or export it again.' });
  if (error instanceof DataError && error.hint?.includes('footer_rows'))
    throw new DataError(error.message, {
      hint: 'Remove that line if it is a footer, or else fill in its other cells.',
    });
  if (!(error instanceof DataError && error.hint?.match(/delimiter|quote|header_row/))) throw error;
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

/** A district's first letter outside ASCII may be far down its file, where the reader no longer looks for an encoding. */
async function lateEncoding(file: SourceFile): Promise<string | undefined> {
  for await (const bytes of bytesOf(file) as AsyncIterable<Buffer>)
    if (!isAscii(bytes)) return defaultEncoding(bytes, file.label);
  return undefined;
}
