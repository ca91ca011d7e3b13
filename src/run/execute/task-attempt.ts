import { materialize } from '../../engine/frame/relation.js';
import { WHOLE_ROW_DISTINCT } from '../../sql/partial-input.js';
import { ConfigError, DataError } from '../../support/errors.js';
import { adjustScope, currentScope } from '../../support/scope.js';
import { isSecretName, redact } from '../../support/secrets.js';
import type { EmptyFile, FreshStart } from '../../warehouse/load/safety-stops.js';
import { runsInWarehouse } from '../graph/action.js';
import { entriesOf, isSeveral, mapOutput, type Output } from '../graph/output.js';
import { judgePartialResult } from '../graph/partial-input.js';
import { type Step, stepNamed, stepsFedBy, targetsFedBy } from '../graph/pipeline.js';
import type { ReadFile, RunContext } from '../graph/run-context.js';
import type { InputSource, Walk } from '../graph/walk.js';
import { readTable } from '../graph/walk.js';
import { isOutlined, outlineName, outlineOf } from '../inspect/saved-schema.js';
import type { TaskResult } from '../state/checkpoint.js';
import { definitionOf, hashOf, mentionedVars } from '../state/fingerprint.js';
import { ProjectIdentity } from '../state/project-identity.js';
import { shapesOf } from '../state/run-graph.js';
import type { StepReport } from '../state/run-record.js';
import { strictError } from '../state/run-record.js';
import { rowsInScratch } from './check-subjects.js';
import { runChecks } from './checks.js';
import type { Job } from './run-environment.js';

const lettersOf = (name: string): string => name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, '');

/** A reject's own values are data, and stay as they are. Its file may be a URL. */
const placeOf = ({ file }: { file?: unknown }): object => (typeof file === 'string' ? { file: redact(file) } : {});

/** One attempt at some steps: it gives each its inputs and context, and gathers what they report. */
export class Attempt {
  readonly job: Job;
  readonly reports: Record<string, StepReport> = {};
  readonly memories: Record<string, unknown> = {};
  /** The schemas of the sources here and upstream, by step. */
  readonly schemas: Record<string, unknown> = {};
  readonly emptyFiles: EmptyFile[] = [];
  readonly readFiles: Record<string, ReadFile[]> = {};
  /** The steps whose rows are a result over part of a table, and the operation that made them so. */
  readonly partialResults = new Map<string, string>();
  /** Whether more batches follow this one, or came before it. */
  isOneOfSeveralBatches = false;
  /** Whether it has stored rows that a second attempt would double. */
  hasAppended = false;
  freshStart: FreshStart | undefined;
  /** The step to blame if the attempt fails now. */
  currentStep: string | undefined;
  /** Names the batch under way, so that a `task` call in one is not mistaken for the same call in the next. */
  batch = '';
  deliveryId: string | undefined;
  readonly #upstream: ReadonlyMap<string, TaskResult>;
  readonly #abort: (reason: Error) => void;
  readonly #seen = new Set<string>();
  readonly #unwrittenRejects = new Map<string, string[]>();

  /** `upstream` holds the results of the tasks that this one needs. */
  constructor(job: Job, upstream: ReadonlyMap<string, TaskResult>, abort: (reason: Error) => void) {
    this.job = job;
    this.#upstream = upstream;
    this.#abort = abort;
    for (const [name, { schemas, readFiles, emptyFiles = [] }] of upstream) {
      if (stepNamed(job.pipeline, name).action.role !== 'compute') continue;
      Object.assign(this.schemas, schemas);
      Object.assign(this.readFiles, readFiles);
      for (const file of emptyFiles.map((one) => (typeof one === 'string' ? { label: one } : one)))
        if (!this.emptyFiles.some(({ label }) => label === file.label)) this.emptyFiles.push(file);
    }
  }

  report(step: Step): StepReport {
    this.reports[step.name] ??= {};
    return this.reports[step.name] as StepReport;
  }

