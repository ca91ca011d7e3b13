import { childrenOf, nodesOf, type ParsedDuckDb, parseExpression, receiverOf } from '../../engine/duckdb/parse.js';
import { defineOnce } from '../../engine/duckdb/session.js';
import type { DuckDbNode } from '../../sql/duckdb-nodes.js';
import { applyEdits, type Edit } from '../../sql/replace-tables.js';
import { folded } from '../../support/names.js';
import { arrowEdits, daftDifferences, daftEdits } from './daft-compatibility.js';
import type { Definition } from './definition.js';

/** A leaf's SQL, parsed once so that it can be applied to any input. */
export interface Expression {
  /** The names that it reads, as written. */
  names: readonly string[];
  hasWindow: boolean;
  /** What the expression does that templates forbid, if anything. */
  violation: string | undefined;
  differences: readonly string[];
  /** Its SQL, with each name replaced by what `sqlOf` gives for it. */
  render(sqlOf: (name: string) => string): string;
}

const PREFIX = 'select '.length;
const FIRST_NAME = /^(?:"(?:[^"]|"")*"|[\w$\x80-\xff]+)/;
/** Functions that are called without brackets, and so parse as columns. */
export const BARE_FUNCTION = /^(current_(date|time|timestamp)|localtime|localtimestamp)$/i;

const FORBIDDEN_CLASSES: Record<string, string> = {
  SUBQUERY: 'run a subquery',
  STAR: 'use * or COLUMNS',
  PARAMETER: 'hold a parameter',
  POSITIONAL_REFERENCE: 'name a column by its position',
};
/** These bind or show other SQL, read files and settings, or change the session. */
const FORBIDDEN_FUNCTION =
  /^(read_\w+|glob|query(_table)?|json_serialize_plan|current_(query|setting)|get(env|variable)|write_log|nextval|setseed|sleep_ms|pg_\w+)$/i;

export async function compileExpression(text: string, dialect: Definition['dialect']): Promise<Expression> {
  const parsed = await parseExpression(text);
  const arrows = arrowEdits(parsed);
  if (arrows.length > 0) return compileExpression(applyEdits(parsed, arrows).slice(PREFIX), dialect);
  const nodes = nodesOf(parsed.expression);
  const references = referencesIn(parsed.expression, new Set());
  const edits = dialect === 'daft' ? daftEdits(parsed) : [];
  if (nodes.some((node) => node.function_name?.toLowerCase() === 'child_name')) await defineChildName();
  return {
    names: [...new Set(references.map(({ name }) => name))],
    hasWindow: nodes.some((node) => node.class === 'WINDOW'),
    violation: nodes.map(violationOf).find(Boolean),
    differences: dialect === 'daft' ? daftDifferences(parsed) : [],
    render(sqlOf) {
      const renames = references.map(({ name, node }) => renaming(parsed, node, sqlOf(name)));
      const sql = applyEdits(parsed, [...edits, ...renames]).slice(PREFIX);
      // A comment on the last line would swallow the bracket.
      return `(${/--.*\n$/.test(sql) ? sql : sql.trim()})`;
    },
  };
}

function violationOf(node: DuckDbNode): string | undefined {
  const name = node.function_name ?? '';
  return FORBIDDEN_FUNCTION.test(name) ? `call ${name}` : FORBIDDEN_CLASSES[node.class ?? ''];
}

/** The names that start a column reference or a call such as `name.upper()`, less the parameters of lambdas. */
function referencesIn(node: DuckDbNode, bound: ReadonlySet<string>): { name: string; node: DuckDbNode }[] {
  if (node.syntax_type === 'LAMBDA_KEYWORD') {
    const parameters = referencesIn(node.lhs as DuckDbNode, new Set()).map(({ name }) => folded(name));
    return referencesIn(node.expr as DuckDbNode, new Set([...bound, ...parameters]));
  }
  const below = childrenOf(node).flatMap((child) => referencesIn(child, bound));
  const [name] = node.column_names ?? receiverOf(node);
  return name === undefined || bound.has(folded(name)) || BARE_FUNCTION.test(name) ? below : [{ name, node }, ...below];
}

function renaming({ text }: ParsedDuckDb, { query_location: start = 0 }: DuckDbNode, sql: string): Edit {
  const written = FIRST_NAME.exec(Buffer.from(text).toString('latin1', start))?.[0] ?? '';
  return { start, end: start + written.length, text: sql };
}

/** Defines the SQL equivalent of the catalog pack's `childName`, which explains the rule. */
function defineChildName(): Promise<unknown> {
  return defineOnce(`
      create macro if not exists memory.main.child_name(parent, child) as
        parent || '/' || if(
          contains(child::varchar, '/'),
          '/' || replace(replace(child::varchar, '%', '%25'), '/', '%2F'),
          child::varchar
        )`);
}
