import type { Task } from '../graph/split-into-tasks.js';

/**
 * Starts each task once those that it needs have succeeded, so one branch goes on when another fails.
 * `attempt` resolves to whether the task succeeded. It uses nothing of Node's, so that a workflow can run it too.
 */
export async function runInOrder(tasks: readonly Task[], attempt: (task: Task) => Promise<boolean>): Promise<void> {
  const outcomes = new Map<string, Promise<boolean>>();
  for (const task of tasks) {
    const ready = Promise.all(
      task.needs.map(async (name) => (await outcomes.get(name)) || task.mayFail?.includes(name)),
    );
    outcomes.set(
      task.name,
      ready.then((needs) => needs.every(Boolean) && attempt(task)),
    );
  }
  await Promise.all(outcomes.values());
}
