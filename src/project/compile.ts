import { basename } from 'node:path';
import type { z } from 'zod';
import { parseAhead } from '../engine/duckdb/parse.js';
import type { Pipeline, Step } from '../run/graph/pipeline.js';
import type { OptionError, StepKind, StepSite } from '../run/graph/step-kind.js';
import { hashOfVar, mentionedVars } from '../run/state/fingerprint.js';
import { nearest } from '../support/messages.js';
import { adjustScope, currentScope, type Scalar, warn } from '../support/scope.js';
import { withReferences } from '../support/secret-origins.js';
import { isSecretName, keepEnvironmentSecrets, keepSecret, withoutSecrets } from '../support/secrets.js';
import { DEFAULT_WAREHOUSE, locateWarehouse } from '../warehouse/open.js';
import { refuseIdleKeys } from './idle-keys.js';
import { type ItemFields, isMap, Normalizer, traced, unknownKeyHint } from './interpolate.js';
import { type LooseStep, linkSteps } from './link-steps.js';
import { ModuleLoader } from './load-user-code.js';
import { withPlugins } from './plugins.js';
import { hooksOf, prepareStep } from './prepare-step.js';
import { type Draft, type Path, Problems } from './problems.js';
import { commonOptions, projectOptions, stepSchema } from './schema.js';
import { checkedKeys, projectSite } from './site.js';

/** The values with which the command line or a caller overrides the project's own. */
export interface Overrides {
  vars?: Readonly<Record<string, Scalar>>;
  warehouse?: string;
  /** Builds only the models that differ from production's, and those after them, in schemas of this environment. */
  env?: string;
}

/** Every run of a backfill or a schedule gets these, whether or not it has a use for them. */
const INTERVAL_VARS = ['start', 'end'];

const STEP_NAME = /^[\p{L}_][\p{L}\p{N}_-]*$/u;

/** A draft of a definition given in code, whose mistakes have no line to point at. */
export function draftOf(data: unknown, directory: string, file?: string): Draft {
  return { data, directory, file, spell: (key) => key, locate: () => (file ? { file } : undefined) };
}

/** Runs `compile`, and adds what it warns of to the pipeline that it gives. */
export async function keepingWarnings(compile: () => Promise<Pipeline>): Promise<Pipeline> {
  const outer = currentScope().warn;
  const warnings: string[] = [];
  const warn = (message: string): void => {
    warnings.push(message);
    outer(message);
  };
  return { ...(await adjustScope({ warn }, compile)), warnings };
}

/** Checks a whole project and throws all its mistakes together. */
export function compileProject(
  draft: Draft,
  kinds: readonly StepKind[],
  overrides: Overrides = {},
  modules = new ModuleLoader(),
): Promise<Pipeline> {
  return keepingWarnings(async () => compile(draft, await withPlugins(kinds, draft, modules), overrides, modules));
}

