import type { Frame } from '../../engine/frame/frame.js';
import { counted } from '../../support/messages.js';
import { warn } from '../../support/scope.js';
import { checkDates } from './date-check.js';
import type { EntityMapping, FieldDefinition } from './mapping.js';
import { TransformerRegistry } from './registry.js';

/** What a `TransformContext` starts with. A test gives only what its transformer reads. */
export interface TransformContextOptions {
  /** Source files, by the name that the mapping gives them. */
  rawData?: Readonly<Record<string, Frame>>;
  /** The rows of the entities that have already run. */
  outputs?: Readonly<Record<string, Frame>>;
  globalConfig?: Readonly<Record<string, unknown>>;
  /** Every entity's definition. */
  mappings?: Readonly<Record<string, EntityMapping>>;
  registry?: TransformerRegistry;
}

/** A count of rows with an invalid cell. It says what was wrong, and never quotes a value. */
export interface DataProblem {
  entity: string;
  field: string;
  rows: number;
  cause: string;
}

/** What the transformers of one run share. */
export class TransformContext {
  readonly rawData: Readonly<Record<string, Frame>>;
  readonly outputs: Record<string, Frame>;
  readonly globalConfig: Readonly<Record<string, unknown>>;
  readonly mappings: Readonly<Record<string, EntityMapping>>;
  readonly registry: TransformerRegistry;
  readonly dataErrors: DataProblem[] = [];

  constructor(options: TransformContextOptions = {}) {
    // Without a prototype, a file or an entity may be named `constructor`.
    this.rawData = Object.assign(Object.create(null), options.rawData);
    this.outputs = Object.assign(Object.create(null), options.outputs);
    this.globalConfig = options.globalConfig ?? {};
    this.mappings = options.mappings ?? {};
    this.registry = options.registry ?? new TransformerRegistry();
  }

  /** A warning of the step. It should name columns and counts, and never a cell's value. */
  warn(message: string): void {
    warn(message);
  }

  /** Counts bad cells and warns of them. The run goes on, unless it is strict. */
  reportDataError(problem: DataProblem): void {
    if (problem.rows === 0) return;
    this.dataErrors.push(problem);
    warn(`${problem.entity}.${problem.field}: data error in ${counted(problem.rows, 'row')}: ${problem.cause}`);
  }

  /** Warns of cells that `cells.anyDate` cannot read, or may read in the wrong order. `cell` is SQL over `frame`. */
  async checkDates(label: string, frame: Frame, cell: string): Promise<void> {
    await checkDates(label, (await frame.relation()).sql, cell);
  }

  /** Lets a pack turn a definition of its own into a plain one. */
  resolveField(_field: string, definition: FieldDefinition): FieldDefinition {
    return definition;
  }
}
