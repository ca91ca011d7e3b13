import { ConfigError } from '../support/errors.js';
import { folded } from '../support/names.js';
import { currentScope } from '../support/scope.js';
import type { Dialect } from '../warehouse/dialect.js';
import type { TableName, Warehouse } from '../warehouse/interface.js';
import { tableLabel } from '../warehouse/interface.js';
import type { ModelState } from '../warehouse/metadata/model-states.js';
import { forgetModelState, holdsByTable, readModelStates } from '../warehouse/metadata/model-states.js';
import type { Ownership } from '../warehouse/metadata/owners.js';
import { readOwners } from '../warehouse/metadata/owners.js';
import type { BuildSite } from '../warehouse/model-site.js';
import { tableId } from '../warehouse/table-id.js';
import type { Model } from './model.js';
import { declarationOf } from './model.js';
import { catalogHash } from './survey.js';

/** What the models of one run share: one look at the warehouse before them, and the tidying after them. */

/** What is locked for work that belongs to no one model. */
export const SETUP: TableName = { schema: 'rowsmith', name: 'macro' };

export const stagePrefix = (id: string): string => `stage_${id}_`;

export interface Overview {
  states: ReadonlyMap<string, ModelState>;
  /** By `schema.table` in lower case. */
  owners: ReadonlyMap<string, readonly Ownership[]>;
  /** The ids of the project's models for which nothing had changed in the warehouse. */
  settled: Set<string>;
}

export class ModelRun {
  readonly #warehouse: Warehouse;
  #overview: Promise<Overview> | undefined;
  /** The ids of the tables that models have written in this run. */
  readonly #written = new Set<string>();
  readonly #untidy = new Set<string>();
  readonly #searched: { table: TableName; column: string }[] = [];

  constructor(warehouse: Warehouse) {
    this.#warehouse = warehouse;
  }

  /** Says that something other than a model may have written to the warehouse. */
  forget(): void {
    this.#overview = undefined;
  }

  noteWritten(id: string): void {
    this.#written.add(id);
  }

  /** These tables' change records are looked at again when the run ends, and these columns for an index. */
  leaveForLater(ids: readonly string[], searched: readonly { table: TableName; column: string }[] = []): void {
    for (const id of ids) this.#untidy.add(id);
    this.#searched.push(...searched);
  }

  overview(project: string): Promise<Overview> {
    if (!this.#overview) {
      const overview = this.#warehouse.build(SETUP, (site) => this.#look(site, project));
      this.#overview = overview;
      overview.catch(() => this.#overview === overview && this.forget());
    }
    return this.#overview;
  }

  /** A model's state, if nothing that it uses in the warehouse has changed. */
  settledState(id: string, { states, settled }: Overview): ModelState | undefined {
    const state = settled.has(id) ? states.get(id) : undefined;
    return state && ![id, ...state.reads].some((read) => this.#written.has(read)) ? state : undefined;
  }

  /** Drops the change records that have been used, and adds the indexes that refreshes will want. */
  async finish(): Promise<void> {
    const [ids, searched] = [[...this.#untidy], this.#searched.splice(0)];
    this.#untidy.clear();
    this.forget();
    if (ids.length + searched.length === 0) return;
    await this.#warehouse.build(SETUP, async (site) => {
      if (site.recordSchemas[0] !== 'rowsmith') return;
      await site.changes.tidy(ids, () => holdsByTable(site));
      if (searched.length > 0) await site.indexInputs(searched);
    });
  }

  async #look(site: BuildSite, project: string): Promise<Overview> {
    const { dialect } = site;
    const states = new Map(await readModelStates(site));
    const candidates = [...states].flatMap(([id, { built, project: owner }]) =>
      owner === project && built && !built.isVolatile ? { id, ...built } : [],
    );
    const tables = new Map(
      [...[...states.values()].map(({ table }) => table), ...candidates.flatMap(({ uses }) => uses.tables)].map(
        (table) => [tableId(table, dialect), table],
      ),
    );
    const found = await site.objects([...tables.values()]);
    const objects = new Map([...tables.keys()].map((id, index) => [id, found[index]]));
    for (const [id, state] of states) {
      if (objects.get(id)) continue;
      await forgetModel(site, id);
      states.delete(id);
      this.leaveForLater([id, ...Object.keys(state.built?.holds ?? {})]);
    }

    const routines = await site.routines([...new Set(candidates.flatMap(({ uses }) => uses.routines))]);
    const holds = candidates.flatMap((candidate) => Object.values(candidate.holds));
    const quiet = await site.changes.areQuiet(holds);
    const restless = new Set(holds.filter((_, index) => !quiet[index]));
    const settled = candidates.filter(({ id, uses, catalog, holds: own }) => {
      if (!states.has(id) || Object.values(own).some((hold) => restless.has(hold))) return false;
      const isView = states.get(id)?.rows === undefined;
      const used = uses.routines.flatMap((name) => routines.filter((routine) => routine.name === name));
      return (
        isView === (objects.get(id)?.definition !== undefined) &&
        catalog ===
          catalogHash(
            uses.tables.map((table) => objects.get(tableId(table, dialect))),
            used,
          )
      );
    });
    const owners = new Map<string, Ownership[]>();
    for (const owner of await readOwners(site, 'model'))
      owners.set(owner.name, [...(owners.get(owner.name) ?? []), owner]);
    return { states, owners, settled: new Set(settled.map(({ id }) => id)) };
  }
}

/** Whether the running step is on record as the table's owner, with this definition and where it is now. */
export function isClaimed({ owners }: Overview, table: TableName, definition: string): boolean {
  const { owner } = currentScope();
  const same = JSON.stringify([owner?.project, owner?.step, owner?.home, definition]);
  return (
    !owner ||
    (owners.get(folded(tableLabel(table))) ?? []).some(
      (one) => JSON.stringify([one.project, one.step, one.home, one.definition]) === same,
    )
  );
}

/** Nothing keeps the table of a model that has left the project up to date, so nothing may be built on it. */
export function refuseOrphans(
  { owners, states }: Overview,
  model: Model,
  tables: readonly TableName[],
  dialect: Dialect,
): void {
  const { owner } = currentScope();
  const orphan = tables.find((table) => {
    const label = folded(tableLabel(table));
    if (
      model.projectTables?.has(label) !== false ||
      declarationOf(model, table) ||
      !states.has(tableId(table, dialect))
    )
      return false;
    return owners.get(label)?.every((one) => one.kind === 'model' && owner?.isSameProject(one));
  });
  if (orphan)
    throw new ConfigError(
      `${tableLabel(model.table)} reads ${tableLabel(orphan)}, whose model is no longer in the project`,
      {
        hint: `Read the table that took its place, or bring the model back. If something else fills it now, declare it with external: ${tableLabel(orphan)}.`,
      },
    );
}

/** For a model whose table has been dropped. */
export async function forgetModel(site: BuildSite, id: string): Promise<void> {
  await site.dropStages(stagePrefix(id), []);
  await forgetModelState(site, id);
}

const runs = new WeakMap<Warehouse, ModelRun>();

/** Each run opens its warehouse anew. */
export function modelRunOn(warehouse: Warehouse): ModelRun {
  if (!runs.has(warehouse)) runs.set(warehouse, new ModelRun(warehouse));
  return runs.get(warehouse) as ModelRun;
}
