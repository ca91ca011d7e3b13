import { namesOf, type Relation } from '../../engine/frame/relation.js';
import { INSTANT } from '../../engine/types/rules.js';
import { idents, literal } from '../../sql/quote.js';
import { ConfigError } from '../../support/errors.js';
import type { LoadMode } from '../../warehouse/load/modes.js';
import { OPERATION } from '../../warehouse/watch/watched-table.js';

/** What sinks make of the rows of a `watch`, some of which stand for a delete. */

const now = (): string => `cast(${literal(new Date().toISOString())} as timestamptz)`;

/** The rows without their `__op`, and with `more`, which is SQL that may use it. */
function unmarked(relation: Relation, more: string): Relation {
  const columns = relation.columns.filter(({ name }) => name !== OPERATION);
  if (columns.length === relation.columns.length)
    throw new ConfigError(
      `the rows of a watch have lost their column ${OPERATION}, so deletes would be stored as rows`,
      {
        hint: `Keep ${OPERATION} in each step on the way.`,
      },
    );
  const sql = `select ${idents(namesOf(columns))}, ${more} from (${relation.sql})`;
  return { ...relation, columns, sql, table: undefined };
}

/** With mode append, a load keeps each change as a row. Otherwise it applies them, as it does those of a feed. */
export function loadable(relation: Relation, mode: LoadMode | undefined): Relation {
  if (!relation.marksDeletes || mode === 'append' || relation.columns.length === 0) return relation;
  const marks = `${OPERATION}, ${now()} as __at, cast(null as varchar[]) as __unavailable`;
  return { ...unmarked(relation, marks), extent: 'changes' };
}

export const modeFor = ({ marksDeletes }: Relation, mode: LoadMode | undefined): { mode?: LoadMode } =>
  marksDeletes && !mode ? { mode: 'merge' } : {};

/** Singer has no message for a delete. Targets take a record with `_sdc_deleted_at` for one. */
export function withDeletedAt(relation: Relation): Relation {
  if (!relation.marksDeletes || relation.columns.length === 0) return relation;
  const rows = unmarked(relation, `case when ${OPERATION} = 'delete' then ${now()} end as _sdc_deleted_at`);
  return { ...rows, columns: [...rows.columns, { name: '_sdc_deleted_at', type: INSTANT }] };
}