async function compile(
  draft: Draft,
  kinds: readonly StepKind[],
  overrides: Overrides,
  modules: ModuleLoader,
): Promise<Pipeline> {
  const problems = new Problems(draft);
  const normalizer = new Normalizer(problems);
  const parse = <Schema extends z.ZodObject>(
    value: unknown,
    schema: Schema,
    path: Path,
  ): z.output<Schema> | undefined => problems.parse(schema, normalizer.normalize(value, schema, path), path);

  const { steps: written, ...top } = isMap(draft.data) ? draft.data : {};
  const definitions = isMap(written) ? written : {};
  if (Object.keys(definitions).length === 0)
    problems.add(['steps'], 'a project needs steps: a map from each name to what it does');
  // An overridden value need not resolve, as when it names an environment variable that is not set.
  if (overrides.warehouse) delete top.warehouse;
  const defaults = isMap(top.vars) ? top.vars : {};
  const declaredVars = Object.keys(defaults);
  if (isMap(top.vars))
    top.vars = Object.fromEntries(
      Object.entries(top.vars).filter(([name]) => !Object.hasOwn(overrides.vars ?? {}, name)),
    );
  const project = parse(top, projectOptions.omit({ steps: true }), []);
  const vars = { ...project?.vars, ...overrides.vars };
  for (const [name, value] of Object.entries(overrides.vars ?? {})) vars[name] = typedLike(defaults[name], value);
  keepEnvironmentSecrets();
  for (const [name, value] of Object.entries(overrides.vars ?? {})) traced(String(value), ['vars', name]);
  for (const [name, value] of Object.entries(vars)) if (isSecretName(name)) keepSecret(String(value));

  normalizer.vars = vars;

  const { directory } = draft;
  const stepNames = Object.keys(definitions);
  const warehouse = overrides.warehouse ? locate(overrides.warehouse, '.') : locate(project?.warehouse, directory);
  const shared = projectSite(
    { project: project?.name ?? basename(directory), directory, vars, warehouse, stepNames },
    modules,
  );
  await parseAhead(sqlTextsOf(Object.values(definitions), kinds, draft));
  const steps: LooseStep[] = [];
  for (const [name, definition] of Object.entries(definitions)) {
    const path = ['steps', name];
    if (!STEP_NAME.test(name) || name === '__proto__')
      problems.add(path, 'a name starts with a letter and holds only letters, digits, _ and -', { atKey: true });
    const kind = kindOf(definition, kinds, path, problems);
    normalizer.usedVars.clear();
    normalizer.credentialVars.clear();
    normalizer.placeVars.clear();
    const fansOut = isMap(definition) && definition[draft.spell('forEach')] !== undefined;
    normalizer.vars = fansOut ? (await import('../run/for-each/for-each.js')).withStandIns(vars) : vars;
    const options = kind && parse(definition, stepSchema(kind), path);
    const preparation = {
      site: { ...shared, name },
      problems,
      interpolatedVars: [...normalizer.usedVars],
      credentialVars: [...normalizer.credentialVars],
      placeVars: [...normalizer.placeVars],
      sqlKind: kinds.find((one) => one.name === 'sql'),
      keysWith(other: StepSite['vars'], item: ItemFields) {
        // Checking the list of items again for each item would take quadratic time.
        const { [draft.spell('forEach')]: _, ...rest } = definition as Record<string, unknown>;
        return checkedKeys(draft, rest, stepSchema(kind as StepKind), path, other, undefined, item);
      },
    };
    const prepared =
      kind && options && (await adjustScope({ vars, directory }, () => prepareStep(kind, options, preparation)));
    const names = (key: string): string[] =>
      isMap(definition) ? [definition[key]].flat().filter((item) => typeof item === 'string') : [];
    steps.push(...(prepared ?? [{ name, from: names('from'), after: names('after') }]));
  }
  const hooks = await Promise.resolve()
    .then(() => hooksOf(project ?? {}, shared))
    .catch((error: OptionError) => void problems.add(error.path, error.message));
  const linked = linkSteps(steps, problems);
  problems.throwIfAny();
  refuseIdleKeys(linked, problems);
  problems.throwIfAny();
  const undeclared = Object.entries(overrides.vars ?? {}).filter(
    ([name]) => ![...declaredVars, ...INTERVAL_VARS].includes(name),
  );
  await warnOfUnknownVars(Object.fromEntries(undeclared), declaredVars, [...linked.values()]);

  const pipeline: Pipeline = {
    name: shared.project,
    isNamed: project?.name !== undefined,
    directory,
    warehouse,
    vars,
    timeZone: project?.timezone,
    warnings: [],
    steps: linked,
    hooks,
    keepRuns: project?.keepRuns,
    source: { file: draft.file, ...storedVars(overrides.vars ?? {}) },
  };
  return overrides.env === undefined
    ? pipeline
    : (await import('./environment.js')).inEnvironment(pipeline, overrides.env);
}

