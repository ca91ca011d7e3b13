import type { NewId } from '../../sql/build.js';
import type { ColumnTypes } from './column-types.js';

/** What a rule can use. */
export interface Planning {
  newId: NewId;
  types: ColumnTypes;
  isPostgres: boolean;
  /** Why the changes of a stored table cannot be known, by the `source` of its scans. */
  untracked: ReadonlyMap<string, string>;
  /** Set by a rule that does so. */
  breaksTies: boolean;
}
