import { postJson } from '../../connectors/http/post-json.js';
import { ConfigError, messageOf } from '../../support/errors.js';
import { counted, someOf } from '../../support/messages.js';
import { withDeadline } from '../../support/scope.js';
import { redact } from '../../support/secrets.js';
import type { Hook, HookEvent, Pipeline } from '../graph/pipeline.js';
import type { RunRecord, StepRecord } from '../state/run-record.js';

/** What a hook gets. It has no message of an error or a warning, since those may quote rows. */
export interface HookMessage {
  /** A line for people, which is what Slack shows. */
  text: string;
  event: HookEvent;
  project: string;
  run: string;
  status: RunRecord['status'];
  /** The steps that the event is about. */
  steps: { name: string; status: StepRecord['status']; rows?: number; seconds?: number; warnings: number }[];
}

type Outcome = Pick<RunRecord, 'pipeline' | 'id' | 'status' | 'steps'>;

const CODE_DEADLINE_MILLISECONDS = 60_000;

const CONCERNS: Record<HookEvent, (step: StepRecord) => boolean> = {
  failure: ({ status }) => status === 'failed',
  success: ({ status }) => status === 'done',
  warning: ({ warnings }) => warnings.length > 0,
};

/** Undefined if the event has not happened to the step, or with no step named, to the run. */
function messageFor(
  record: Outcome,
  event: HookEvent,
  only: string | undefined,
  isFollowing: boolean,
): HookMessage | undefined {
  const { pipeline: project, id: run, status } = record;
  const steps = Object.entries(record.steps)
    .filter(([name, step]) => (only ?? name) === name && CONCERNS[event](step))
    .map(([name, step]) => ({
      name,
      status: step.status,
      rows: step.rows,
      seconds: step.seconds,
      warnings: step.warnings.length,
    }));
  const isOfRun = only === undefined && event !== 'warning';
  if (isOfRun ? status !== (event === 'failure' ? 'failed' : 'done') : steps.length === 0) return undefined;
  const names = someOf(steps.map(({ name }) => name)) || (isFollowing ? 'the follower' : 'the run');
  const what = {
    failure: `${names} failed`,
    success: isFollowing ? `${names} recovered` : `${only ?? counted(steps.length, 'step')} done`,
    warning: `warnings from ${names}`,
  }[event];
  const text = `${project}: ${what}. ${isFollowing ? "For more, see the follower's log" : `For more: rowsmith runs ${run}`}`;
  return {
    text: text.replace(/[&<>]/g, (mark) => `&${{ '&': 'amp', '<': 'lt', '>': 'gt' }[mark]};`),
    event,
    project,
    run,
    status,
    steps,
  };
}

async function call(hook: Hook, message: HookMessage): Promise<void> {
  if ('url' in hook) return postJson(hook.url, [message]);
  const work = await hook.load();
  if (typeof work !== 'function') throw new ConfigError('it has no default export that is a function');
  await withDeadline(CODE_DEADLINE_MILLISECONDS, async () => work(message));
}

/** Calls the hooks that a finished run, or a step of a follower, calls for. One that fails is only noted. */
export async function callHooks(
  pipeline: Pipeline,
  record: Outcome,
  { isFollowing = false } = {},
): Promise<RunRecord['hooks']> {
  const called = [];
  for (const { name: step, hooks = [] } of [...pipeline.steps.values(), { name: undefined, hooks: pipeline.hooks }]) {
    for (const hook of hooks) {
      const message = messageFor(record, hook.on, step, isFollowing);
      if (!message) continue;
      const error = await call(hook, message).then(
        () => undefined,
        (thrown: unknown) => redact(messageOf(thrown)),
      );
      called.push({ on: hook.on, step, target: hook.label, error });
    }
  }
  return called;
}
