import { CHANGE_COLUMNS, type Column, NOTHING, type Relation } from '../../engine/frame/relation.js';
import { ident } from '../../sql/quote.js';
import { entriesOf, type Output } from '../graph/output.js';
import type { Step } from '../graph/pipeline.js';

/** A step's output without its rows. A run leaves one behind, for a plan to use where it cannot look. */

type Outlined = Pick<Relation, 'columns' | 'key' | 'extent' | 'source'>;

export interface Outline {
  fingerprint: string;
  outputs: (Outlined & { name?: string })[];
}

const CHANGE_TYPES = { __op: 'VARCHAR', __at: 'TIMESTAMPTZ', __unavailable: 'VARCHAR[]' };

export const outlineName = (step: Step): string => `${step.name} outline`;

export function isOutlined({ action }: Step): boolean {
  return action.role === 'stream' || (action.role === 'compute' && !action.lazy);
}

const plain = ({ name, type, untyped, origins, fields }: Column): Column => ({ name, type, untyped, origins, fields });

/** A stream's batch may lack some of its outputs, so those of the earlier outline stay. */
export function outlineOf(output: Output, fingerprint: string, earlier: unknown, step: Step): Outline {
  const kept = step.action.role === 'stream' ? ((earlier as Outline | undefined)?.outputs ?? []) : [];
  const outputs = new Map(kept.map((relation) => [relation.name, relation]));
  for (const [name, { columns, key, extent, source }] of entriesOf(output))
    if (columns.length > 0) outputs.set(name, { name, columns: columns.map(plain), key, extent, source });
  return { fingerprint, outputs: [...outputs.values()] };
}

/** The same columns over no rows. `label` tells its SQL from that of any other. */
export function withoutRows({ columns, key, extent, source }: Outlined, label = 'outline'): Relation {
  if (columns.length === 0) return { ...NOTHING, extent, source };
  const extra = extent === 'changes' ? CHANGE_COLUMNS.map((name) => ({ name, type: CHANGE_TYPES[name] })) : [];
  const items = [...columns, ...extra].map(({ name, type }) => `null::${type} as ${ident(name)}`);
  return { sql: `select * from (select ${items.join(', ')} limit 0) as ${ident(label)}`, columns, key, extent, source };
}
