import { createReadStream, existsSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { syntaxFault } from '../engine/json/infer.js';
import type { GraphStep } from '../run/state/run-graph.js';
import type { RunEvent, RunRecord, StepRecord } from '../run/state/run-record.js';
import type { RunStore } from '../run/state/run-store.js';
import type { Layout } from './graph-layout.js';
import { layOut } from './graph-layout.js';

/** What a run did, from its own folder alone. */

export type RunSummary = Pick<RunRecord, 'id' | 'pipeline' | 'status' | 'startedAt' | 'seconds' | 'warehouse'> & {
  warnings: number;
};

export interface RunView extends RunSummary {
  steps: GraphStep[];
  layout: Layout;
  records: Record<string, Omit<StepRecord, 'status'> & { status: StepRecord['status'] | 'killed' }>;
  /** When each task's last attempt began and ended, in milliseconds since 1970. */
  spans: Record<string, { start: number; end?: number }>;
  vars: Record<string, unknown>;
  canRetry: boolean;
}

export function summaryOf({ id, pipeline, status, startedAt, seconds, warehouse, steps }: RunRecord): RunSummary {
  return {
    id,
    pipeline,
    status,
    startedAt,
    seconds,
    warehouse,
    warnings: Object.values(steps).reduce((sum, step) => sum + step.warnings.length, 0),
  };
}

export async function* linesOf(path: string): AsyncGenerator<string> {
  if (!existsSync(path)) return;
  const input = createReadStream(path);
  try {
    yield* createInterface({ input });
  } finally {
    input.destroy();
  }
}

async function spansOf(folder: string): Promise<RunView['spans']> {
  const spans = new Map<string, RunView['spans'][string]>();
  for await (const line of linesOf(join(folder, 'events.jsonl'))) {
    // A kill may have cut the last line short.
    if (syntaxFault(line)) continue;
    const event = JSON.parse(line) as RunEvent & { time: string };
    const time = Date.parse(event.time);
    if (event.type === 'started') spans.set(event.task, { start: time });
    if (event.type === 'finished' || event.type === 'failed')
      spans.set(event.task, { start: spans.get(event.task)?.start ?? time, end: time });
  }
  return Object.fromEntries(spans);
}

/** The page asks again and again while a run goes on, and a large graph is slow to lay out. */
let lastLayout: { key: string; layout: Layout } | undefined;

export async function viewRun(store: RunStore, record: RunRecord): Promise<RunView> {
  const folder = store.folder(record.id);
  // A run of an earlier release has no graph.
  const all =
    folder.readGraph() ??
    Object.entries(record.steps).map(([name, { kind }]) => ({
      name,
      kind,
      role: '',
      parents: [],
      checks: [],
      outputs: [],
    }));
  const steps = all.filter(({ name }) => Object.hasOwn(record.steps, name));
  const key = JSON.stringify(steps.map(({ name, parents }) => [name, parents]));
  if (lastLayout?.key !== key) lastLayout = { key, layout: layOut(steps) };
  const { layout } = lastLayout;
  const spans = await spansOf(folder.path);
  // A kill can come before the record is written, so the events say which tasks had begun.
  const statusOf = ({ status, task }: StepRecord): RunView['records'][string]['status'] => {
    if (record.status !== 'killed' || (status !== 'running' && status !== 'waiting')) return status;
    return status === 'running' || Object.hasOwn(spans, task) ? 'killed' : 'skipped';
  };
  return {
    ...summaryOf(record),
    steps,
    layout,
    records: Object.fromEntries(
      Object.entries(record.steps).map(([name, step]) => [name, { ...step, status: statusOf(step) }]),
    ),
    spans,
    vars: record.source.vars ?? {},
    canRetry:
      !['done', 'running'].includes(record.status) &&
      record.source.file !== undefined &&
      !record.settings.storage &&
      !store.successorOf(record),
  };
}
