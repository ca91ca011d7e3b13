import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { kinds } from '../../api/step-kinds.js';
import { loadProject } from '../../project/load.js';
import { viewProject } from '../../server/project-view.js';
import { PAGE } from '../../server/server.js';
import { redact } from '../../support/secrets.js';
import type { ProjectFlags } from '../flags/common.js';
import { overridesOf, projectCommand, varFlag, warehouseFlag, withEngineFlags } from '../flags/common.js';
import { say, sayWarning } from '../output/terminal.js';

export const command = withEngineFlags(projectCommand('docs'))
  .description("write a project's graph, descriptions and lineage as a static site, with no rows")
  .requiredOption('--output <folder>', 'the folder to write it in')
  .addOption(varFlag())
  .addOption(warehouseFlag())
  .action(async (project: string | undefined, flags: ProjectFlags & { output: string }) => {
    const { warehouse, ...view } = await viewProject(await loadProject(project, kinds, overridesOf(flags)));
    for (const { name, error } of view.steps) if (error) sayWarning(`${name} has no columns: ${error.message}`);
    // Messages may quote rows, and compiled SQL may hold paths.
    const steps = view.steps.map(({ error, note, sql, refresh, ...step }) => ({ ...step, warnings: [], hooks: [] }));
    cpSync(fileURLToPath(PAGE), flags.output, { recursive: true });
    // Each text is redacted alone: in the whole, a match could run from one text into the next.
    const json = JSON.stringify({ ...view, steps }, (_, value) => (typeof value === 'string' ? redact(value) : value));
    writeFileSync(join(flags.output, 'project.js'), `globalThis.rowsmithProject = ${json};\n`);
    say(`wrote ${join(flags.output, 'index.html')}`);
  });
