import { resolve } from 'node:path';
import type { z } from 'zod';
import type { StepSite } from '../run/graph/step-kind.js';
import { dialectOf } from '../warehouse/open.js';
import { Normalizer } from './interpolate.js';
import { ModuleLoader } from './load-user-code.js';
import { Problems } from './problems.js';
import { yamlDraft } from './yaml.js';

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
    readKeys(yaml, file, schema) {
      const draft = yamlDraft(yaml, file);
      const problems = new Problems(draft);
      const normalizer = Object.assign(new Normalizer(problems), { vars: facts.vars });
      const parsed = schema.safeParse(normalizer.normalize(draft.data ?? {}, schema, []), { reportInput: true });
      if (parsed.error) problems.addIssues([], parsed.error.issues);
      problems.throwIfAny();
      return parsed.data as z.output<typeof schema>;
    },
  };
}
