import { Command, Option } from 'commander';
import { kinds } from '../../api/step-kinds.js';
import { namesOf } from '../../engine/frame/relation.js';
import { readTexts } from '../../engine/frame/rows.js';
import { jsonLinesSql } from '../../engine/json/output.js';
import { typeLabel } from '../../engine/types/rules.js';
import { loadProject } from '../../project/load.js';
import { entriesOf } from '../../run/graph/output.js';
import { findTarget } from '../../run/graph/selectors.js';
import { previewStep } from '../../run/inspect/show.js';
import {
  envFlag,
  overridesOf,
  type ProjectFlags,
  projectFlag,
  varFlag,
  warehouseFlag,
  wholeNumber,
  withEngineFlags,
} from '../flags/common.js';
import { printRows, ROW_FORMATS, type RowFormat } from '../output/rows.js';
import { paint, printable, reserveStdout, say } from '../output/terminal.js';

export const command = withEngineFlags(new Command('show'))
  .description("print a step's first rows, without writing anything")
  .argument('<step>', 'a step, or step.output')
  .option('--limit <n>', 'how many rows', wholeNumber, 20)
  .addOption(new Option('--format <format>', 'how to print them').choices(ROW_FORMATS).default('table'))
  .addOption(new Option('--json', 'the same as --format jsonl').implies({ format: 'jsonl' }))
  .addOption(projectFlag())
  .addOption(varFlag())
  .addOption(warehouseFlag())
  .addOption(envFlag())
  .action(async (step: string, flags: ProjectFlags & { project?: string; limit: number; format: RowFormat }) => {
    reserveStdout();
    const pipeline = await loadProject(flags.project, kinds, overridesOf(flags));
    for (const [name, { sql, columns }] of entriesOf(
      await previewStep(pipeline, findTarget(pipeline, step), flags.limit),
    )) {
      const types = columns.map((column) => `${column.name} ${typeLabel(column.type)}`).join(', ');
      if (flags.format === 'table')
        say(paint('dim', printable(`${name === undefined ? step : `${step}.${name}`}: ${types}`)));
      await printRows(
        namesOf(columns),
        readTexts(await jsonLinesSql(`select * from (${sql}) limit ${flags.limit}`)),
        flags.format,
      );
    }
  });
