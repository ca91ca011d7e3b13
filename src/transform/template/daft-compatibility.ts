import { nodesOf, type ParsedDuckDb } from '../../engine/duckdb/parse.js';
import type { DuckDbNode } from '../../sql/duckdb-nodes.js';
import { codeOnly } from '../../sql/lexer.js';
import type { Edit } from '../../sql/replace-tables.js';

/** Where templates that were written for daft's SQL, or an older DuckDB's, need care. */

const PUNCTUATION = /[()[\]{},]/g;

const argumentsOf = (call: DuckDbNode): DuckDbNode[] =>
  ((call.arguments ?? []) as { expression: DuckDbNode }[]).map(({ expression }) => expression);

const literalOf = (node?: DuckDbNode): { kind?: string; text?: string } => node?.literal ?? {};

/** Calls written as `name(...)`. The form `value.name(...)` is DuckDB's own, and keeps DuckDB's meaning. */
function callsOf(tree: DuckDbNode, name: string): DuckDbNode[] {
  return nodesOf(tree).filter((node) => node.function_name?.toLowerCase() === name && !node.schema);
}

/** The byte offsets of a call's opening bracket, its own commas and its closing bracket. */
function separatorsOf({ text }: ParsedDuckDb, { query_location: start = 0 }: DuckDbNode): number[] {
  const offsets: number[] = [];
  let depth = 0;
  for (const { 0: token, index } of codeOnly(Buffer.from(text).toString('latin1', start)).matchAll(PUNCTUATION)) {
    if ('([{'.includes(token) && depth++ === 0) offsets.push(start + index);
    if (token === ',' && depth === 1) offsets.push(start + index);
    if (')]}'.includes(token) && --depth === 0) return [...offsets, start + index];
  }
  return offsets;
}

/** Makes `concat` with a NULL give NULL, and `regexp_replace` without flags replace every match. */
export function daftEdits(parsed: ParsedDuckDb): Edit[] {
  const at = (start: number, text: string): Edit => ({ start, end: start + 1, text });
  const concats = callsOf(parsed.tree, 'concat').flatMap((call) => {
    const [open = 0, ...commas] = separatorsOf(parsed, call);
    const close = commas.pop() ?? 0;
    return [
      { start: call.query_location ?? 0, end: open + 1, text: commas.length > 0 ? '((' : "('' || (" },
      ...commas.map((comma) => at(comma, ') || (')),
      at(close, '))'),
    ];
  });
  const replaces = callsOf(parsed.tree, 'regexp_replace')
    .filter((call) => argumentsOf(call).length === 3)
    .map((call) => at(separatorsOf(parsed, call).at(-1) ?? 0, ", 'g')"));
  return [...concats, ...replaces];
}

const TAKES_LAMBDA = /^((list|array)_)?(transform|filter|apply|reduce)$/i;
const ARROW = /^\s*(?:(\w+)|\(([\w\s,]+)\))\s*->(?!>)/;

/** Respells `x -> x + 1` as `lambda x: x + 1`. Elsewhere than as such an argument, the arrow is JSON's. */
export function arrowEdits(parsed: ParsedDuckDb): Edit[] {
  const calls = nodesOf(parsed.tree).filter((node) => TAKES_LAMBDA.test(node.function_name ?? ''));
  return calls.flatMap((call) => {
    const separators = separatorsOf(parsed, call);
    // In `list.filter(x -> x > 1)`, the list stands outside the brackets.
    const isMethod = Boolean(call.schema) || separators.length <= argumentsOf(call).length;
    const start = (separators[isMethod ? 0 : 1] ?? 0) + 1;
    const [arrow, one, several] = ARROW.exec(Buffer.from(parsed.text).toString('latin1', start)) ?? [];
    return arrow ? { start, end: start + arrow.length, text: ` lambda ${one ?? several}:` } : [];
  });
}

/** What in an expression runs on both engines, and means something else on daft. */
export function daftDifferences({ tree }: ParsedDuckDb): string[] {
  const hasIndex = nodesOf(tree).some(
    (node) => node.type === 'ARRAY_EXTRACT' && literalOf((node.children as DuckDbNode[])[1]).kind !== 'STRING',
  );
  const hasGroup = callsOf(tree, 'regexp_replace').some((call) =>
    /\$\{?\d/.test(literalOf(argumentsOf(call)[2]).text ?? ''),
  );
  return [
    callsOf(tree, 'substr').length > 0 && 'substr counts from 1 here and from 0 on daft; substring does from 1 on both',
    hasIndex && 'a list index counts from 1 here and from 0 on daft; list_extract does from 1',
    hasGroup && '$1 in a replacement is plain text here and a group on daft; \\1 is the group on both',
  ].filter((difference) => difference !== false);
}
