import { Command } from 'commander';
import { kinds } from '../../api/step-kinds.js';
import { chooseWarehouse } from '../../project/choose-warehouse.js';
import { loadProject } from '../../project/load.js';
import type { Pipeline } from '../../run/graph/pipeline.js';
import { takeOwnership } from '../../run/state/hand-over.js';
import { listPositions, movePosition, resetState } from '../../run/state/manage-positions.js';
import { describeVars } from '../../run/state/position-identity.js';
import { ConfigError } from '../../support/errors.js';
import { someOf } from '../../support/messages.js';
import { redact } from '../../support/secrets.js';
import type { Position } from '../../warehouse/metadata/positions.js';
import { tablesFilledBy } from '../../warehouse/metadata/positions.js';
import { openWarehouse } from '../../warehouse/open.js';
import type { ProjectFlags } from '../flags/common.js';
import { overridesOf, projectFlag, varFlag, warehouseFlag } from '../flags/common.js';
import { alignRows } from '../output/table.js';
import { print, printable, printJson, say } from '../output/terminal.js';

type StateFlags = ProjectFlags & { project?: string };

const withProjectFlags = (subcommand: Command): Command =>
  subcommand.addOption(projectFlag()).addOption(varFlag()).addOption(warehouseFlag());

const projectOf = (flags: StateFlags): Promise<Pipeline> => loadProject(flags.project, kinds, overridesOf(flags));

/** A cursor's value, or else the start of the source's own record. */
function shownValue({ value }: Position): string {
  const { cursor, value: highest } = JSON.parse(value) as { cursor?: unknown; value?: unknown };
  const text = typeof cursor === 'string' ? `${cursor} = ${highest ?? 'null'}` : value;
  return redact(text.length > 60 ? `${text.slice(0, 57)}...` : text);
}

const list = new Command('list')
  .description('list the positions in the warehouse')
  .addOption(projectFlag())
  .addOption(warehouseFlag())
  .option('--json', 'print them as JSON')
  .action(async (flags: StateFlags & { json?: boolean }) => {
    const positions = await listPositions(openWarehouse(await chooseWarehouse(flags)));
    if (flags.json) {
      const listed = positions.map((position) => {
        const { id, identity, vars, value, committedAt } = position;
        const tables = tablesFilledBy(position);
        return { id, source: identity?.location, definition: identity?.definition, vars, value, tables, committedAt };
      });
      return printJson(listed);
    }
    if (positions.length === 0) return say('no source has a position in this warehouse');
    const rows = positions.map((position) => [
      position.id,
      position.identity?.location ?? '',
      describeVars(position.vars),
      shownValue(position),
      someOf(tablesFilledBy(position), 3),
      `${position.committedAt?.slice(0, 19)}Z`,
    ]);
    const lines = await alignRows([['position', 'source', 'vars', 'value', 'tables', 'moved'], ...rows]);
    await print(`${printable(lines.join('\n'))}\n`);
  });

const reset = withProjectFlags(new Command('reset'))
  .description("forget a source's position and remembered schema; its tables stay")
  .argument('<step>', 'a step, or the id of a position')
  .option('--schema', 'forget only the schema')
  .action(async (name: string, flags: StateFlags & { schema?: boolean }) => {
    const forgotten = await resetState(await projectOf(flags), name, { schemaOnly: flags.schema });
    say(forgotten.length > 0 ? `forgot ${forgotten.join(' and ')}` : `nothing is remembered of ${name}`);
  });

const move = withProjectFlags(new Command('move'))
  .description('let an edited step keep its position, give a position to another step, or set its value')
  .argument('<step>', 'a step, or the id of a position')
  .option('--to <step>', 'the step that takes over the position')
  .option('--value <value>', "the cursor's value to read from, or a tap's state as JSON")
  .action(async (name: string, flags: StateFlags & { to?: string; value?: string }) => {
    const moved = await movePosition(await projectOf(flags), name, flags);
    say(printable(`${moved.id} goes on from ${shownValue(moved)}`));
  });

const take = withProjectFlags(new Command('take'))
  .description("let the project's models and macros replace tables and macros that another owner made")
  .argument('[names...]', 'each a schema.table or a macro')
  .option('--all', "all that the project's models build, and all its macros")
  .action(async (names: string[], flags: StateFlags & { all?: boolean }) => {
    if (names.length > 0 === Boolean(flags.all)) throw new ConfigError('name the tables and macros, or give --all');
    const pipeline = await projectOf(flags);
    const taken = await takeOwnership(pipeline, flags.all ? 'all' : names);
    say(printable(`${pipeline.name} now owns ${someOf(taken) || 'nothing more'}`));
  });

export const command = new Command('state')
  .description("list, reset or move the positions of a project's incremental sources, or take over a table")
  .addCommand(list.exitOverride(), { isDefault: true })
  .addCommand(reset.exitOverride())
  .addCommand(move.exitOverride())
  .addCommand(take.exitOverride());
