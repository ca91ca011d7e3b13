import type { Warehouse } from '../../warehouse/interface.js';
import { tableNames } from '../../warehouse/metadata/managed-tables.js';
import type { SourceSchema } from '../../warehouse/metadata/source-schemas.js';
import { readSourceSchemas, writeSourceSchema } from '../../warehouse/metadata/source-schemas.js';
import type { Transaction } from '../../warehouse/transaction.js';
import type { Pipeline, Step } from '../graph/pipeline.js';
import { stepsFedBy, targetOf, targetsFedBy } from '../graph/pipeline.js';

/**
 * A source's last schema. One that feeds a load is kept in that load's warehouse. Any other describes no warehouse, and
 * is kept in the project's folder.
 */
export class RememberedSchemas {
  readonly #pipeline: Pipeline;
  readonly #warehouse: Warehouse;
  readonly #recallLocal: (step: string) => unknown;
  #stored: Promise<{ schemas: SourceSchema[]; dropped: Set<string> }> | undefined;

  constructor(pipeline: Pipeline, warehouse: Warehouse, recallLocal: (step: string) => unknown) {
    this.#pipeline = pipeline;
    this.#warehouse = warehouse;
    this.#recallLocal = recallLocal;
  }

  async recall(step: string): Promise<unknown> {
    const targets = targetsFedBy(this.#pipeline, step);
    if (targets.length === 0) return this.#recallLocal(step);
    this.#stored ??= this.#read();
    const { schemas, dropped } = await this.#stored.catch((error: unknown) => {
      this.#stored = undefined;
      throw error;
    });
    const standing = targets.filter((target) => !dropped.has(target));
    const schema = schemas.find((stored) => stored.step === step && standing.includes(stored.target));
    // Format 1 kept every schema in the project's folder.
    return schema ? JSON.parse(schema.value) : standing.length > 0 ? this.#recallLocal(step) : undefined;
  }

  /** Stores the schemas of the sources that feed `load`, in its transaction. */
  async commit(transaction: Transaction, load: Step, schemas: Readonly<Record<string, unknown>>): Promise<void> {
    const target = targetOf(load);
    for (const [step, schema] of Object.entries(schemas)) {
      if (stepsFedBy(this.#pipeline, step).includes(load))
        await writeSourceSchema(transaction, { step, target, value: JSON.stringify(schema) });
    }
  }

  async #read(): Promise<{ schemas: SourceSchema[]; dropped: Set<string> }> {
    const loads = [...this.#pipeline.steps.values()].filter(({ action }) => action.role === 'load');
    // The first survey then need not wait for DuckDB to start.
    const [present, schemas] = this.#warehouse.isAbsent
      ? [new Set<string>(), []]
      : await this.#warehouse.read(async (reader) => [
          await tableNames(reader),
          await readSourceSchemas(reader, loads.map(targetOf)),
        ]);
    const dropped = loads.filter((load) => load.action.writes?.name && !present.has(targetOf(load)));
    return { schemas, dropped: new Set(dropped.map(targetOf)) };
  }
}
