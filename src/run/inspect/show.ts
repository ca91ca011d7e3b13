import { scratchPath } from '../../engine/duckdb/scratch.js';
import { ConfigError } from '../../support/errors.js';
import { suggest } from '../../support/messages.js';
import { adjustScope, currentScope, defer } from '../../support/scope.js';
import { createJob, type Job } from '../execute/run-environment.js';
import { Attempt } from '../execute/task-attempt.js';
import { type InputName, inputLabel, type Pipeline, type Step, stepNamed } from '../graph/pipeline.js';
import type { Output } from '../graph/step-kind.js';
import { Checkpoints } from '../state/checkpoint.js';
import { RunData } from '../state/run-files.js';
import type { RunEvent } from '../state/run-record.js';
import { RunFolder, RunStore } from '../state/run-store.js';
import { dependsOnTables } from '../state/table-stamps.js';

/**
 * A step's rows without running the pipeline: from the last run's checkpoints where they still match, else worked out
 * afresh. No sink writes, no check stops it, and no position moves. A load shows its table; another sink, its input.
 */
export async function previewStep(pipeline: Pipeline, target: InputName): Promise<Output> {
  const step = pipeline.steps.get(target.step);
  if (!step) {
    const asTable = target.output && ` For a table: rowsmith sql "select * from ${inputLabel(target)} limit 20".`;
    throw new ConfigError(`there is no step "${target.step}"`, {
      hint: `${suggest(target.step, pipeline.steps.keys())}${asTable ?? ''}`,
    });
  }
  const from = step.action.role === 'sink' ? step.from.slice(0, 1) : [target];
  if (from.length === 0) throw new ConfigError(`step "${step.name}" has no rows to show`);

  const store = new RunStore(pipeline.directory);
  const { warn } = currentScope();
  const emit = (event: RunEvent): void => {
    if (event.type === 'warning') warn(`${event.step}: ${event.message}`);
  };
  const folder = new RunFolder(scratchPath(), 'preview');
  const job = createJob({
    pipeline,
    tasks: [],
    settings: {},
    startedAt: new Date().toISOString(),
    isRetry: false,
    folder,
    data: new RunData(folder),
    recall: (name) => store.recall(pipeline.name, name),
    emit,
  });
  const attempt = new Attempt(job, new Map(), () => {});
  const outputs = new Map<string, Output>();

  const inputsOf = async (reader: Step): Promise<Output[]> => {
    for (const { step: name } of reader.from) {
      const output =
        outputs.get(name) ?? (await savedOutput(job, store, name)) ?? (await freshOutput(stepNamed(pipeline, name)));
      if (output) outputs.set(name, output);
    }
    return attempt.inputsOf(reader, outputs);
  };
  const freshOutput = async (source: Step): Promise<Output | undefined> => {
    const { action } = source;
    if (action.role === 'compute') {
      const inputs = await inputsOf(source);
      return attempt.as(source, (context) => action.run(inputs, context));
    }
    if (action.role !== 'stream') return undefined;
    return attempt.as(source, async (context) => {
      const batches = action
        .batches({ position: undefined, whole: false, isPreview: true }, context)
        [Symbol.asyncIterator]();
      const first = await batches.next().finally(() => defer(() => batches.return?.()));
      return first.done ? undefined : first.value.output;
    });
  };
  const { vars, directory } = pipeline;
  const [output] = await adjustScope({ vars, directory }, () => inputsOf({ ...step, from }));
  return output as Output;
}

async function savedOutput(
  { pipeline, fingerprints }: Job,
  store: RunStore,
  name: string,
): Promise<Output | undefined> {
  if (dependsOnTables(pipeline, name)) return undefined;
  for (const record of store.records()) {
    if (record.pipeline !== pipeline.name || !Object.hasOwn(record.steps, name)) continue;
    const checkpoints = new Checkpoints(new RunData(store.folder(record.id)));
    const result = await checkpoints.result(name);
    const holds = result?.output && result.stepFingerprint === (await fingerprints.of(name));
    return holds && result.output ? checkpoints.openOutput(result.output) : undefined;
  }
  return undefined;
}
