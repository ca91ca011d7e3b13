import { folded } from '../../support/names.js';
import type { RetryPolicy } from '../../support/retry.js';
import type { Scalar } from '../../support/scope.js';
import type { Expectations } from '../execute/checks.js';
import { type Action, storesTable } from './action.js';
import type { Traits } from './step-kind.js';

/** One entry of `from`: a step, or one of its named outputs. */
export interface InputName {
  step: string;
  output?: string;
}

export const inputLabel = ({ step, output }: InputName): string => (output === undefined ? step : `${step}.${output}`);

export type HookEvent = 'failure' | 'success' | 'warning';

/** A webhook, or a code file's function. `label` is safe to show. */
export type Hook = { on: HookEvent; label: string } & ({ url: string } | { load(): Promise<unknown> });

export interface Step {
  name: string;
  /** For people to read. What is to be done depends on `action` and `traits`. */
  kind: string;
  traits?: Traits;
  /** For the checks of a model that have had to wait for later steps, that model. */
  checksOf?: string;
  /** The kind's own options, for the fingerprint. */
  options: unknown;
  action: Action;
  from: InputName[];
  /** Steps that must finish first but pass it nothing. */
  after: string[];
  /** Steps that must have ended first, whether or not they succeeded. */
  follows?: string[];
  /** The step in the project's file that stands for this one and others, as for a folder of models. */
  group?: string;
  description?: string;
  tags: string[];
  checkpoint: boolean;
  /** It means to work on each batch of new rows alone. */
  perBatch?: boolean;
  /** The vars whose text was put into its options. */
  interpolatedVars: string[];
  expect?: Expectations;
  retry?: Partial<RetryPolicy>;
  /** Kept under `--follow`. One that has a time zone gives its runs the vars `start` and `end`. */
  schedule?: { cron: string; timezone?: string };
  /** Under `--follow`, the milliseconds within which it follows what it reads. */
  lag?: number;
  /** False if a follower's first run leaves it out. */
  atStart?: boolean;
  /** Its condition, and the step that works that out. */
  when?: { step: string; condition: string };
  /** Its items, or the step that gives them. */
  forEach?: string | readonly unknown[];
  hooks?: readonly Hook[];
  /** Milliseconds for one attempt. */
  timeout?: number;
}

/** A checked project, ready to plan. */
export interface Pipeline {
  name: string;
  /** False if its name is only that of its folder, which another project's may have too. */
  isNamed: boolean;
  directory: string;
  /** A file's absolute path, or a URL. */
  warehouse: string;
  vars: Record<string, Scalar>;
  /** That of models, checks and `sql` steps; UTC if unset. */
  timeZone?: string;
  /** What was said while the project was checked. Under `strict`, any of them stops the run. */
  warnings: string[];
  /** Each step comes after all that it depends on. */
  steps: ReadonlyMap<string, Step>;
  /** How `retry` gets it again: from its file, or from a definition without secrets. Empty if it cannot. */
  source: {
    file?: string;
    definition?: unknown;
    vars?: Record<string, Scalar>;
    varHashes?: Record<string, string>;
    env?: string;
  };
  hooks?: readonly Hook[];
  /** A count of runs, or an age in milliseconds. */
  keepRuns?: number | { maxAge: number };
  /** Under `--env`, its name and the only steps that may run. */
  environment?: { name: string; steps: ReadonlySet<string> };
}

export function stepNamed(pipeline: Pipeline, name: string): Step {
  const step = pipeline.steps.get(name);
  if (!step) throw new Error(`no step ${name}`);
  return step;
}

export function parentsOf(step: Pick<Step, 'from' | 'after' | 'follows'>): string[] {
  return [...new Set([...step.from.map((input) => input.step), ...step.after, ...(step.follows ?? [])])];
}

/** All that can be reached from `start`, itself included. */
export function reach(start: Iterable<string>, next: (name: string) => Iterable<string>): Set<string> {
  const found = new Set(start);
  for (const name of found) for (const other of next(name)) found.add(other);
  return found;
}

/** Names with each after its parents, else as given; or the first cycle found. */
export function inOrder(
  names: Iterable<string>,
  parents: (name: string) => Iterable<string>,
): { order: string[]; cycle?: string[] } {
  const done = new Set<string>();
  let cycle: string[] | undefined;
  const visit = (name: string, path: string[]): void => {
    if (done.has(name)) return;
    if (path.includes(name)) {
      cycle ??= [...path.slice(path.indexOf(name)), name];
      return;
    }
    for (const parent of parents(name)) visit(parent, [...path, name]);
    done.add(name);
  };
  for (const name of names) visit(name, []);
  return { order: [...done], cycle };
}

/** The steps that a step's rows reach, in order. They go no further than a load, whose readers read its table. */
export function stepsFedBy(pipeline: Pick<Pipeline, 'steps'>, name: string): Step[] {
  const carriers = new Set([name]);
  const fed: Step[] = [];
  for (const step of pipeline.steps.values()) {
    if (!step.from.some((input) => carriers.has(input.step))) continue;
    fed.push(step);
    if (step.action.role !== 'load') carriers.add(step.name);
  }
  return fed;
}

/** The steps whose rows reach a step. They start no further back than a table. */
export function stepsBehind(pipeline: Pipeline, name: string): Step[] {
  const inputsOf = (other: string): string[] => {
    const { action, from } = stepNamed(pipeline, other);
    return other !== name && storesTable(action) ? [] : from.map(({ step }) => step);
  };
  return [...reach([name], inputsOf)].slice(1).map((other) => stepNamed(pipeline, other));
}

/** What a load fills, as `schema.table` or a schema, in lower case. */
export function targetOf({ action: { writes } }: Step): string {
  return folded([writes?.schema, writes?.name].filter(Boolean).join('.'));
}

export function targetsFedBy(pipeline: Pipeline, name: string): string[] {
  return stepsFedBy(pipeline, name)
    .filter(({ action }) => action.role === 'load')
    .map(targetOf);
}
