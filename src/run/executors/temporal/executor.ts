import { randomUUID } from 'node:crypto';
import { copyFile, mkdir } from 'node:fs/promises';
import { hostname } from 'node:os';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client, WorkflowHandle } from '@temporalio/client';
import { ConfigError, messageOf, RowsmithError } from '../../../support/errors.js';
import { counted } from '../../../support/messages.js';
import { currentScope, uninterrupted } from '../../../support/scope.js';
import { withoutSecrets } from '../../../support/secrets.js';
import { isUrl } from '../../../warehouse/open.js';
import type { Executor, Job } from '../../execute/run-environment.js';
import { stepNamed } from '../../graph/pipeline.js';
import type { RunRecord } from '../../state/run-record.js';
import { MILESTONES, type Milestone, WORKFLOW, type WorkflowInput } from './protocol.js';
import {
  checkPlanFits,
  outOfReach,
  type TemporalSettings,
  type TemporalTarget,
  temporalError,
  temporalTarget,
  withTemporal,
} from './settings.js';
import { type Account, accountFile, projectHash, rejectsFile, TERMS_FILE, type Terms } from './shared-files.js';

const POLL_MILLISECONDS = 1000;
const CANCEL_WAIT_MILLISECONDS = 30_000;
const ACTIVITY_QUEUE = 2;

/** The executor that hands a job's tasks to Temporal workers, and follows them. */
export async function temporalExecutor(settings: TemporalSettings): Promise<Executor> {
  const { Client, Connection } = await withTemporal(() => import('@temporalio/client'));
  const target = temporalTarget(settings);
  return async (job) => {
    checkPlanFits(job.tasks);
    const connection = await Connection.connect(target.connection).catch((error: unknown) => {
      throw outOfReach(error, target);
    });
    try {
      const client = new Client({ connection, namespace: target.namespace });
      await checkWorkers(client, target, job);
      const input = await handOver(job);
      // If the command was killed, its workflow went on, and a retry joins it.
      const options = { workflowId: `rowsmith-${job.folder.id}`, workflowIdConflictPolicy: 'USE_EXISTING' } as const;
      await follow(
        job,
        client,
        await client.workflow.start(WORKFLOW, { ...options, taskQueue: target.taskQueue, args: [input] }),
      );
    } catch (error) {
      throw temporalError(error, settings);
    } finally {
      await connection.close();
    }
  };
}

async function checkWorkers(client: Client, { namespace, taskQueue }: TemporalTarget, job: Job): Promise<void> {
  const { pollers } = await client.workflowService.describeTaskQueue({
    namespace,
    taskQueue: { name: taskQueue },
    taskQueueType: ACTIVITY_QUEUE,
  });
  const { warn } = currentScope();
  if (pollers.length === 0)
    warn(`no worker is listening on the task queue ${taskQueue} yet; start one with rowsmith worker`);
  const actions = job.tasks.flatMap((task) => task.steps.map((name) => stepNamed(job.pipeline, name).action));
  if (
    isUrl(job.pipeline.warehouse) ||
    !actions.some(({ role, reads, writes }) => role === 'stream' || writes || reads?.length)
  )
    return;

  const advice = 'Several workers need a PostgreSQL warehouse or file outputs.';
  const stranger = pollers.find(({ identity }) => !identity?.endsWith(`@${hostname()}`));
  if (stranger)
    throw new ConfigError(
      `the warehouse is a file on this machine, and the worker ${stranger.identity} is on another`,
      { hint: advice },
    );
  if (pollers.length > 1) warn(`${counted(pollers.length, 'worker')} will take turns at one DuckDB file. ${advice}`);
}

async function handOver({ pipeline, tasks, settings, folder, data, isRetry, recall }: Job): Promise<WorkflowInput> {
  const memories = Object.fromEntries([...pipeline.steps.keys()].map((name) => [name, recall(name)]));
  const terms: Terms = { record: folder.read() as RunRecord, isRetry, memories };
  await data.writeJson(TERMS_FILE, terms);
  const storage = settings.storage && withoutSecrets(settings.storage);
  return {
    run: {
      runId: folder.id,
      round: randomUUID(),
      folder: folder.path,
      storage,
      projectHash: await projectHash(pipeline),
    },
    tasks,
  };
}

async function follow(job: Job, client: Client, handle: WorkflowHandle): Promise<void> {
  const { signal } = currentScope();
  let [isOver, seen, giveUpAt] = [false, 0, Number.POSITIVE_INFINITY];
  const ended = handle
    .result()
    .catch((error: unknown) => error)
    .finally(() => {
      isOver = true;
    });
  // After Ctrl-C the workers are still waited for, so that the record says how each task ended.
  await uninterrupted(async () => {
    for (let isLast = false; !isLast && Date.now() < giveUpAt; ) {
      await Promise.race([ended, sleep(POLL_MILLISECONDS)]);
      isLast = isOver;
      if (signal.aborted && !isOver && giveUpAt === Number.POSITIVE_INFINITY) {
        giveUpAt = Date.now() + CANCEL_WAIT_MILLISECONDS;
        await handle.cancel();
      }
      // Only a worker can answer, so there may be no answer for a while.
      const asking = client.withDeadline(Date.now() + (isLast ? 60_000 : 5000), () =>
        handle.query<Milestone[], [number]>(MILESTONES, seen),
      );
      const milestones = await (isLast ? asking : asking.catch(() => []));
      for (const milestone of milestones) await report(job, milestone, signal.aborted);
      seen += milestones.length;
    }
  });
  if (isOver && !signal.aborted) checkEnding(await ended);
}

/** A task's failure is in its milestone. Any other end, such as an operator's, would leave the run without a reason. */
function checkEnding(ending: unknown): void {
  if (!(ending instanceof Error)) return;
  if (ending.name !== 'WorkflowFailedError') throw ending;
  if ((ending.cause as Error | undefined)?.name === 'ApplicationFailure') return;
  throw new RowsmithError(`the run was ended in Temporal: ${messageOf(ending.cause ?? ending)}`, {
    hint: 'rowsmith retry --temporal goes on from the tasks that were done.',
  });
}

async function report(job: Job, { task, state, reason }: Milestone, isInterrupted: boolean): Promise<void> {
  if (state === 'started') return job.emit({ type: 'started', task });
  if (reason !== undefined)
    return job.emit({
      type: 'failed',
      task,
      step: task,
      error: { message: reason, exitCode: isInterrupted ? 130 : 1 },
    });
  const account = (await job.data.readJson<Account>(accountFile(task))) ?? [];
  for (const step of new Set(
    account.flatMap((event) => (event.type === 'warning' || event.type === 'failed' ? event.step : [])),
  )) {
    const [rejects, target] = [await job.data.find(rejectsFile(step), true), job.folder.rejectsPath(step)];
    if (rejects) await mkdir(dirname(target), { recursive: true }).then(() => copyFile(rejects, target));
  }
  for (const event of account) job.emit(event);
}
