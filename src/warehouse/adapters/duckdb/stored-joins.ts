import { nodesOf } from '../../../engine/duckdb/parse.js';
import type { Connection } from '../../../engine/duckdb/session.js';
import type { DuckDbNode } from '../../../sql/duckdb-nodes.js';
import { literal } from '../../../sql/quote.js';

/**
 * Once a file of an older storage version is opened again, DuckDB prints the joins of its views and macros without
 * their parentheses, and CROSS JOIN as a comma. The view still works, but its text may now mean something else.
 */

/** One spelling for a query, whether or not its joins have lost their parentheses. */
export async function withSteadyJoins(connection: Connection, sql: string): Promise<string> {
  if (!/\bJOIN\b/.test(sql)) return sql;
  const respelled = async (text: string, change = (tree: string): string => tree): Promise<string> => {
    const [row] = await connection.rows<{ sql: string }>(`
      select json_deserialize_sql(${change('tree')}) as sql
      from (select json_serialize_sql(${literal(text)}) as tree)
      where tree ->> 'error' = 'false'`);
    return row?.sql ?? text;
  };
  const flat = await respelled(sql, (tree) => `replace(${tree}, '"is_implicit":false', '"is_implicit":true')`);
  return respelled(flat);
}

const isJoin = (node: unknown): node is DuckDbNode => (node as DuckDbNode | undefined)?.type === 'JOIN';

/** The joins of `a JOIN b JOIN c`, last first. */
const chainOf = (node: unknown): DuckDbNode[] => (isJoin(node) ? [node, ...chainOf(node.left)] : []);

/** Whether a join gives the same rows wherever an earlier CROSS JOIN is grouped. */
const isPlain = ({ ref_type, join_type, condition }: DuckDbNode): boolean =>
  ref_type === 'REGULAR' && condition !== undefined && ['INNER', 'LEFT'].includes(`${join_type}`);

/** Whether joins in this tree would give other rows with other parentheses, which the text may have lost. */
export function hasAmbiguousJoins(tree: DuckDbNode): boolean {
  return nodesOf(tree).some(
    (node) =>
      isJoin(node) &&
      ((node.ref_type === 'CROSS' && !chainOf(node.right).every(isPlain)) ||
        (isJoin(node.left) && ['NATURAL', 'POSITIONAL'].includes(`${node.left.ref_type}`))),
  );
}
