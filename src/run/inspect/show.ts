import { defineMacro, macrosUsedBy } from '../../models/macros.js';
import type { Model } from '../../models/model.js';
import { tableAt, tablesIn, withVarsTyped } from '../../models/model.js';
import { replaceTables } from '../../sql/replace-tables.js';
import { ConfigError } from '../../support/errors.js';
import { suggest } from '../../support/messages.js';
import { folded } from '../../support/names.js';
import { adjustScope, currentScope, defer } from '../../support/scope.js';
import type { TableName, Warehouse } from '../../warehouse/interface.js';
import { tableLabel } from '../../warehouse/interface.js';
import { tableNames } from '../../warehouse/metadata/managed-tables.js';
import type { Job } from '../execute/run-environment.js';
import type { Output } from '../graph/output.js';
import { type InputName, inputLabel, type Pipeline, type Step } from '../graph/pipeline.js';
import type { RoleHandlers, Walk } from '../graph/walk.js';
import { inputsOf, inZoneOf, takeStep } from '../graph/walk.js';
import { Checkpoints } from '../state/checkpoint.js';
import { RunData } from '../state/run-files.js';
import { RunStore } from '../state/run-store.js';
import { dependsOnTables } from '../state/table-stamps.js';
import { dryAttempt } from './dry-attempt.js';

/**
 * A step's rows without running the pipeline: from the last run's checkpoints where they still match, else worked out
 * afresh. No sink writes, no check stops it, and no position moves. A load shows its table; another sink, its input.
 */
export async function previewStep(pipeline: Pipeline, target: InputName, limit: number): Promise<Output> {
  const step = pipeline.steps.get(target.step);
  if (!step) {
    const asTable = target.output && ` For a table: rowsmith sql "select * from ${inputLabel(target)} limit 20".`;
    throw new ConfigError(`there is no step "${target.step}"`, {
      hint: `${suggest(target.step, pipeline.steps.keys())}${asTable ?? ''}`,
    });
  }
  const from = step.action.role === 'sink' ? step.from.slice(0, 1) : [target];
  if (from.length === 0 || (step.action.role === 'external' && !step.action.writes))
    throw new ConfigError(`step "${step.name}" has no rows to show`);

  const store = new RunStore(pipeline.directory);
  const { warn } = currentScope();
  const attempt = dryAttempt(pipeline, (name, message) => warn(`${name}: ${message}`));
  const outputs = new Map<string, Output | undefined>();
  const noRows = async (): Promise<undefined> => undefined;
  const handlers: RoleHandlers<Output | undefined> = {
    compute: async (action, { inputs, context }) =>
      inZoneOf(pipeline, action, await inputs(), (stored) => action.run(stored, context)),
    async stream(action, { inputs, context }) {
      const request = { position: undefined, whole: false, isPreview: true, inputs: await inputs() };
      const batches = action.batches(request, context)[Symbol.asyncIterator]();
      const first = await batches.next().finally(() => defer(() => batches.return?.()));
      return first.done ? undefined : first.value.output;
    },
    sink: noRows,
    load: noRows,
    external: noRows,
    model: ({ model }, { context }) => previewModel(pipeline, context.warehouse, model, limit),
  };
  const base = attempt.walk(new Map());
  const outputOf = async (source: Step): Promise<Output> => {
    const { name } = source;
    const output =
      outputs.get(name) ?? (await savedOutput(attempt.job, store, name)) ?? (await takeStep(walk, source, handlers));
    outputs.set(name, output);
    return output ?? base.source.outputOf(source);
  };
  const walk: Walk = { ...base, source: { ...base.source, outputOf } };
  const { vars, directory } = pipeline;
  const shown = async (): Promise<Output | undefined> =>
    step.action.role === 'model' ? takeStep(walk, step, handlers) : (await inputsOf(walk, from))[0];
  return (await adjustScope({ vars, directory }, shown).finally(() => attempt.job.warehouse.release())) as Output;
}

/** What a model's query gives now. A model before it that has not been built is worked out on the way. */
function previewModel(pipeline: Pipeline, warehouse: Warehouse, target: Model, limit: number): Promise<Output> {
  const models = [...pipeline.steps.values()].flatMap(({ action }) => (action.role === 'model' ? [action.model] : []));
  return warehouse.rehearse(async (site) => {
    const present = await tableNames(site);
    const labelOf = (table: TableName): string => folded(tableLabel(table));
    const unbuilt = new Map(
      models.filter(({ table }) => !present.has(labelOf(table))).map((model) => [labelOf(model.table), model]),
    );
    const inlined = async (
      { query, searchSchema }: Model,
      finish: (sql: string) => Promise<string>,
    ): Promise<string> => {
      const sources = new Map<string, string>();
      for (const label of tablesIn(query, searchSchema).map(labelOf)) {
        const model = unbuilt.get(label);
        if (model) sources.set(label, `(\n${await inlined(model, finish)}\n)`);
      }
      return finish(replaceTables(query, (path) => sources.get(labelOf(tableAt(path, searchSchema)))));
    };
    await site.searchIn(target.searchSchema);
    const written = await inlined(target, async (sql) => sql);
    for (const macro of macrosUsedBy(written, target.macros, site.dialect)) await defineMacro(site, macro);
    const typed = await inlined(target, (sql) => withVarsTyped(site, sql));
    return site.fetch(`select * from (\n${typed}\n) as shown limit ${limit}`);
  });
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
