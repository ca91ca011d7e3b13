/** A node of DuckDB's parse tree. Only the fields that Rowsmith reads by name are listed; empty ones are left out. */
export interface DuckDbNode {
  type?: string;
  class?: string;
  alias?: string;
  query_location?: number;
  query_location_length?: number;
  column_names?: string[];
  function_name?: string;
  identifier?: string;
  select_list?: DuckDbNode[];
  from_table?: DuckDbNode;
  cte_map?: { map?: { key: string; value: DuckDbNode }[] };
  [field: string]: unknown;
}

export const reference = (path: readonly string[]): DuckDbNode => ({
  class: 'COLUMN_REF',
  type: 'COLUMN_REF',
  column_names: [...path],
});
export const tableNode = (name: string): DuckDbNode => ({
  type: 'BASE_TABLE',
  table_name: name,
  qualified_name: { path: [name] },
});
export const selectNode = (item: DuckDbNode, from: DuckDbNode): DuckDbNode => ({
  type: 'SELECT_NODE',
  cte_map: {},
  select_list: [item],
  from_table: from,
  aggregate_handling: 'STANDARD_HANDLING',
});
export const ALL_COLUMNS: DuckDbNode = { class: 'STAR', type: 'STAR', columns: false };
