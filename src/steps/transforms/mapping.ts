import { resolve } from 'node:path';
import { z } from 'zod';
import { shownPath } from '../../connectors/files/source.js';
import type { PackSource } from '../../project/mapping-file/load.js';
import { text } from '../../project/option-types.js';
import { type Action, NO_INPUTS } from '../../run/graph/action.js';
import type { RunContext } from '../../run/graph/run-context.js';
import { OptionError, type StepKind, stepKind } from '../../run/graph/step-kind.js';
import { counted } from '../../support/messages.js';
import type { MappingReport } from '../../transform/field-map/deliver.js';
import { reportLines } from '../../transform/field-map/report.js';
import { callUserCode } from '../code/call.js';
import { outputFolder } from '../shared/output-folder.js';
import { importRegistry, transformers } from './field-map.js';

const options = z.object({
  mapping: text.describe('A mapping file, or a name: NAME_mapping.yaml in the mappings folder, or a bundled one.'),
  mappings: text.optional().describe('Where to look for a mapping by name; mappings unless set.'),
  input: text.describe('The folder of source files.'),
  output: text
    .optional()
    .describe('The folder in which to write a CSV file for each entity. Without it, entities are read as step.Entity.'),
  transformers,
  dryRun: z.boolean().optional().describe('Write no files.'),
  diff: z.boolean().optional().describe('Report the rows added, removed and changed since the files in output.'),
  quality: z.boolean().optional().describe('Report blanks, repeated keys and broken references.'),
});

/** The report is the step's `details` in the run's record. `logsReport` is false for a caller that prints it. */
export const mapping = (packs: PackSource, { logsReport = true } = {}): StepKind<typeof options> =>
  stepKind({
    name: 'mapping',
    options,
    async prepare({ mapping: name, mappings = 'mappings', transformers: source, ...rest }, site): Promise<Action> {
      const { findMapping } = await import('../../project/mapping-file/inherit.js');
      const { loadMapping } = await import('../../project/mapping-file/load.js');
      const { locateSources, runEntities } = await import('../../transform/field-map/entities.js');
      const at = (path: string): string => resolve(site.directory, path);
      const own = await importRegistry(source, site);
      const file = /^\w+$/.test(name) ? findMapping(name, [at(mappings), packs.folder]) : at(name);
      const loaded = await loadMapping(file, packs, own.registry);
      const input = at(rest.input);
      const files = async (): Promise<string[]> => {
        const sources = [...(await locateSources(loaded.mapping, input)).values()];
        return [...loaded.mapping.files, ...own.files, ...sources.filter((path) => path !== undefined)];
      };
      const guarded = <T>(context: RunContext, work: () => Promise<T>): Promise<T> =>
        own.registry ? callUserCode(context, work) : work();

      if (rest.output === undefined) {
        const misplaced = (['dryRun', 'diff', 'quality'] as const).find((key) => rest[key]);
        if (misplaced) throw new OptionError([misplaced], 'this option needs an output folder');
        return {
          role: 'compute',
          lazy: false,
          isSafeToPlan: true,
          inputs: NO_INPUTS,
          files,
          run: (_, context) => guarded(context, async () => (await runEntities(loaded, input)).outputs),
        };
      }
      const output = outputFolder(rest.output, site);
      return {
        role: 'sink',
        replaces: true,
        inputs: NO_INPUTS,
        files,
        async deliver(_, context) {
          const { deliverMapping } = await import('../../transform/field-map/deliver.js');
          const report = await guarded(context, () =>
            deliverMapping(loaded, { ...rest, input, output, force: context.force }),
          );
          if (logsReport) for (const line of reportLines(report)) context.log.info(line);
          const rows = report.entities.reduce((sum, entity) => sum + entity.rows, 0);
          return { rows, note: noteOn(report, output), details: report };
        },
      };
    },
  });

function noteOn({ files, archive, dataErrors }: MappingReport, output: string): string {
  const errors = dataErrors.reduce((sum, { rows }) => sum + rows, 0);
  return [
    files.length > 0 ? `${counted(files.length, 'file')} in ${shownPath(output)}` : 'nothing written',
    archive && `stale files moved to ${shownPath(archive)}`,
    errors > 0 && counted(errors, 'data error'),
  ]
    .filter(Boolean)
    .join(', ');
}
