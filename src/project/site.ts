import { resolve } from 'node:path';
import type { z } from 'zod';
import type { StepSite } from '../run/graph/step-kind.js';
import { dialectOf } from '../warehouse/open.js';
import { type ItemFields, Normalizer } from './interpolate.js';
import { ModuleLoader } from './load-user-code.js';
import type { Draft, Path } from './problems.js';
import { Problems } from './problems.js';

type ProjectFacts = Pick<StepSite, 'project' | 'directory' | 'vars' | 'stepNames'> & { warehouse: string };

/** What every step of a project can know before any run. */
export function projectSite(
  { warehouse, ...facts }: ProjectFacts,
  modules = new ModuleLoader(),
): Omit<StepSite, 'name'> {
  return {
    ...facts,
    dialect: dialectOf(warehouse),
    memo: new Map(),
    importModule: (file) => modules.import(resolve(facts.directory, file)),
    async readKeys(yaml, file, schema) {
      // A command with no project need not load the parser.
      const draft = (await import('./yaml.js')).yamlDraft(yaml, file);
      return checkedKeys(draft, draft.data ?? {}, schema, [], facts.vars);
    },
  };
}

/** Checks one value of a draft with these vars, and throws all its mistakes together. */
export function checkedKeys<Schema extends z.ZodType>(
  draft: Draft,
  value: unknown,
  schema: Schema,
  path: Path,
  vars: StepSite['vars'],
  interpolates?: boolean,
  item?: ItemFields,
): z.output<Schema> {
  const problems = new Problems(draft);
  const normalizer = Object.assign(new Normalizer(problems, interpolates), { vars, item });
  const parsed = problems.parse(schema, normalizer.normalize(value, schema, path), path);
  problems.throwIfAny();
  return parsed as z.output<Schema>;
}
