import { basename, join, resolve } from 'node:path';
import type { Pipeline } from '../run/graph/pipeline.js';
import type { StepKind } from '../run/graph/step-kind.js';
import { hashOfVar } from '../run/state/fingerprint.js';
import type { RunRecord } from '../run/state/run-record.js';
import { environment } from '../support/environment.js';
import { ConfigError } from '../support/errors.js';
import { withValues } from '../support/secret-origins.js';
import { HIDDEN, withoutSecrets } from '../support/secrets.js';
import { compileProject, draftOf, type Overrides } from './compile.js';
import { loadProject, projectWarehouse } from './load.js';
import { loadDotEnv } from './locate.js';

/** The pipeline of an earlier run, as its files are now. Secrets were not stored, so they come from `overrides`. */
export async function pipelineOfRun(
  run: RunRecord,
  directory: string,
  kinds: readonly StepKind[],
  overrides: Overrides,
): Promise<Pipeline> {
  const { file } = run.source;
  if (!file && !run.source.definition)
    throw new ConfigError(`run ${run.id} was started from code`, {
      hint: `Retry it there: retryRun(pipeline, { run: '${run.id}' }).`,
    });
  loadDotEnv(directory);
  if (file) {
    const project = join(directory, basename(file));
    return loadProject(project, kinds, await overridesOfRun(run, overrides, () => projectWarehouse(project)));
  }
  const draft = draftOf(withValues(run.source.definition, unsetIn(run)), directory);
  return { ...(await compileProject(draft, kinds, await overridesOfRun(run, overrides))), source: run.source };
}

const unsetIn =
  ({ id }: RunRecord) =>
  (name: string): never => {
    throw new ConfigError(`run ${id} used the environment variable ${name}, which is not set`);
  };

/** The run's own environment, vars and warehouse. `ownWarehouse` gives the one that the project names. */
export async function overridesOfRun(
  run: RunRecord,
  overrides: Overrides,
  ownWarehouse?: () => Promise<string>,
): Promise<Overrides> {
  const { env, varHashes = {} } = run.source;
  if (overrides.env !== undefined && overrides.env !== env)
    throw new ConfigError(`run ${run.id} began in ${env ?? 'production'}, and cannot end in ${overrides.env}`);
  const kept = Object.entries(run.source.vars ?? {}).filter(([name]) => !Object.hasOwn(overrides.vars ?? {}, name));
  const vars = { ...withValues(Object.fromEntries(kept), unsetIn(run)), ...overrides.vars };
  const hidden = Object.keys(vars).find((name) => vars[name] === HIDDEN);
  const changed = kept.find(
    ([name]) => (varHashes[name] ?? hashOfVar(name, vars[name])) !== hashOfVar(name, vars[name]),
  );
  if (changed)
    throw new ConfigError(`the var ${changed[0]} was ${changed[1]}, which has another value now`, {
      hint: `Give the value to use with --var ${changed[0]}=VALUE.`,
    });
  if (hidden)
    throw new ConfigError(`the var ${hidden} is a secret, so the run did not store it`, {
      hint: `Give it again with --var ${hidden}=VALUE.`,
    });
  if (
    overrides.warehouse &&
    ![withoutSecrets(overrides.warehouse), resolve(overrides.warehouse)].includes(run.warehouse)
  ) {
    throw new ConfigError(`run ${run.id} began on ${run.warehouse}, and must end there`);
  }

  // The record has the warehouse's address; whichever of these matches it also has the password.
  const known = [overrides.warehouse, environment().ROWSMITH_WAREHOUSE, await ownWarehouse?.().catch(() => undefined)];
  const warehouse = known.find((location) => location && withoutSecrets(location) === run.warehouse) || run.warehouse;
  return { vars, warehouse, env };
}
