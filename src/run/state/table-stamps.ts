import { folded } from '../../support/names.js';
import type { TableName } from '../../warehouse/interface.js';
import { tableLabel } from '../../warehouse/interface.js';
import { lastWrites } from '../../warehouse/metadata/update-log.js';
import type { Job } from '../execute/run-environment.js';
import type { Pipeline, Step } from '../graph/pipeline.js';
import { reach, stepNamed, targetsFedBy } from '../graph/pipeline.js';
import { storedTable } from '../graph/walk.js';
import { hashOf } from './fingerprint.js';

/** The warehouse tables that a step reads, by name or from a load. */
function tablesReadBy(pipeline: Pipeline, { action, from }: Step): TableName[] {
  const loaded = from.flatMap((input) => storedTable(pipeline, input) ?? []);
  return [...loaded, ...(action.reads ?? [])];
}

/** Whether any table lies behind a step's rows. */
export function dependsOnTables(pipeline: Pipeline, name: string): boolean {
  const behind = reach([name], (other) => stepNamed(pipeline, other).from.map(({ step }) => step));
  return [...behind].some((other) => tablesReadBy(pipeline, stepNamed(pipeline, other)).length > 0);
}

/** Differs whenever a table that these steps read has been written to. Undefined if they read none. */
export async function tableStamp({ pipeline, warehouse }: Job, steps: readonly Step[]): Promise<string | undefined> {
  const tables = steps.flatMap((step) => {
    // A step that feeds the table's own load, as in "rows newer than those stored", would outdate itself.
    const own = targetsFedBy(pipeline, step.name);
    const { action } = step;
    const read =
      (action.role === 'sink' && action.writes) || (action.role === 'stream' && action.watches)
        ? []
        : tablesReadBy(pipeline, step);
    return read.filter((table) => !own.includes(folded(tableLabel(table))) && !own.includes(folded(table.schema)));
  });
  return tables.length > 0 ? hashOf(await warehouse.read((reader) => lastWrites(reader, tables))) : undefined;
}
