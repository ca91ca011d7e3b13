import { tablesBehind } from '../../models/survey.js';
import { folded } from '../../support/names.js';
import type { TableName } from '../../warehouse/interface.js';
import { tableLabel } from '../../warehouse/interface.js';
import { openWarehouse } from '../../warehouse/open.js';
import { storesTable, writesTo } from '../graph/action.js';
import type { Pipeline, Step } from '../graph/pipeline.js';
import { inOrder, parentsOf, reach, targetOf } from '../graph/pipeline.js';

/** A step that reads a table through a view that is no part of the project still runs after the step that fills it. */
export async function orderedThroughViews(pipeline: Pipeline): Promise<Pipeline> {
  const steps = new Map(pipeline.steps);
  const writers = [...steps.values()].filter(({ action }) => storesTable(action) && action.role !== 'external');
  const filled = new Set(writers.map(targetOf));
  const strangersOf = ({ action }: Step): TableName[] =>
    action.reads?.filter((table) => table.name !== '*' && !filled.has(folded(tableLabel(table)))) ?? [];
  const readers = [...steps.values()].filter(
    (step) => strangersOf(step).length > 0 && writers.some((other) => other !== step),
  );
  if (readers.length === 0) return pipeline;

  const warehouse = openWarehouse(pipeline.warehouse);
  // The steps themselves report a warehouse that cannot be read, and try again.
  const behind = await warehouse
    .rehearse((site) => tablesBehind(site, readers.flatMap(strangersOf)))
    .catch(() => undefined)
    .finally(() => warehouse.release());
  const parents = (name: string): string[] => parentsOf(steps.get(name) as Step);
  for (const reader of readers) {
    const tables = strangersOf(reader).flatMap((table) => behind?.(table) ?? []);
    const awaited = writers.filter(
      ({ name, action }) => tables.some((table) => writesTo(action, table)) && !reach([name], parents).has(reader.name),
    );
    steps.set(reader.name, { ...reader, after: [...new Set([...reader.after, ...awaited.map(({ name }) => name)])] });
  }
  return {
    ...pipeline,
    steps: new Map(inOrder(steps.keys(), parents).order.map((name) => [name, steps.get(name) as Step])),
  };
}
