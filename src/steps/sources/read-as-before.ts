import type { ReadOptions, ReadRequest } from '../../connectors/files/options.js';
import { matchColumns } from '../../engine/frame/match-columns.js';
import type { Relation } from '../../engine/frame/relation.js';
import { TEXT } from '../../engine/types/rules.js';
import type { RunContext } from '../../run/graph/run-context.js';
import { type RejectOptions, withRejects } from '../shared/rejects.js';
import { lastSchema, widenToLast } from '../shared/schema-drift.js';

/**
 * Reads files, sets their bad records aside, and gives the rows the columns of the last run. `shaping` stands for the
 * options that decide those columns.
 */
export async function readAsBefore(
  context: RunContext,
  options: ReadOptions & RejectOptions,
  shaping: unknown,
  read: (request: ReadRequest) => Promise<Relation>,
): Promise<Relation> {
  const last = await lastSchema(context, shaping);
  const lastColumns = last.map(({ name }) => name);
  const found = await withRejects(context, options, (reject) => read({ ...options, reject, lastColumns }));
  // A column that stays text must keep its values as they are written, which takes a second reading.
  const textColumns = [...matchColumns(found.columns, last)]
    .filter(([now, before]) => before.type === TEXT && !before.untyped && ![TEXT, 'JSON'].includes(now.type))
    .map(([now]) => now.spelling ?? now.name);
  const reject = options.onError === 'reject' ? () => {} : undefined;
  const relation = textColumns.length > 0 ? await read({ ...options, reject, textColumns, lastColumns }) : found;
  return widenToLast(relation, last, context, shaping, found.columns);
}
