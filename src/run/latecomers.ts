import { movePosition, readPosition } from '../warehouse/ledger.js';
import type { Transaction } from '../warehouse/warehouse.js';
import type { Attempt } from './attempt.js';
import { inputLabel, type Step } from './pipeline.js';

/** A stream goes on from its position, so a table that was not there from its start lacks the earlier rows. */

/** For each load, as `INPUT into TARGET`, the tables that it has filled. It is stored beside the position. */
type Filled = Record<string, string[]>;

const recordName = ({ job }: Attempt, stream: Step): string => `${job.pipeline.name}/${stream.name} fills`;

function loadsAmong(steps: readonly Step[]): { step: Step; id: string }[] {
  return steps.flatMap((step) => {
    const target = step.action.role === 'load' ? step.action.writes : undefined;
    const into = [target?.schema, target?.name].filter(Boolean).join('.');
    return target ? [{ step, id: `${step.from.map(inputLabel).join()} into ${into}` }] : [];
  });
}

export async function warnOfLatecomers(
  attempt: Attempt,
  transaction: Transaction,
  streams: readonly Step[],
  downstream: readonly Step[],
): Promise<void> {
  for (const stream of streams) {
    const stored = await readPosition(transaction, recordName(attempt, stream));
    if (stored === undefined) continue;
    const filled = JSON.parse(stored) as Filled;
    for (const { step, id } of loadsAmong(downstream)) {
      const faults = filled[id] ? [] : [`the load of ${id} is new`];
      for (const table of filled[id] ?? []) {
        const dot = table.indexOf('.');
        if (!(await transaction.columns({ schema: table.slice(0, dot), name: table.slice(dot + 1) })))
          faults.push(`${table} has been dropped`);
      }
      await attempt.as(step, async ({ log }) => {
        for (const fault of faults)
          log.warn(
            `${fault}, and ${stream.name} goes on from where it stopped; for the earlier rows, run with --full-refresh`,
          );
      });
    }
  }
}

export async function noteFilled(
  attempt: Attempt,
  transaction: Transaction,
  streams: readonly Step[],
  downstream: readonly Step[],
): Promise<void> {
  for (const stream of streams) {
    const name = recordName(attempt, stream);
    const stored = await readPosition(transaction, name);
    const earlier = JSON.parse((!attempt.job.settings.fullRefresh && stored) || '{}') as Filled;
    const filled = loadsAmong(downstream).map(({ step, id }) => {
      const made = attempt.report(step).tables?.filter(({ parent, effect }) => !parent && effect !== 'not created');
      return [id, [...new Set([...(earlier[id] ?? []), ...(made ?? []).map(({ table }) => table)])]];
    });
    await movePosition(transaction, name, stored, JSON.stringify(Object.fromEntries(filled)));
  }
}
