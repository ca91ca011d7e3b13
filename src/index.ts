/// <reference types="node" preserve="true" />
import type { ReadOptions } from './connectors/files/options.js';
import { readFiles } from './connectors/files/read.js';
import { Frame as EngineFrame } from './engine/frame.js';
import type { Row } from './engine/rows.js';
import { currentScope } from './engine/scope.js';

export type Frame<R extends object = Row> = EngineFrame<R>;

// The engine knows no file formats, so reading joins the class here.
export const Frame = Object.assign(EngineFrame, {
  /** Reads a path or glob, as the `read` step does. */
  fromFile: <R extends object = Row>(path: string, options?: ReadOptions): Frame<R> =>
    new EngineFrame<R>(() => currentScope().onRowsWanted?.() ?? readFiles(path, options)),
});

export type { JoinOptions } from './engine/combine.js';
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
} from './engine/errors.js';
export type { Schema } from './engine/frame.js';
export { ExactNumber } from './engine/json/text.js';
export {
  definePipeline,
  type PipelineDefinition,
  RunFailedError,
  type RunOptions,
  runPipeline,
  type StepDefinition,
} from './library.js';
export type { RunEvent, RunRecord } from './run/record.js';
export { exporter, loader, type StepContext, sensor, stepContext, transformer } from './steps/blocks.js';
export * from './toolkit.js';
export { getYamlQueryTemplatePathMappings } from './transform/template/folders.js';
export { QueryBasedTransformer } from './transform/template/transformer.js';
export type { ReadOptions, Row };
