import { basename, resolve } from 'node:path';
import type { z } from 'zod';
import { parameterEdits, parseAhead, parseExpression, SqlSyntaxError } from '../engine/sql/parse.js';
import type { Pipeline, Step } from '../run/graph/pipeline.js';
import { OptionError, type StepKind, type StepSite } from '../run/graph/step-kind.js';
import { mentionedVars } from '../run/state/fingerprint.js';
import { asRowsmithError, ConfigError, ProjectError } from '../support/errors.js';
import { nearest } from '../support/messages.js';
import { adjustScope, currentScope, type Scalar, warn } from '../support/scope.js';
import { isSecretName, keepEnvironmentSecrets, keepSecret, withoutSecrets } from '../support/secrets.js';
import { DEFAULT_WAREHOUSE, locateWarehouse } from '../warehouse/open.js';
import { refuseIdleKeys } from './idle-keys.js';
import { isMap, Normalizer, unknownKeyHint } from './interpolate.js';
import { type LooseStep, linkSteps } from './link-steps.js';
import { ModuleLoader } from './load-user-code.js';
import { withPlugins } from './plugins.js';
import { type Draft, type Path, Problems } from './problems.js';
import { commonOptions, projectOptions, snakeCase, stepSchema } from './schema.js';

/** The values with which the command line or a caller overrides the project's own. */
export interface Overrides {
  vars?: Readonly<Record<string, Scalar>>;
  warehouse?: string;
}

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
  ): z.output<Schema> | undefined => {
    const parsed = schema.safeParse(normalizer.normalize(value, schema, path), { reportInput: true });
    if (parsed.error) problems.addIssues(path, parsed.error.issues);
    return parsed.data;
  };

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
  for (const [name, value] of Object.entries(vars)) if (isSecretName(name)) keepSecret(String(value));

  normalizer.vars = vars;

  const { directory } = draft;
  const stepNames = Object.keys(definitions);
  await parseAhead(sqlTextsOf(Object.values(definitions), kinds, draft));
  const steps: LooseStep[] = [];
  for (const [name, definition] of Object.entries(definitions)) {
    const path = ['steps', name];
    if (!STEP_NAME.test(name) || name === '__proto__')
      problems.add(path, 'a name starts with a letter and holds only letters, digits, _ and -', { atKey: true });
    const kind = kindOf(definition, kinds, path, problems);
    normalizer.usedVars.clear();
    const options = kind && parse(definition, stepSchema(kind), path);
    const site: StepSite = {
      name,
      directory,
      vars,
      stepNames,
      importModule: (file) => modules.import(resolve(directory, file)),
    };
    const step =
      kind &&
      options &&
      (await adjustScope({ vars, directory }, () =>
        prepareStep(kind, options, site, [...normalizer.usedVars], problems),
      ));
    const names = (key: string): string[] =>
      isMap(definition) ? [definition[key]].flat().filter((item) => typeof item === 'string') : [];
    steps.push(...partsOf(step), step ?? { name, from: names('from'), after: names('after') });
  }
  const linked = linkSteps(steps, problems);
  problems.throwIfAny();
  refuseIdleKeys(linked, problems);
  problems.throwIfAny();
  const undeclared = Object.entries(overrides.vars ?? {}).filter(([name]) => !declaredVars.includes(name));
  await warnOfUnknownVars(Object.fromEntries(undeclared), declaredVars, [...linked.values()]);

  return {
    name: project?.name ?? basename(directory),
    directory,
    warehouse: overrides.warehouse ? locate(overrides.warehouse, '.') : locate(project?.warehouse, directory),
    vars,
    warnings: [],
    steps: linked,
    source: { file: draft.file, vars: withoutSecrets({ ...overrides.vars }) },
  };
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

async function prepareStep(
  kind: StepKind,
  all: Record<string, unknown>,
  site: StepSite,
  interpolatedVars: string[],
  problems: Problems,
): Promise<LooseStep | undefined> {
  const {
    from,
    after = [],
    tags = [],
    checkpoint = false,
    perBatch,
    expect,
    retry,
    timeout,
    schedule,
    description,
    ...options
  } = all as z.output<typeof commonOptions>;
  const report = (thrown: unknown, fallback: Path): undefined => {
    const error = asRowsmithError(thrown);
    const offset = error instanceof OptionError || error instanceof SqlSyntaxError ? error.offset : undefined;
    if (error.place || error instanceof ProjectError) problems.addPlaced(error);
    else
      problems.add(['steps', site.name, ...(error instanceof OptionError ? error.path : fallback)], error.message, {
        hint: error.hint,
        offset,
      });
    return undefined;
  };
  for (const [index, condition] of (expect?.conditions ?? []).entries()) {
    await parseExpression(condition)
      .then((parsed) => parameterEdits(parsed, site.vars))
      .catch((error) => report(error, ['expect', 'conditions', index]));
  }
  if (schedule) await checkSchedule(schedule).catch((error) => report(error, ['schedule']));
  try {
    const action = await kind.prepare(options, site);
    if (action.from && from)
      throw new OptionError(['from'], 'its inputs are read from its text, so it takes no from', {
        hint: 'Use after to order it.',
      });
    const details = {
      kind: snakeCase(kind.name),
      options,
      action,
      tags,
      checkpoint,
      perBatch,
      interpolatedVars,
      expect,
      retry,
      timeout,
      schedule,
    };
    return { name: site.name, from: action.from ?? from ?? [], after, details };
  } catch (error) {
    return report(error, [kind.name]);
  }
}

async function checkSchedule(pattern: string): Promise<void> {
  const { Cron } = await import('croner');
  const hint = 'Write minute, hour, day, month and weekday, as in "0 3 * * *"; a sixth field, put first, is seconds.';
  try {
    if (new Cron(pattern, { timezone: 'UTC' }).nextRun()) return;
  } catch {
    // Reported below.
  }
  throw new ConfigError(`"${pattern}" is not a cron pattern that ever comes due`, { hint });
}

/** The steps that a step expands into. They wait for what it waits for, and are retried as it is. */
function partsOf(step: LooseStep | undefined): LooseStep[] {
  const details = step?.details;
  if (!step || details?.action.role !== 'compute') return [];
  return Object.entries(details.action.parts ?? {}).map(([name, action]) => ({
    name,
    from: action.from ?? [],
    after: step.after,
    details: { ...details, action, expect: undefined, schedule: undefined, perBatch: undefined },
  }));
}
