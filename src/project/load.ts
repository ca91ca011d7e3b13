import { dirname, resolve } from 'node:path';
import type { Pipeline } from '../run/graph/pipeline.js';
import type { StepKind } from '../run/graph/step-kind.js';
import { environment } from '../support/environment.js';
import { ConfigError } from '../support/errors.js';
import { compileProject, draftOf, keepingWarnings, type Overrides, warehouseOf } from './compile.js';
import { ModuleLoader } from './load-user-code.js';
import { findProjectFile, loadDotEnv } from './locate.js';
import { withPlugins } from './plugins.js';
import type { Draft } from './problems.js';
import { readYamlDraft } from './yaml.js';

async function readDraft(project: string | undefined, modules: ModuleLoader): Promise<Draft> {
  const file = findProjectFile(project);
  if (!file) {
    throw new ConfigError(`there is no rowsmith.yaml or rowsmith.ts in ${resolve(project ?? '.')}`, {
      hint: 'Start one with rowsmith init.',
    });
  }
  loadDotEnv(dirname(file));
  return /\.ya?ml$/i.test(file)
    ? readYamlDraft(file)
    : draftOf((await modules.import(file)).exports.default, dirname(file), file);
}

/** Reads and checks the project in a folder or file. */
export async function loadProject(
  project: string | undefined,
  kinds: readonly StepKind[],
  overrides: Overrides = {},
): Promise<Pipeline> {
  const modules = new ModuleLoader();
  return keepingWarnings(async () => {
    const draft = await readDraft(project, modules);
    const warehouse = overrides.warehouse ?? (environment().ROWSMITH_WAREHOUSE || undefined);
    return compileProject(draft, kinds, { ...overrides, warehouse }, modules);
  });
}

/** Where a project keeps its tables. Mistakes in its steps do not matter here. */
export async function projectWarehouse(project: string | undefined): Promise<string> {
  return warehouseOf(await readDraft(project, new ModuleLoader()));
}

/** The step kinds that a project can use. Mistakes in its steps do not matter here. */
export async function projectKinds(
  project: string | undefined,
  builtIn: readonly StepKind[],
): Promise<readonly StepKind[]> {
  const modules = new ModuleLoader();
  return withPlugins(builtIn, await readDraft(project, modules), modules);
}