  /** Rejects so far, here and upstream. */
  get rejected(): number {
    const counts = [
      ...Object.values(this.reports).map((report) => report.rejects ?? 0),
      ...[...this.#upstream.values()].map((result) => result.rejected),
    ];
    return counts.reduce((sum, count) => sum + count, 0);
  }

  /** Runs part of a step, so that its time, warnings and any failure are put down to it. */
  async as<T>(step: Step, work: (context: RunContext) => Promise<T>): Promise<T> {
    const started = performance.now();
    const context = this.#context(step);
    const rejectsBefore = this.reports[step.name]?.rejects ?? 0;
    this.currentStep = step.name;
    try {
      const onWholeInput = (operation: string): void => this.#onWholeInput(step, operation, context);
      const owner = ProjectIdentity.of(this.job.pipeline).claimant(step.name);
      const result = await adjustScope({ warn: context.log.warn, inform: context.log.info, onWholeInput, owner }, () =>
        work(context),
      );
      currentScope().signal.throwIfAborted();
      return result;
    } finally {
      const report = this.report(step);
      report.seconds = (report.seconds ?? 0) + (performance.now() - started) / 1000;
      this.#writeRejects(step);
      if ((report.rejects ?? 0) > rejectsBefore) await this.job.keepRejects?.(step.name);
    }
  }

  /** A walk whose inputs come from `local` if they were made in this attempt, else from a checkpoint or the warehouse. */
  walk(local: ReadonlyMap<string, Output>): Walk {
    const { pipeline, checkpoints, warehouse } = this.job;
    const outputOf = async ({ name }: Step): Promise<Output> => {
      const saved = this.#upstream.get(name)?.output;
      const output = local.get(name) ?? (saved && (await checkpoints.openOutput(saved)));
      if (output) return output;
      throw new DataError(`step "${name}" has left no rows to read`);
    };
    const source: InputSource = { outputOf, tableOf: (_, table) => readTable(warehouse, table) };
    return { pipeline, source, as: (step, work) => this.as(step, work) };
  }

  /** Runs a step's `expect` on its output, or on its input if it is a sink. */
  async checked(step: Step, output: Output): Promise<Output> {
    if (step.action.role === 'stream') this.#checkAllRead(step, output);
    this.report(step).outputs = shapesOf(output);
    if (isOutlined(step)) {
      const name = outlineName(step);
      this.memories[name] = outlineOf(
        output,
        await this.job.fingerprints.of(step.name),
        this.memories[name] ?? this.job.recall(name),
        step,
      );
    }
    return mapOutput(output, async (relation) => {
      if (!step.expect) return relation;
      const stored = await materialize(relation);
      const subject = rowsInScratch(step.name, stored, this.job.warehouse);
      const { expect } = step;
      await adjustScope({ onWholeInput: undefined, timeZone: this.job.pipeline.timeZone }, () =>
        runChecks(subject, expect),
      );
      return stored;
    });
  }

  #onWholeInput(step: Step, operation: string, { log }: RunContext): void {
    const warning = judgePartialResult(this.job.pipeline, step, operation);
    if (!warning) return;
    if (this.isOneOfSeveralBatches && step.action.role === 'compute') {
      throw new ConfigError(`${operation} would give a result that depends on where the source's batches end`, {
        hint: 'Load the rows as they come, and run this on the stored table. Or say per_batch: true.',
      });
    }
    if (operation !== WHOLE_ROW_DISTINCT) this.partialResults.set(step.name, operation);
    log.warn(warning);
  }

