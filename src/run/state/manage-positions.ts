import { ConfigError } from '../../support/errors.js';
import { suggest } from '../../support/messages.js';
import { folded } from '../../support/names.js';
import type { Warehouse } from '../../warehouse/interface.js';
import { tableNames } from '../../warehouse/metadata/managed-tables.js';
import type { Position } from '../../warehouse/metadata/positions.js';
import { deletePosition, readPositions, writePosition } from '../../warehouse/metadata/positions.js';
import { deleteSourceSchemas } from '../../warehouse/metadata/source-schemas.js';
import { openWarehouse } from '../../warehouse/open.js';
import { forgetSent } from '../../warehouse/watch/sent-rows.js';
import type { Pipeline, Step } from '../graph/pipeline.js';
import { targetsFedBy } from '../graph/pipeline.js';
import { belongsTo, idFor, matchPosition, wantedPosition } from './position-identity.js';
import { RunStore } from './run-store.js';

/** Listing, resetting and moving what a warehouse remembers of its sources. */

export async function listPositions(warehouse: Warehouse): Promise<Position[]> {
  const format = await warehouse.read(async (reader) => reader.format);
  return format === 0 ? [] : warehouse.transaction(readPositions);
}

/** The position of a step for the project's present vars, even if it no longer holds. */
export async function positionOf(
  pipeline: Pipeline,
  step: Step,
  all: readonly Position[],
): Promise<Position | undefined> {
  if (step.action.role !== 'stream') return undefined;
  const { held, outdated } = matchPosition(pipeline, await wantedPosition(pipeline, step), all);
  return held ?? outdated;
}

function unknownName(pipeline: Pipeline, name: string, all: readonly Position[]): ConfigError {
  return new ConfigError(`there is no step or position "${name}"`, {
    hint: suggest(name, [...pipeline.steps.keys(), ...all.map(({ id }) => id)]),
  });
}

/** Forgets a step's position and schema, or a position by its id. Returns what there was. */
export function resetState(pipeline: Pipeline, name: string, { schemaOnly = false }): Promise<string[]> {
  const step = pipeline.steps.get(name);
  const targets = step ? targetsFedBy(pipeline, name) : [];
  const hadLocalSchema = step !== undefined && new RunStore(pipeline.directory).forget(pipeline.name, name);
  const schema = `the schema of ${name}`;
  if (step && step.action.role !== 'stream' && targets.length === 0)
    return Promise.resolve(hadLocalSchema ? [schema] : []);
  return openWarehouse(pipeline.warehouse).transaction(async (transaction) => {
    const all = await readPositions(transaction);
    const position = step ? await positionOf(pipeline, step, all) : all.find(({ id }) => id === name);
    if (!step && !position) throw unknownName(pipeline, name, all);
    const forgotten = (await deleteSourceSchemas(transaction, name, targets)) > 0 || hadLocalSchema ? [schema] : [];
    if (!position || schemaOnly) return forgotten;
    await deletePosition(transaction, position.id);
    if (!belongsTo(pipeline, position)) await forgetSent(transaction, position.value);
    return [`the position ${position.id}`, ...forgotten];
  });
}

/** Gives a position to a step as that step now stands, and perhaps another value. `name` is a step or a position's id. */
export function movePosition(
  pipeline: Pipeline,
  name: string,
  { to = name, value }: { to?: string; value?: string },
): Promise<Position> {
  return openWarehouse(pipeline.warehouse).transaction(async (transaction) => {
    const all = await readPositions(transaction);
    const [owner, step] = [pipeline.steps.get(name), pipeline.steps.get(to)];
    const from = owner ? await positionOf(pipeline, owner, all) : all.find(({ id }) => id === name);
    if (!owner && !from) throw unknownName(pipeline, name, all);
    if (step?.action.role !== 'stream') {
      throw new ConfigError(`"${to}" is not a step that has a position`, {
        hint: 'Name an incremental source of this project with --to.',
      });
    }
    if (value !== undefined && !step.action.positionAt)
      throw new ConfigError(`the position of a ${step.kind} step cannot be set by hand`, {
        hint: 'Run with --full-refresh.',
      });
    const next = value === undefined ? from?.value : step.action.positionAt?.(value, from?.value);
    if (next === undefined)
      throw new ConfigError(`"${name}" has no position for these vars and tables`, {
        hint: 'List them with rowsmith state, and name one by its id.',
      });

    const wanted = await wantedPosition(pipeline, step);
    const replaced = (await positionOf(pipeline, step, all)) ?? from;
    const present = await tableNames(transaction);
    const filled = (target: string): string[] =>
      (from?.fills[target] ?? []).filter((table) => present.has(folded(table)));
    const moved: Position = {
      id: idFor(wanted, all, replaced),
      value: next,
      identity: wanted.identity,
      home: wanted.home,
      vars: wanted.vars,
      steps: wanted.steps,
      fills: Object.fromEntries(wanted.targets.map((target) => [target, filled(target)])),
      outputs: from?.outputs,
    };
    for (const old of [from, replaced]) if (old) await deletePosition(transaction, old.id);
    await writePosition(transaction, moved);
    return moved;
  });
}
