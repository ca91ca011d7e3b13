import { ConfigError } from '../../support/errors.js';
import type { RetryPolicy } from '../../support/retry.js';
import type { RunSettings } from '../state/run-record.js';
import { refusePartialResults } from './partial-input.js';
import { inOrder, type Pipeline, parentsOf, type Step, stepNamed, stepsFedBy } from './pipeline.js';
import { selectSteps } from './selectors.js';

/** The unit that is run, retried and checkpointed. It is plain data, so that any executor can carry it. */
export interface Task {
  /** The name of its last step, or of its stream. */
  name: string;
  /** In the order they run. */
  steps: string[];
  /** The tasks that must finish first. */
  needs: string[];
  /** Those of `needs` that need not succeed. */
  mayFail?: string[];
  retry: RetryPolicy;
  timeout?: number;
}

const DEFAULT_RETRY: RetryPolicy = { attempts: 1, delay: 1000, maxDelay: 60_000 };
/** A follower never stops reconnecting. */
const FOLLOWER_RETRY: RetryPolicy = { attempts: 1e9, delay: 250, maxDelay: 30_000 };

/** Cuts the selected steps into tasks, each after those that it needs. */
export function splitIntoTasks(pipeline: Pipeline, selection: RunSettings = {}): Task[] {
  const selected = selectSteps(pipeline, selection);
  const steps = [...pipeline.steps.values()].filter((step) => selected.has(step.name));
  refusePartialResults(pipeline, steps);
  const taskOf = streamTasks(pipeline, selected);
  const streamed = new Set(taskOf.keys());
  for (const step of steps.toReversed().filter(({ name }) => !streamed.has(name))) {
    const [reader, ...others] = steps.flatMap((other) =>
      other.from.filter((input) => input.step === step.name).map(() => other),
    );
    const isAwaited = steps.some((other) => other.after.includes(step.name));
    const joinsReader = reader && others.length === 0 && !isAwaited && !streamed.has(reader.name) && canJoin(step);
    taskOf.set(step.name, joinsReader ? (taskOf.get(reader.name) as string) : step.name);
  }

  const tasks = new Map<string, Task>();
  for (const name of new Set(steps.map((step) => taskOf.get(step.name) as string))) {
    const members = steps.filter((step) => taskOf.get(step.name) === name);
    const needs = new Set(members.flatMap(parentsOf).flatMap((parent) => taskOf.get(parent) ?? []));
    needs.delete(name);
    const required = new Set(
      members.flatMap((step) => parentsOf({ ...step, follows: [] })).map((parent) => taskOf.get(parent)),
    );
    const mayFail = [...needs].filter((need) => !required.has(need));
    refuseUncommittedReads(members);
    const retry = Object.assign(
      {},
      DEFAULT_RETRY,
      ...members.map((step) => step.action.retry),
      ...members.map((step) => step.retry),
    );
    const isFollower = selection.follow && members.some((step) => step.action.role === 'stream');
    if (isFollower) Object.assign(retry, FOLLOWER_RETRY);
    const timeout = isFollower ? undefined : members.find((step) => step.timeout !== undefined)?.timeout;
    tasks.set(name, { name, steps: members.map((step) => step.name), needs: [...needs], mayFail, retry, timeout });
  }
  const { order, cycle } = inOrder(tasks.keys(), (name) => tasks.get(name)?.needs ?? []);
  if (cycle)
    throw new ConfigError(
      `${cycle.join(' waits for ')}: ${TOGETHER}, so none of them can wait for a step that needs another of them`,
      { hint: 'Move the later work to a step that reads the loaded table.' },
    );
  return order.map((name) => tasks.get(name) as Task);
}

const TOGETHER = 'steps fed by one incremental source run in one transaction';

function canJoin({ action, checkpoint, expect, retry, timeout, when }: Step): boolean {
  return action.role === 'compute' && action.lazy && !when && !checkpoint && !expect && !retry && !timeout;
}

/** A stream and all that it feeds are one task, since their rows and its position commit together. */
function streamTasks(pipeline: Pipeline, selected: ReadonlySet<string>): Map<string, string> {
  const all = [...pipeline.steps.values()];
  const taskOf = new Map<string, string>();
  for (const { name } of all.filter((step) => step.action.role === 'stream' && selected.has(step.name))) {
    const fed = [name, ...stepsFedBy(pipeline, name).map((step) => step.name)];
    const second = fed.slice(1).find((step) => stepNamed(pipeline, step).action.role === 'stream');
    if (second)
      throw new ConfigError(`"${second}" has a position of its own, so it cannot take the batches of "${name}"`, {
        hint: `Remove its cursor, or load "${name}" and name that load in its from.`,
      });
    const leftOut = fed.filter((step) => !selected.has(step) && stepNamed(pipeline, step).action.role !== 'compute');
    if (leftOut.length > 0) {
      throw new ConfigError(
        `the selection moves the position of "${name}" but leaves out ${leftOut.join(', ')}, which would miss those rows`,
        {
          hint: `Select ${name}+.`,
        },
      );
    }
    const joined = new Set(fed.map((step) => taskOf.get(step)));
    for (const [step, task] of taskOf) if (joined.has(task)) taskOf.set(step, name);
    for (const step of fed) if (selected.has(step)) taskOf.set(step, name);
  }
  return taskOf;
}

function refuseUncommittedReads(members: readonly Step[]): void {
  const loads = members.filter((step) => step.action.role === 'load');
  for (const step of members) {
    const load = loads.find(({ name }) => parentsOf(step).includes(name));
    if (load && step.action.role !== 'load')
      throw new ConfigError(
        `${step.name} waits for ${load.name}: ${TOGETHER}, so this step cannot read that load's table`,
        { hint: 'Query the table from a separate step.' },
      );
  }
}