  /** A source's position moves past all that it gave, so a misspelt `from` would lose rows for good. */
  #checkAllRead(step: Step, output: Output): void {
    const inputs = [...this.job.pipeline.steps.values()].flatMap(({ from }) => from);
    const read = inputs.filter((input) => input.step === step.name).map((input) => input.output);
    if (read.length === 0 || read.includes(undefined)) return;
    for (const [name, { rows }] of entriesOf(output)) {
      if (name === undefined || rows === 0 || read.includes(name)) continue;
      const misspelt = read.find((other = '') => lettersOf(other) === lettersOf(name));
      if (misspelt && isSeveral(output) && !output.has(misspelt))
        throw new ConfigError(`a step reads ${step.name}.${misspelt}, but the source calls it "${name}"`, {
          hint: `Read it as ${step.name}.${name}.`,
        });
      currentScope().warn(
        `no step reads ${step.name}.${name}, so its rows are passed over; read it, or leave it out of the source`,
      );
    }
  }

  #isFirst(...subject: string[]): boolean {
    const before = this.#seen.size;
    return this.#seen.add(JSON.stringify(subject)).size > before;
  }

  #context(step: Step): RunContext {
    const { pipeline, settings, folder, checkpoints } = this.job;
    const say = (type: 'info' | 'warning', message: string): void =>
      this.job.emit({ type, step: step.name, message: redact(String(message)) });
    const warn = (message: string): void => {
      if (this.#isFirst('warning', step.name, message)) say('warning', message);
      if (settings.strict) this.#abort(strictError(message));
    };
    const inputIds = [...this.#upstream.values()].map((result) => result.id);
    const loads = stepsFedBy(pipeline, step.name).flatMap(({ action }) => (action.role === 'load' ? [action] : []));
    return {
      runId: folder.id,
      deliveryId: this.deliveryId,
      startedAt: this.job.startedAt,
      isRetry: this.job.isRetry,
      fullRefresh: settings.fullRefresh ?? false,
      force: settings.force ?? false,
      warehouse: this.job.warehouse,
      log: { info: (message) => say('info', message), warn },
      progress: (text, stream) => this.job.emit({ type: 'progress', step: step.name, message: redact(text), stream }),
      note: (note) => void Object.assign(this.report(step), { note: redact(note) }),
      reject: (record) => this.#reject(step, record),
      rejectedUpstream: this.rejected,
      isFirst: (subject) => this.#isFirst('subject', step.name, subject),
      noteEmptyFile: (file) => void this.emptyFiles.push(file),
      emptyFiles: this.emptyFiles,
      isAppended: loads.some((load) => load.appends || (step.action.role === 'stream' && !load.overwrites)),
      isKeyed: loads.some((load) => load.isKeyed),
      takesRepeats: !loads.some((load) => load.appends),
      noteFiles: (files) => {
        this.readFiles[step.name] ??= [];
        for (const file of files) this.readFiles[step.name]?.push(file);
      },
      unfinished: (step.follows ?? []).filter(
        (name) => !this.#upstream.has(name) && this.job.tasks.some((task) => task.name === name),
      ),
      inputNames: step.from.map((input) => input.output ?? input.step),
      freshStart: this.freshStart,
      recall: async () => (settings.fullRefresh ? undefined : this.job.schemas.recall(step.name)),
      remember: (value) => {
        const kept = targetsFedBy(pipeline, step.name).length > 0 ? this.schemas : this.memories;
        kept[step.name] = value;
      },
      task: async (name, args, work, isWorthKeeping) => {
        currentScope().onRowsWanted?.();
        const inputs = await Promise.all(step.from.map((input) => this.job.fingerprints.of(input.step)));
        const used = (await mentionedVars(step, pipeline.vars)).filter((name) => isSecretName(name));
        const secrets = used.map((name) => String(pipeline.vars[name]));
        return checkpoints.call(
          hashOf([
            step.name,
            name,
            args ?? null,
            definitionOf(pipeline.vars),
            inputIds,
            inputs,
            this.batch,
            ...secrets,
          ]),
          work,
          isWorthKeeping,
        );
      },
    };
  }

  #reject(step: Step, record: object): number {
    const report = this.report(step);
    const unwritten = this.#unwrittenRejects.get(step.name) ?? [];
    this.#unwrittenRejects.set(step.name, unwritten);
    if (unwritten.push(`${JSON.stringify({ ...record, ...placeOf(record) })}\n`) >= 1000) this.#writeRejects(step);
    report.rejects = (report.rejects ?? 0) + 1;
    return report.rejects;
  }

  #writeRejects(step: Step): void {
    const { folder } = this.job;
    if (runsInWarehouse(step.action)) return;
    if (this.#isFirst('rejects', step.name)) folder.rewindRejects(step.name, step.action.role === 'stream');
    const lines = this.#unwrittenRejects.get(step.name)?.splice(0) ?? [];
    if (lines.length > 0) folder.addRejects(step.name, lines.join(''));
  }
}
