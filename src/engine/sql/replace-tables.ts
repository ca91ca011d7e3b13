import type { Edit, ParsedSql, SyntaxNode, TableReference } from './parse.js';
import { applyEdits, nodesOf, tableReferences } from './parse.js';
import { ident } from './quote.js';

const NAME = String.raw`(?:"(?:[^"]|"")*"|'(?:[^']|'')*'|[\p{L}\p{M}\p{N}_$]+)`;
const DOTTED_NAME = new RegExp(`^${NAME}(?:\\s*\\.\\s*${NAME})*`, 'u');
const QUALIFIER = new RegExp(`^${NAME}\\s*\\.`, 'u');

function editAt({ text: sql }: ParsedSql, node: SyntaxNode, pattern: RegExp, text: string): Edit {
  const start = node.query_location ?? 0;
  const written = pattern.exec(Buffer.from(sql).toString('utf8', start))?.[0] ?? '';
  return { start, end: start + Buffer.byteLength(written), text };
}

/** The edit that makes a query read `source` in place of a table, under the name that it has for that table. */
export function redirect(parsed: ParsedSql, { path, node }: TableReference, source: string): Edit {
  return editAt(parsed, node, DOTTED_NAME, node.alias ? source : `${source} as ${ident(path.at(-1) ?? source)}`);
}

/** The query, reading what `sourceOf` gives in place of each table for which it gives something. */
export function replaceTables(parsed: ParsedSql, sourceOf: (path: string[]) => string | undefined): string {
  const edits = tableReferences(parsed.tree).flatMap((reference) => {
    const source = sourceOf(reference.path);
    return source === undefined ? [] : [redirect(parsed, reference, source)];
  });
  // Once a table has an alias, `schema.table.column` no longer finds it.
  const qualified = nodesOf(parsed.tree).filter(
    ({ column_names: path = [] }) => path.length > 2 && sourceOf(path.slice(0, 2)) !== undefined,
  );
  return applyEdits(parsed, [...edits, ...qualified.map((node) => editAt(parsed, node, QUALIFIER, ''))]);
}