/** A var that came from the environment is kept as that variable's name, with a hash by which a retry checks its value. */
function storedVars(given: Pipeline['vars']): Pick<Pipeline['source'], 'vars' | 'varHashes'> {
  const vars = withReferences({ ...given });
  const named = Object.keys(vars).filter((name) => vars[name] !== withoutSecrets(given)[name]);
  const hashes = named.map((name) => [name, hashOfVar(name, given[name])]);
  return { vars, ...(hashes.length > 0 && { varHashes: Object.fromEntries(hashes) }) };
}

async function warnOfUnknownVars(
  undeclared: Pipeline['vars'],
  declared: readonly string[],
  steps: readonly Step[],
): Promise<void> {
  const used = new Set<string>();
  for (const step of steps)
    for (const name of [...step.interpolatedVars, ...(await mentionedVars(step, undeclared))]) used.add(name);
  for (const name of Object.keys(undeclared).filter((given) => !used.has(given))) {
    const meant = nearest(name, declared);
    warn(`the project has no var "${name}"${meant ? `; did you mean "${meant}"?` : ', and no step uses it'}`);
  }
}

/** A flag's value is text, but SQL that was written for a number or a boolean should still get one. */
function typedLike(usual: unknown, given: Scalar): Scalar {
  if (typeof usual === 'boolean' && (given === 'true' || given === 'false')) return given === 'true';
  const number = Number(given);
  return typeof usual === 'number' && Number.isFinite(number) && String(number) === given ? number : given;
}

function locate(warehouse: string | undefined, directory: string): string {
  return locateWarehouse(warehouse ?? DEFAULT_WAREHOUSE, directory);
}

export function warehouseOf(draft: Draft): string {
  const problems = new Problems(draft);
  const written = isMap(draft.data) ? draft.data.warehouse : undefined;
  const warehouse = new Normalizer(problems).normalize(written, projectOptions.shape.warehouse, ['warehouse']);
  problems.throwIfAny();
  return locate(typeof warehouse === 'string' ? warehouse : undefined, draft.directory);
}

/** The main arguments that are SQL. */
function sqlTextsOf(definitions: readonly unknown[], kinds: readonly StepKind[], draft: Draft): string[] {
  const keys = kinds
    .filter(({ name, options }) => options.shape[name]?.meta()?.holdsSql)
    .map(({ name }) => draft.spell(name));
  return definitions
    .flatMap((definition) => (isMap(definition) ? keys.map((key) => definition[key]) : []))
    .filter((text) => typeof text === 'string');
}

function kindOf(definition: unknown, kinds: readonly StepKind[], path: Path, problems: Problems): StepKind | undefined {
  const spelled = (kind: StepKind): string => problems.draft.spell(kind.name);
  const keys = isMap(definition) ? Object.keys(definition) : [];
  const named = kinds.filter((kind) => keys.includes(spelled(kind)));
  // One kind's name may be another's option, as `template` is for `crawl`.
  const [kind, other] = named.filter(
    (candidate) => !named.some((owner) => owner !== candidate && candidate.name in owner.options.shape),
  );
  if (kind && !other) return kind;
  if (kind && other) {
    problems.add(
      [...path, other.name],
      `a step does one thing, but this has both ${spelled(kind)} and ${spelled(other)}`,
      { atKey: true, hint: 'Make two steps, and join them with from.' },
    );
    return undefined;
  }
  const stranger = keys.find((key) => !(key in commonOptions.shape));
  const hint = stranger
    ? unknownKeyHint(stranger, kinds.map(spelled))
    : `Give it one of the keys ${kinds.map(spelled).join(', ')}.`;
  problems.add(
    stranger ? [...path, stranger] : path,
    stranger ? `"${stranger}" is not a kind of step` : 'it does not say what it does',
    { atKey: true, hint },
  );
  return undefined;
}
