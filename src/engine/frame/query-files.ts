import { statSync } from 'node:fs';
import { isAbsolute, sep } from 'node:path';
import type { DuckDbNode } from '../../sql/duckdb-nodes.js';
import { tokensOf } from '../../sql/lexer.js';
import { literals, withoutGlob } from '../../sql/quote.js';
import { applyEdits, type Edit } from '../../sql/replace-tables.js';
import { currentScope } from '../../support/scope.js';
import { versionMark, versionOf } from '../duckdb/file-versions.js';
import { nodesOf, type ParsedDuckDb } from '../duckdb/parse.js';
import { engine } from '../duckdb/session.js';

/** The files that a user's query reads by itself, as in `read_csv('rates.csv')`. */

const FILE_FUNCTION = /^(read_\w+|parquet_\w+|sniff_csv|glob)$/i;

export const fileCalls = ({ tree }: ParsedDuckDb): DuckDbNode[] =>
  [...nodesOf(tree)].filter(
    (node) => node.type === 'TABLE_FUNCTION' && FILE_FUNCTION.test(`${(node.function as DuckDbNode).function_name}`),
  );

/**
 * Edits that resolve relative paths from the scope's folder (DuckDB would try the working folder first), and that add
 * each file's version mark. `bindings` are the edits for the query's parameters.
 */
export async function fileEdits(parsed: ParsedDuckDb, bindings: readonly Edit[]): Promise<Edit[]> {
  const { directory = process.cwd() } = currentScope();
  const edits: Edit[] = [];
  for (const node of fileCalls(parsed)) {
    const span = firstArgument(parsed, node.query_location ?? 0);
    const written = span && (await pathsIn(parsed, span, bindings));
    if (!span || !written?.length) continue;
    const isInPlace = (path: string): boolean =>
      directory === process.cwd() || isAbsolute(path) || /^~|:\/\//.test(path);
    const paths = `[${literals(written.map((path) => (isInPlace(path) ? path : withoutGlob(directory) + sep + path)))}]`;
    const files = await engine.rows<{ file: string }>(`select file from glob(${paths})`);
    // A pipe or a device has no version.
    const marks = files
      .filter(({ file }) => statSync(file, { throwIfNoEntry: false })?.isFile())
      .map(({ file }) => versionMark(versionOf(file, file)));
    // Some of these functions take no list.
    edits.push({ ...span, text: (written.length > 1 ? paths : paths.slice(1, -1)) + marks.join('') });
  }
  return edits;
}

type Span = Pick<Edit, 'start' | 'end'>;

/** The tree does not say where an expression ends, so the brackets are counted. */
function firstArgument({ text }: ParsedDuckDb, call: number): Span | undefined {
  let [depth, start] = [0, 0];
  const code = tokensOf(Buffer.from(text).toString('latin1', call))
    .map((token) => (token.kind === 'code' ? token.text : ' '.repeat(token.text.length)))
    .join('');
  for (const { 0: token, index } of code.matchAll(/[()[\]{},]/g)) {
    if (depth === 1 && (token === ',' || token === ')')) return { start, end: call + index };
    if ('([{'.includes(token) && ++depth === 1) start = call + index + 1;
    if (')]}'.includes(token)) depth--;
  }
  return undefined;
}

/**
 * Evaluates a path or a list of paths. Undefined if it cannot be evaluated alone; the whole query then reports any
 * error.
 */
async function pathsIn(
  parsed: ParsedDuckDb,
  { start, end }: Span,
  bindings: readonly Edit[],
): Promise<string[] | undefined> {
  const sql = applyEdits(parsed, [
    { start: 0, end: start, text: 'select (' },
    ...bindings.filter((edit) => edit.start >= start && edit.end <= end),
    { start: end, end: Buffer.byteLength(parsed.text), text: ') as paths' },
  ]);
  const [row] = await engine.rows<{ paths: unknown }>(sql).catch(() => []);
  const paths = [row?.paths].flat();
  return paths.every((path) => typeof path === 'string') ? paths : undefined;
}
