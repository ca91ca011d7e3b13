import { ident } from './quote.js';
import type { ParsedSql, TableReference } from './syntax.js';
import { partsOfKind, tableReferences } from './syntax.js';

/** Changes a query's text at the places that its tree gives, and leaves the rest as it was written. */

export interface Edit {
  /** Byte offsets, as in the tree. */
  start: number;
  end: number;
  text: string;
}

/** Where a byte offset is in a text, in characters. */
export const offsetOf = (text: string, at: number | undefined): number =>
  Buffer.from(text).toString('utf8', 0, at).length;

/** The text with some spans replaced. A span that the tree holds twice, as in `CASE x WHEN`, is replaced once. */
export function applyEdits({ text }: Pick<ParsedSql, 'text'>, edits: readonly Edit[]): string {
  const bytes = Buffer.from(text);
  let edited = '';
  let done = 0;
  for (const edit of edits.toSorted((a, b) => a.start - b.start)) {
    if (edit.start < done) continue;
    edited += bytes.toString('utf8', done, edit.start) + edit.text;
    done = edit.end;
  }
  return edited + bytes.toString('utf8', done);
}

const NAME = String.raw`(?:"(?:[^"]|"")*"|'(?:[^']|'')*'|[\p{L}\p{M}\p{N}_$]+)`;
const DOTTED_NAME = new RegExp(`^${NAME}(?:\\s*\\.\\s*${NAME})*`, 'u');
const QUALIFIER = new RegExp(`^${NAME}\\s*\\.`, 'u');

function editAt({ text: sql }: ParsedSql, start: number, pattern: RegExp, text: string): Edit {
  const written = pattern.exec(Buffer.from(sql).toString('utf8', start))?.[0] ?? '';
  return { start, end: start + Buffer.byteLength(written), text };
}

/** The edit that makes a query read `source` in place of a table, under the name that it has for that table. */
export function redirect(parsed: ParsedSql, { path, alias, at }: TableReference, source: string): Edit {
  return editAt(parsed, at, DOTTED_NAME, alias ? source : `${source} as ${ident(path.at(-1) ?? source)}`);
}

/** The query, reading what `sourceOf` gives in place of each table for which it gives something. */
export function replaceTables(parsed: ParsedSql, sourceOf: (path: string[]) => string | undefined): string {
  const edits = tableReferences(parsed.syntax).flatMap((reference) => {
    const source = sourceOf(reference.path);
    return source === undefined ? [] : [redirect(parsed, reference, source)];
  });
  // Once a table has an alias, `schema.table.column` no longer finds it.
  const qualified = partsOfKind(parsed.syntax, 'name').filter(
    ({ path }) => path.length > 2 && sourceOf(path.slice(0, 2)) !== undefined,
  );
  return applyEdits(parsed, [...edits, ...qualified.map(({ at }) => editAt(parsed, at, QUALIFIER, ''))]);
}
