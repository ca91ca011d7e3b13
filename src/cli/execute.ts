import { shownPath } from '../connectors/files/source.js';
import { scratchPath } from '../engine/duckdb/scratch.js';
import { compileProject, draftOf, type Overrides } from '../project/compile.js';
import { executePipeline, type RunRequest } from '../run/execute/run-pipeline.js';
import type { Pipeline } from '../run/graph/pipeline.js';
import type { StepKind } from '../run/graph/step-kind.js';
import { exitCodeOf, type RunRecord, strictError } from '../run/state/run-record.js';
import { RunStore } from '../run/state/run-store.js';
import { withReferences } from '../support/secret-origins.js';
import type { RunFlags } from './flags/common.js';
import { startProgress } from './output/progress.js';
import { summarize } from './output/summary.js';
import { commandWarnings, printJson, reserveStdout, say } from './output/terminal.js';

/** Runs a pipeline for a command: progress while it goes, a summary at the end, and the exit code. */
export async function runAndReport(pipeline: Pipeline, flags: RunFlags, request: RunRequest = {}): Promise<RunRecord> {
  const { strict, force, fullRefresh } = flags;
  const [warning] = commandWarnings.splice(0);
  if (strict && warning) throw strictError(warning);
  const store = request.store ?? new RunStore(pipeline.directory);
  const writesStdout = [...pipeline.steps.values()].some(({ action }) => action.usesStdout);
  if (writesStdout || flags.json) reserveStdout();
  const progress = await startProgress({ showsTasks: pipeline.source.file !== undefined, writesStdout });
  const settings = { strict, force, fullRefresh, ...request.settings };
  const onEvent: RunRequest['onEvent'] = (event, run) => {
    progress.onEvent(event);
    request.onEvent?.(event, run);
  };
  const record = await executePipeline(pipeline, { ...request, store, settings, onEvent }).finally(progress.stop);

  process.exitCode = exitCodeOf(record);
  if (flags.json && !writesStdout) await printJson(record);
  else say(await summarize(record, store.folder(record.id), true));
  const hasProgress = Object.values(record.steps).some(({ status }) => status === 'done' || status === 'reused');
  if (record.status !== 'done' && !record.settings.follow && hasProgress && !request.store && !flags.json) {
    const folder = shownPath(pipeline.directory);
    say(`go on from here with: rowsmith retry${folder === '.' ? '' : ` --project ${folder}`}`);
  }
  return record;
}

export interface OneShot extends Overrides {
  /** Names the job in `rowsmith runs`. A later run of the same name supersedes an earlier one. */
  name: string;
  /** Step definitions, with camelCase keys. */
  steps: Record<string, object>;
  kinds: readonly StepKind[];
  /** False for a job with nothing to retry or reject, which then leaves no `.rowsmith` folder. */
  isRecorded?: boolean;
  /** Whether repeating the command after a kill reads the same rows, so that it can resume the killed run. */
  resumeIfKilled?: boolean;
}

/** A one-shot command is a small pipeline, handed to the same runner. */
export async function runOneShot(
  { name, steps, kinds, isRecorded = true, resumeIfKilled, ...overrides }: OneShot,
  flags: RunFlags,
): Promise<RunRecord> {
  // JSON leaves out the flags that were not given.
  const definition: unknown = JSON.parse(JSON.stringify({ name, steps }));
  const pipeline = await compileProject(draftOf(definition, process.cwd()), kinds, overrides);
  pipeline.source.definition = withReferences(definition);
  return runAndReport(pipeline, flags, { resumeIfKilled, store: isRecorded ? undefined : new RunStore(scratchPath()) });
}
