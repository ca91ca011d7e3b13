import { z } from 'zod';
import { columnNamed, namesOf, type Relation, rootedAt } from '../../engine/frame/relation.js';
import { TEXT } from '../../engine/types/rules.js';
import { modelRunOn } from '../../models/model-run.js';
import { checkedBy, columnName, listOf } from '../../project/option-types.js';
import { NO_INPUTS, type Stream } from '../../run/graph/action.js';
import { stepKind } from '../../run/graph/step-kind.js';
import { folded } from '../../support/names.js';
import { parseTableName, type TableName, tableLabel, type Warehouse } from '../../warehouse/interface.js';
import { digest, tableId } from '../../warehouse/table-id.js';
import { readUnsent, SENT_PREFIX } from '../../warehouse/watch/sent-rows.js';
import { OPERATION, type WatchPosition } from '../../warehouse/watch/watched-table.js';

const PATIENCE = 7 * 24 * 3600 * 1000;

function asChanges(table: TableName, rows: Relation): Relation {
  const columns = rootedAt(tableLabel(table), rows).columns.map((column) =>
    column.name === OPERATION ? { ...column, origins: [] } : column,
  );
  return { ...rows, columns, extent: 'delta', marksDeletes: true };
}

type Stored = WatchPosition & { receivers: readonly string[] };

const parsed = (position: string | undefined): Stored | undefined =>
  position === undefined ? undefined : (JSON.parse(position) as Stored);

export const watch = stepKind({
  name: 'watch',
  options: z.object({
    watch: checkedBy(parseTableName).describe(
      'A model or a loaded table, as schema.table. It gives all rows at first and then those that change, each with __op: upsert or delete.',
    ),
    key: listOf(columnName)
      .refine((names) => names.length > 0, 'must name a column')
      .describe('The columns that identify a row.'),
  }),
  prepare({ watch: written, key }, site) {
    const table = parseTableName(written);
    const watches: Stream['watches'] = { table };
    const preview = (warehouse: Warehouse, needsRows: boolean): Promise<Relation> =>
      warehouse.query(
        [table],
        async ([rows]) => {
          const { sql, columns } = rows as Relation;
          return asChanges(table, {
            sql: `select *, 'upsert' as ${OPERATION} from (${sql}) where ${needsRows}`,
            columns: [...columns, { name: OPERATION, type: TEXT }],
            key: namesOf(key.map((name) => columnNamed({ columns }, name))),
            extent: 'delta',
          });
        },
        needsRows,
      );
    return {
      role: 'stream',
      inputs: NO_INPUTS,
      reads: [table],
      watches,
      givesOnlyNewRows: true,
      retry: { attempts: 3, delay: 200 },
      source: async () => ({ location: folded(tableLabel(table)), definition: key.map(folded) }),
      forecast: ({ warehouse }) => preview(warehouse, false).catch(() => undefined),
      async *batches({ position, committed, variant, receivers = [], whole, isPreview }, { warehouse, log }) {
        if (isPreview) return yield { output: await preview(warehouse, true) };
        // A step that is renamed keeps its position, and with it what it has sent.
        const reader = parsed(committed)?.reader ?? SENT_PREFIX + digest([site.project, site.name, variant]);
        const watcher = { ...watches, reader, key, patience: PATIENCE };
        const last = parsed(position);
        const hasNewReceiver = last && receivers.some((receiver) => !last.receivers.includes(receiver));
        if (hasNewReceiver) log.info('a step that it feeds is new or has another target, so all rows are sent again');
        const unsent = await readUnsent(
          warehouse,
          watcher,
          hasNewReceiver ? undefined : last,
          parsed(committed),
        ).finally(() => warehouse.release());
        if (!unsent.position) return;
        modelRunOn(warehouse).leaveForLater([tableId(table, warehouse.dialect)]);
        yield {
          output: unsent.rows ? asChanges(table, unsent.rows) : new Map(),
          position: JSON.stringify({ ...unsent.position, receivers }),
          id: `${reader} ${unsent.position.serial}`,
          isLast: whole,
          acknowledge: unsent.acknowledge,
        };
      },
    };
  },
});
