import type { DuckDbNode } from './duckdb-nodes.js';
import { ALL_COLUMNS, selectNode, tableNode } from './duckdb-nodes.js';
import { literal } from './quote.js';
import type { Query, TableReference, Template } from './syntax.js';
import { holeName, templateOf } from './syntax.js';

/** DuckDB's nodes back to SQL, with holes. */

/** The form of a query without its own CTEs, with a hole for each of these tables. */
export function duckDbQueryForm({ native, body }: Query, tables: readonly TableReference[]): string {
  return JSON.stringify(
    { query: body.kind === 'recursion' ? native : { ...native, cte_map: {} } },
    (field, value: unknown) => {
      const index = tables.findIndex((table) => table.native === value);
      if (index < 0) return field.startsWith('query_location') ? undefined : value;
      const { alias, path } = tables[index] as TableReference;
      const { schema_name, catalog_name, ...rest } = value as DuckDbNode;
      return { ...rest, ...tableNode(holeName(index)), alias: alias ?? path.at(-1) };
    },
  );
}

/** Has DuckDB print forms, which must keep their holes. `ask` runs a query and returns its one column. */
export async function printDuckDbForms(
  forms: readonly string[],
  ask: (sql: string) => Promise<string[]>,
): Promise<(Template | undefined)[]> {
  const statements = forms.map((form) => {
    const { query, from, ...item } = JSON.parse(form) as DuckDbNode;
    const node = query ?? (from ? selectNode(ALL_COLUMNS, from as DuckDbNode) : selectNode(item, { type: 'EMPTY' }));
    // A whole number would be refused where a double is wanted.
    const text = JSON.stringify({ error: false, statements: [{ node }] }).replace(
      /("sample_rate":|"id":"DOUBLE"\},"is_null":false,"value":)(-?\d+)(?=[,}])/g,
      '$1$2.0',
    );
    return { text, skipped: query ? '' : from ? 'SELECT * FROM ' : 'SELECT ' };
  });
  const printed = await ask(
    `select json_deserialize_sql(unnest([${statements.map(({ text }) => literal(text)).join(', ')}])) as sql`,
  );
  const holesIn = (text = ''): number => new Set(templateOf(text).filter((part) => typeof part === 'number')).size;
  return printed.map((sql, index) =>
    holesIn(sql) === holesIn(forms[index]) ? templateOf(sql.slice(statements[index]?.skipped.length)) : undefined,
  );
}
