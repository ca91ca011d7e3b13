import { type Column, type Relation, rootedAt, type StoredRelation } from '../../engine/frame/relation.js';
import { declaredColumns, describeExternal, matchesOf } from '../../models/external-tables.js';
import type { Model } from '../../models/model.js';
import type { Foresight, Prediction, StoredModels } from '../../models/predict.js';
import { predictModel, storedModels } from '../../models/predict.js';
import { DataError } from '../../support/errors.js';
import { folded } from '../../support/names.js';
import type { Dialect } from '../../warehouse/dialect.js';
import type { Reader } from '../../warehouse/interface.js';
import { type TableName, tableLabel, type Warehouse } from '../../warehouse/interface.js';
import {
  applyForecast,
  storedColumns,
  type TableChange,
  type TableForecast,
} from '../../warehouse/load/predict-changes.js';
import type { External } from '../graph/action.js';
import { withoutRows } from './saved-schema.js';

/** Something that a plan cannot know without running or contacting what it must not. It is no mistake. */
export class NotKnownAtPlanTime extends DataError {}

type Columns = readonly Column[] | undefined;

/** The warehouse as it would be after the loads so far, with columns and no rows. The real one is only read. */
export class PlannedTables implements Warehouse {
  readonly label: string;
  readonly dialect: Dialect;
  /** Steps have written tables that cannot be listed, in these schemas. */
  readonly openSchemas = new Set<string>();
  readonly #real: Warehouse;
  readonly #planned = new Map<string, Columns>();
  /** The query of each view that a model would make. */
  readonly #views = new Map<string, string>();
  #storedModels: Promise<StoredModels> | undefined;
  readonly #stored = new Map<string, Promise<Columns>>();
  readonly #stub: (relation: Relation, label: string) => Relation;

  constructor(real: Warehouse, stub: (relation: Relation, label: string) => Relation) {
    this.label = real.label;
    this.dialect = real.dialect;
    this.#real = real;
    this.#stub = stub;
  }

  async load(forecast: TableForecast): Promise<{ columns: Columns; change: TableChange }> {
    const key = folded(tableLabel(forecast.table));
    const outcome = applyForecast(forecast, this.#planned.get(key) ?? (await this.#columnsOf(forecast.table)));
    if (outcome.columns) this.#planned.set(key, outcome.columns);
    if (outcome.columns && forecast.mode === 'history') this.#planned.set(`${key}__`, outcome.columns);
    if (forecast.mode === 'history' || !forecast.columns || forecast.hasUnseenChildren)
      this.openSchemas.add(folded(forecast.table.schema));
    return outcome;
  }

  storedModels(): Promise<StoredModels> {
    this.#storedModels ??= this.#real.rehearse(storedModels);
    return this.#storedModels;
  }

  async model(model: Model): Promise<Prediction> {
    const foresight: Foresight = {
      stored: await this.storedModels(),
      table: (table) => {
        const key = folded(tableLabel(table));
        const columns = this.#planned.get(key);
        if (!columns && this.#planned.has(key)) throw new NotKnownAtPlanTime(`the columns of ${key} are unknown`);
        return columns && { columns, definition: this.#views.get(key) };
      },
      onMissing: (table) => {
        if (this.#isOpen(table)) throw new NotKnownAtPlanTime(`the table ${tableLabel(table)} is not there yet`);
      },
    };
    const key = folded(tableLabel(model.table));
    try {
      const prediction = await this.#real.rehearse((site) => predictModel(site, model, foresight));
      this.#planned.set(key, prediction.columns);
      if (model.materialize === 'view') this.#views.set(key, model.query.text);
      return prediction;
    } catch (error) {
      this.#planned.set(key, undefined);
      throw error;
    }
  }

  /** Returns the columns of its one table. A table that is not there yet has those that the step gives it. */
  async external({ declares, writes, columns }: External): Promise<Columns> {
    const { present } = await this.storedModels();
    if (!writes) {
      const lacking = declares.patterns.filter((pattern) => matchesOf(pattern, present).length === 0);
      for (const { schema } of lacking) this.openSchemas.add(schema.includes('*') ? '*' : folded(schema));
      return undefined;
    }
    const key = folded(tableLabel(writes));
    if (present.has(key))
      return this.#real.rehearse(async (site) => (await describeExternal(site, writes, columns)).columns);
    const declared = await this.#real.rehearse((site) => declaredColumns(site, columns));
    this.#planned.set(key, declared);
    if (!declared)
      throw new NotKnownAtPlanTime(`the table ${key} is not there yet, and not all its columns have a type`);
    return declared;
  }

  #isOpen(table: TableName): boolean {
    return (
      this.openSchemas.has(folded(table.schema)) ||
      this.openSchemas.has('*') ||
      this.#planned.has(folded(tableLabel(table)))
    );
  }

  async query(tables: readonly TableName[], build: (tables: Relation[]) => Promise<Relation>): Promise<StoredRelation> {
    const relations: Relation[] = [];
    for (const table of tables) {
      const label = tableLabel(table);
      const columns = this.#planned.get(folded(label)) ?? (await this.#columnsOf(table));
      if (!columns && this.#isOpen(table)) throw new NotKnownAtPlanTime(`the table ${label} is not there yet`);
      // The real warehouse has the better message.
      if (!columns) return this.#real.query([table], build);
      relations.push(rootedAt(label, this.#stub(withoutRows({ columns, key: [], extent: 'snapshot' }), label)));
    }
    return build(relations) as Promise<StoredRelation>;
  }

  read<T>(work: (reader: Reader) => Promise<T>): Promise<T> {
    return this.#real.read(work);
  }

  transaction(): never {
    throw new NotKnownAtPlanTime('it runs inside the warehouse');
  }

  build(): never {
    return this.transaction();
  }

  jointly(): never {
    return this.transaction();
  }

  rehearse(): never {
    return this.transaction();
  }

  release(): Promise<void> {
    return this.#real.release();
  }

  console(): never {
    return this.transaction();
  }

  #columnsOf(table: TableName): Promise<Columns> {
    const key = folded(tableLabel(table));
    if (!this.#stored.has(key)) this.#stored.set(key, storedColumns(this.#real, table));
    return this.#stored.get(key) as Promise<Columns>;
  }
}
