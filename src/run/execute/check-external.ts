import { describeExternal, matchesOf } from '../../models/external-tables.js';
import { isDeclared } from '../../models/model.js';
import { SETUP } from '../../models/model-run.js';
import { counted } from '../../support/messages.js';
import { warn } from '../../support/scope.js';
import { tableLabel, tableSql } from '../../warehouse/interface.js';
import { missingTable, tableNames } from '../../warehouse/metadata/managed-tables.js';
import type { External } from '../graph/action.js';
import type { Visit } from '../graph/walk.js';
import { shapeOf } from '../state/run-graph.js';
import type { StepReport } from '../state/run-record.js';
import { rowsInWarehouse } from './check-subjects.js';
import { runChecks } from './checks.js';

/** Sees that declared tables are there, and runs the step's checks on its one table. */
export async function checkExternal(
  { declares, writes, columns: promised, isOptional, remark }: External,
  { step, context }: Visit,
): Promise<StepReport> {
  const { warehouse } = context;
  // The first model to read them would do this otherwise, and seem slow for it.
  if (warehouse.sharesEngine && declares.isTracked)
    await warehouse.build(SETUP, (site) => site.changes.catchUp((table) => isDeclared(declares, table)));
  return warehouse.rehearse(async (site) => {
    if (!writes) {
      const present = await tableNames(site);
      for (const pattern of declares.patterns.filter((one) => matchesOf(one, present).length === 0)) {
        if (!tableLabel(pattern).includes('*')) throw await missingTable(site, pattern);
        warn(`no table matches ${tableLabel(pattern)}`);
      }
      return {
        note: remark ?? counted(new Set(declares.patterns.flatMap((one) => matchesOf(one, present))).size, 'table'),
      };
    }
    if (isOptional && !(await site.objects([writes]))[0]) return { note: remark ?? 'there is no such table' };
    const { table, columns } = await describeExternal(site, writes, promised);
    const source = tableSql(table);
    const subject = { table, searchSchema: site.dialect.defaultSchema, query: { text: `select * from ${source}` } };
    if (step.expect)
      await runChecks(rowsInWarehouse(step.name, subject, { site, source, columns, hasPassed: false }), step.expect);
    return { outputs: [shapeOf(columns)], note: remark ?? tableLabel(table) };
  });
}
