import { Command } from 'commander';
import { kinds } from '../../api/step-kinds.js';
import { withPostgres } from '../../connectors/postgres/connection.js';
import { dropOwnPublication } from '../../connectors/postgres/replication/publication.js';
import { dropSlot } from '../../connectors/postgres/replication/slot.js';
import { isPostgresUrl } from '../../connectors/postgres/url.js';
import { loadProject } from '../../project/load.js';
import { listPositions, positionOf } from '../../run/state/manage-positions.js';
import { type ChangesOptions, isChangesStep, slotName } from '../../steps/sources/changes.js';
import { ConfigError } from '../../support/errors.js';
import { suggest } from '../../support/messages.js';

import { openWarehouse } from '../../warehouse/open.js';
import { overridesOf, type ProjectFlags, projectFlag, varFlag, warehouseFlag } from '../flags/common.js';
import { say } from '../output/terminal.js';

export const command = new Command('drop-slot')
  .description("drop a step's replication slot and publication, so that PostgreSQL stops keeping its log for the step")
  .argument('<step>', 'a changes step that reads PostgreSQL')
  .addOption(projectFlag())
  .addOption(varFlag())
  .addOption(warehouseFlag())
  .action(async (name: string, flags: ProjectFlags & { project?: string }) => {
    const pipeline = await loadProject(flags.project, kinds, overridesOf(flags));
    const feeds = [...pipeline.steps.values()].filter(
      (step) => isChangesStep(step) && isPostgresUrl((step.options as ChangesOptions).changes),
    );
    const step = feeds.find((feed) => feed.name === name);
    if (!step)
      throw new ConfigError(`there is no step "${name}" that follows PostgreSQL`, {
        hint: suggest(
          name,
          feeds.map((feed) => feed.name),
        ),
      });
    const options = step.options as ChangesOptions;
    const warehouse = openWarehouse(pipeline.warehouse);
    const committed = (await positionOf(pipeline, step, await listPositions(warehouse)))?.value;
    const slot = slotName(options, name, { directory: pipeline.directory, warehouse: warehouse.label }, committed);
    await withPostgres(options.changes, async (postgres) => {
      say((await dropSlot(postgres, slot)) ? `dropped the slot ${slot}` : `there is no slot ${slot}`);
      await dropOwnPublication(postgres, slot);
    });
    if (committed) say('the tables and their history stay; to follow the source again, run with --full-refresh');
  });
