import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { kinds } from '../../api/step-kinds.js';
import { loadProject } from '../../project/load.js';
import { viewProject } from '../../server/project-view.js';
import { PAGE } from '../../server/server.js';
import { ConfigError } from '../../support/errors.js';
import { someOf } from '../../support/messages.js';
import { redact } from '../../support/secrets.js';
import type { ProjectFlags } from '../flags/common.js';
import { overridesOf, projectCommand, varFlag, warehouseFlag, withEngineFlags } from '../flags/common.js';
import { say, sayWarning } from '../output/terminal.js';

const DATA_START = 'globalThis.rowsmithProject = ';

/** Only a site that this command wrote is written over. */
function refuseOthersFiles(folder: string): void {
  const holds = (name: string, text: string): boolean =>
    existsSync(join(folder, name)) && readFileSync(join(folder, name), 'utf8').includes(text);
  if (
    holds('project.js', DATA_START) &&
    (holds('index.html', 'src="project.js"') || !existsSync(join(folder, 'index.html')))
  )
    return;
  const taken = readdirSync(PAGE).filter((name) => existsSync(join(folder, name)));
  if (taken.length > 0)
    throw new ConfigError(`${folder} already has ${someOf(taken)}, which the site would overwrite`, {
      hint: 'Nothing was written. Choose another folder with --output.',
    });
}

export const command = withEngineFlags(projectCommand('docs'))
  .description("write a project's graph, descriptions and lineage as a static site, with no rows")
  .requiredOption('--output <folder>', 'the folder to write it in')
  .addOption(varFlag())
  .addOption(warehouseFlag())
  .action(async (project: string | undefined, flags: ProjectFlags & { output: string }) => {
    refuseOthersFiles(flags.output);
    const { warehouse, ...view } = await viewProject(await loadProject(project, kinds, overridesOf(flags)));
    for (const { name, error } of view.steps) if (error) sayWarning(`${name} has no columns: ${error.message}`);
    // Messages may quote rows, and compiled SQL may hold paths.
    const steps = view.steps.map(({ error, note, remark, sql, refresh, stages, ...step }) => ({
      ...step,
      warnings: [],
      hooks: [],
    }));
    cpSync(fileURLToPath(PAGE), flags.output, { recursive: true });
    // Each text is redacted alone: in the whole, a match could run from one text into the next.
    const json = JSON.stringify({ ...view, steps }, (_, value) => (typeof value === 'string' ? redact(value) : value));
    writeFileSync(join(flags.output, 'project.js'), `${DATA_START}${json};\n`);
    say(`wrote ${join(flags.output, 'index.html')}`);
  });
