import { type Column, type Relation, rootedAt, type StoredRelation } from '../../engine/frame/relation.js';
import { DataError } from '../../support/errors.js';
import { folded } from '../../support/names.js';
import type { Reader } from '../../warehouse/interface.js';
import { type TableName, tableLabel, type Warehouse } from '../../warehouse/interface.js';
import {
  applyForecast,
  storedColumns,
  type TableChange,
  type TableForecast,
} from '../../warehouse/load/predict-changes.js';
import { withoutRows } from './saved-schema.js';

/** Something that a plan cannot know without running or contacting what it must not. It is no mistake. */
export class NotKnownAtPlanTime extends DataError {}

type Columns = readonly Column[] | undefined;

/** The warehouse as it would be after the loads so far, with columns and no rows. The real one is only read. */
export class PlannedTables implements Warehouse {
  readonly label: string;
  /** Steps have written tables that cannot be listed, in these schemas. */
  readonly openSchemas = new Set<string>();
  readonly #real: Warehouse;
  readonly #planned = new Map<string, Columns>();
  readonly #stored = new Map<string, Promise<Columns>>();
  readonly #stub: (relation: Relation, label: string) => Relation;

  constructor(real: Warehouse, stub: (relation: Relation, label: string) => Relation) {
    this.label = real.label;
    this.#real = real;
    this.#stub = stub;
  }

  async load(forecast: TableForecast): Promise<{ columns: Columns; change: TableChange }> {
    const key = folded(tableLabel(forecast.table));
    const outcome = applyForecast(forecast, this.#planned.get(key) ?? (await this.#columnsOf(forecast.table)));
    this.#planned.set(key, outcome.columns);
    if (forecast.mode === 'history') this.#planned.set(`${key}__`, outcome.columns);
    if (forecast.mode === 'history' || !forecast.columns || forecast.hasUnseenChildren)
      this.openSchemas.add(folded(forecast.table.schema));
    return outcome;
  }

  async query(tables: readonly TableName[], build: (tables: Relation[]) => Promise<Relation>): Promise<StoredRelation> {
    const relations: Relation[] = [];
    for (const table of tables) {
      const label = tableLabel(table);
      const columns = this.#planned.get(folded(label)) ?? (await this.#columnsOf(table));
      if (!columns && (this.openSchemas.has(folded(table.schema)) || this.openSchemas.has('*')))
        throw new NotKnownAtPlanTime(`the table ${label} is not there yet`);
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

  console(): never {
    return this.transaction();
  }

  #columnsOf(table: TableName): Promise<Columns> {
    const key = folded(tableLabel(table));
    if (!this.#stored.has(key)) this.#stored.set(key, storedColumns(this.#real, table));
    return this.#stored.get(key) as Promise<Columns>;
  }
}
