/** A source table, checked to be fit for replication. */
export interface FollowedTable {
  oid: number;
  schema: string;
  /** Also the name of its output. */
  name: string;
  /** Its quoted name, without the rows of tables that merely inherit from it. */
  sql: string;
  columns: string[];
  key: string[];
  /** Changes whenever the table's rows may have changed without a trace in the log. */
  signature: string;
}
