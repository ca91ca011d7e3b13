import { existsSync, readFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { kinds } from '../../api/step-kinds.js';
import { shownPath } from '../../connectors/files/source.js';
import { loadProject } from '../../project/load.js';
import { declareRowTypes } from '../../run/inspect/row-types.js';
import { writeAtomically } from '../../support/atomic-file.js';
import { DataError } from '../../support/errors.js';
import { writeEditorFiles } from '../editor-files.js';
import type { ProjectFlags } from '../flags/common.js';
import { overridesOf, projectCommand, varFlag, warehouseFlag, withEngineFlags } from '../flags/common.js';
import { say, sayWarning } from '../output/terminal.js';

export const command = withEngineFlags(projectCommand('types'))
  .description('write the row type of every step and table, for TypeScript')
  .option('--output <file>', 'where to write them (default: rowsmith-types.d.ts in the project)')
  .option('--check', 'fail if that file is out of date, rather than write it')
  .addOption(varFlag())
  .addOption(warehouseFlag())
  .action(async (project: string | undefined, flags: ProjectFlags & { output?: string; check?: boolean }) => {
    const pipeline = await loadProject(project, kinds, overridesOf(flags));
    const file = flags.output ?? join(pipeline.directory, 'rowsmith-types.d.ts');
    const { text, unknown } = await declareRowTypes(pipeline);
    for (const [step, reason] of unknown) sayWarning(`${step} has no type: ${reason}`);
    writeEditorFiles(pipeline.directory);
    if (existsSync(file) && readFileSync(file, 'utf8').replaceAll('\r\n', '\n') === text)
      return say(`${shownPath(file)} is up to date`);
    if (flags.check) throw new DataError(`${shownPath(file)} is out of date`, { hint: 'Run rowsmith types.' });
    await writeAtomically(file, (draft) => writeFile(draft, text));
    say(`wrote ${shownPath(file)}`);
  });
