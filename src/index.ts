/// <reference types="node" preserve="true" />
import type { ReadOptions } from './connectors/files/options.js';
import { readFiles } from './connectors/files/read.js';
import { Frame as EngineFrame } from './engine/frame/frame.js';
import type { Row } from './engine/frame/rows.js';
import { currentScope } from './support/scope.js';

/** A lazy, immutable table. Methods that return a frame only describe work; those that return a promise do it. */
export type Frame<R extends object = Row> = EngineFrame<R>;

/**
 * Makes frames: from rows, from a file, or from other frames.
 *
 * @example
 * const overdue = await Frame.fromFile('loans.csv').filter('due < today()').select('id', 'due').toRows();
 */
export const Frame = Object.assign(EngineFrame, {
  // The engine knows no file formats, so reading joins the class here.
  /**
   * Reads a path or glob, as the `read` step does.
   *
   * @example
   * const sales = Frame.fromFile('exports/*.csv', { columns: { sold: 'date' }, dateFormat: 'DD/MM/YYYY' });
   */
  fromFile: <R extends object = Row>(path: string, options?: ReadOptions): Frame<R> =>
    new EngineFrame<R>(() => currentScope().onRowsWanted?.() ?? readFiles(path, options)),
});

export type { ProjectOptions } from './api/call.js';
export { type DiffOptions, diffTables } from './api/diff.js';
export type { Changes } from './api/live-watch.js';
export { z } from './api/option-builders.js';
export {
  definePipeline,
  type PipelineDefinition,
  RunFailedError,
  type RunOptions,
  retryRun,
  runPipeline,
  type StepDefinition,
} from './api/pipeline.js';
export { type LineageOptions, type PlanOptions, planPipeline, traceLineage } from './api/plan.js';
export type { RetryOptions } from './api/retry.js';
export { type LivePipeline, type StartOptions, startPipeline } from './api/start-pipeline.js';
export { type TestOptions, testPipeline } from './api/unit-tests.js';
export { type VerifiedModel, type VerifyOptions, verifyModels } from './api/verify.js';
export type { JoinOptions } from './engine/frame/combine.js';
export type { Schema } from './engine/frame/frame.js';
export { ExactNumber, parseJson } from './engine/json/text.js';
export * from './packs/kit.js';
export type { Plugin } from './project/option-types.js';
export type { FollowEvent } from './run/follow/events.js';
export type { LineageNode } from './run/inspect/column-graph.js';
export type { Plan, PlannedStep } from './run/inspect/plan.js';
export type { HookMessage } from './run/report/hooks.js';
export type { RunEvent, RunRecord } from './run/state/run-record.js';
export {
  exporter,
  loader,
  type Rows,
  type SourceBatch,
  type StepContext,
  type StepInputs,
  sensor,
  source,
  stepContext,
  transformer,
} from './steps/code/define.js';
export { stepKind } from './steps/code/plugin.js';
export {
  AccessError,
  CodeError,
  ConnectionError,
  DeliveryError,
  InterruptedError,
  ProjectError,
  QueryError,
  RowsmithError,
  TimeoutError,
} from './support/errors.js';
export { getYamlQueryTemplatePathMappings } from './transform/template/folders.js';
export { QueryBasedTransformer } from './transform/template/transformer.js';
export type { UnitTestResult } from './unit-tests/run.js';
export type { Difference } from './warehouse/diff.js';
export type { ReadOptions, Row };
