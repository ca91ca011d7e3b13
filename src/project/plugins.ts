import { resolve } from 'node:path';
import { z } from 'zod';
import type { Action } from '../run/graph/action.js';
import type { StepKind } from '../run/graph/step-kind.js';
import { asRowsmithError, ConfigError } from '../support/errors.js';
import { isMap, Normalizer } from './interpolate.js';
import type { ModuleLoader } from './load-user-code.js';
import { isPlugin, type Plugin } from './option-types.js';
import { type Draft, Problems } from './problems.js';
import { commonOptions, projectOptions, snakeCase } from './schema.js';

const KIND_NAME = /^[a-z][a-zA-Z0-9]*$/;
const FILE = /^[./]|^[A-Z]:|\.[cm]?[jt]s$/;

/** The built-in step kinds, then those that the project lists under `plugins`. */
export async function withPlugins(
  builtIn: readonly StepKind[],
  draft: Draft,
  modules: ModuleLoader,
): Promise<readonly StepKind[]> {
  const written = isMap(draft.data) ? draft.data.plugins : undefined;
  if (written === undefined) return builtIn;
  const problems = new Problems(draft);
  const schema = projectOptions.shape.plugins;
  const parsed = problems.parse(schema, new Normalizer(problems).normalize(written, schema, ['plugins']), ['plugins']);
  problems.throwIfAny();

  const kinds = [...builtIn];
  for (const [index, plugin] of (parsed ?? []).entries()) {
    try {
      const found = typeof plugin === 'string' ? await importKinds(plugin, draft.directory, modules) : [plugin];
      for (const kind of found as (Plugin & StepKind)[]) kinds.push(checked(kind, kinds));
    } catch (thrown) {
      const { message, hint } = asRowsmithError(thrown);
      problems.add(['plugins', index], `plugins: ${message}`, { hint });
    }
  }
  // Going on would also report every step that uses the missing kind.
  problems.throwIfAny();
  return kinds;
}

/** Every kind that a file or package exports. Its source files become part of each step's fingerprint. */
async function importKinds(name: string, directory: string, modules: ModuleLoader): Promise<StepKind[]> {
  const path = FILE.test(name) ? resolve(directory, name) : await modules.resolvePackage(name, directory);
  const { exports, files } = await modules.import(path);
  const kinds = new Set([exports.default, ...Object.values(exports)].flat().filter(isPlugin));
  if (kinds.size === 0)
    throw new ConfigError(`${name} exports no step kind`, {
      hint: 'Write: export default stepKind({ name, options, prepare }).',
    });
  return ([...kinds] as (Plugin & StepKind)[]).map((kind) => ({
    ...kind,
    async prepare(options, site) {
      const action = (await kind.prepare(options, site)) as Action;
      return { ...action, files: async () => [...files, ...((await action.files?.()) ?? [])] };
    },
  }));
}

function checked(kind: StepKind, others: readonly StepKind[]): StepKind {
  const { name, options } = kind;
  const refuse = (problem: string, hint: string): never => {
    throw new ConfigError(`the step kind "${name}" ${problem}`, { hint });
  };
  if (typeof name !== 'string' || !KIND_NAME.test(name))
    refuse('needs a name in camelCase', 'YAML then spells it in snake_case.');
  if (!(options instanceof z.ZodObject) || !Object.hasOwn(options.shape, name))
    refuse('needs an option of its own name', `Write: options: z.object({ ${name}: ... }).`);
  if (others.some((other) => other.name === name)) refuse('is already defined', 'Rename it, or list it only once.');
  const taken = Object.keys(options.shape).find((key) => Object.hasOwn(commonOptions.shape, key));
  if (taken) refuse(`has the option ${snakeCase(taken)}, which every step already has`, 'Rename the option.');
  return kind;
}
