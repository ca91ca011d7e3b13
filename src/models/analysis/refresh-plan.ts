import type { TableName } from '../../warehouse/interface.js';

/** How a model is kept up: plain data, made by `planRefresh` and carried out in `../incremental/`. */

/** SQL in which the places of some inputs are left open: a number stands for the input with that index. */
export type Template = readonly (string | number)[];

export const fill = (template: Template, sourceOf: (input: number) => string): string =>
  template.map((part) => (typeof part === 'string' ? part : sourceOf(part))).join('');

export interface TableColumn {
  table: TableName;
  column: string;
}

/** A table or a subquery, at one place in a SELECT or in a subquery of its expressions. */
export interface Input {
  /** The SQL for its rows as they are now. */
  sql: string;
  /** What follows that SQL in FROM, such as `as o`. */
  alias: string;
  /** The stored table, or else the queries that a subquery unites. */
  source: TableName | Block[];
  /** Each row of the result comes from just one of its rows, and no row is there for want of one. */
  canAnchor: boolean;
  /** It is in the SELECT's own FROM, rather than in a subquery's. */
  isJoined: boolean;
}

/** Rows of the input `to` count for a row of `from` only if these expressions are equal. */
export interface Link {
  from: number;
  to: number;
  pairs: { from: string; to: string }[];
  /** The stored columns that those expressions are, which an index makes quick to search. */
  columns: TableColumn[];
}

/** One SELECT, without its grouping if it has any. */
export interface Block {
  template: Template;
  inputs: Input[];
  links: Link[];
  /** It is no branch of a union, so its columns have the result's types. */
  isAlone: boolean;
  /** For a full join, which has no anchor: links that tie together all the rows that can meet. Unset if there are none. */
  ties?: Link[];
}

/** A table that a refresh maintains. The last one is the model; the others are kept out of sight. */
export type Stage = { table: TableName; sql: string } & (
  | {
      /** The blocks give the rows. Those that the change takes away are deleted, and those that it adds are inserted. */
      method: 'rows';
      blocks: Block[];
    }
  | {
      /** The block gives the keys whose rows may differ. Those rows are deleted and worked out again. */
      method: 'keys';
      block: Block;
      /** Each key's expression, and its place among the stage's columns. */
      keys: { sql: string; position: number; column?: TableColumn }[];
      /** The query, with a number where the condition on the keys goes. */
      restricted: Template;
    }
  | {
      /** The block gives counts and sums by key, which are added and subtracted. The columns are `SUM_COLUMNS`. */
      method: 'sums';
      block: Block;
      keys: number;
      totals: ('count' | 'sum')[];
    }
);

/** The columns of a stage of sums. A sum also counts its values, since the sum of none is null. */
export const SUM_COLUMNS = {
  rows: '__rows',
  key: (index: number) => `__key${index + 1}`,
  total: (index: number) => `__total${index + 1}`,
  values: (index: number) => `__values${index + 1}`,
};

export interface RefreshPlan {
  stages: Stage[];
  /** Whether its result could change when an input gains a column that it does not name. */
  seesEveryColumn: boolean;
}
