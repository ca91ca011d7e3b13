import type { Column } from '../../engine/frame/relation.js';
import { typeLabel } from '../../engine/types/rules.js';
import type { Origin } from '../../sql/lineage.js';
import { folded } from '../../support/names.js';
import type { TableChange } from '../../warehouse/load/predict-changes.js';
import { type Action, runsInWarehouse, storesTable } from '../graph/action.js';
import { entriesOf } from '../graph/output.js';
import type { Hook } from '../graph/pipeline.js';
import { inputLabel, type Pipeline, parentsOf } from '../graph/pipeline.js';
import { splitIntoTasks } from '../graph/split-into-tasks.js';
import type { Failure, RunSettings } from '../state/run-record.js';
import type { BoundStep } from './infer-schemas.js';
import { bindPipeline } from './infer-schemas.js';

/** What a run would do, as plain data: this is what `plan --json` prints and the page shows. */

interface PlannedColumn {
  name: string;
  /** Unset for a field inside a struct. */
  type?: string;
  description?: string;
  /** Null when unknown. */
  origins: readonly Origin[] | null;
}

export interface PlannedOutput {
  /** What origins call it: the step, `step.output`, or a load's `schema.table`. */
  id: string;
  /** What follows the step's name and a dot, to read just this output. */
  name?: string;
  key: readonly string[];
  columns: PlannedColumn[];
}

type PlannedHook = Pick<Hook, 'on' | 'label'>;

const plannedHooks = (hooks: readonly Hook[] = []): PlannedHook[] => hooks.map(({ on, label }) => ({ on, label }));

/** What a run would do in one step. */
export interface PlannedStep {
  name: string;
  kind: string;
  role: string;
  /** The steps that it waits for, whether or not it reads them. */
  parents: string[];
  isSource: boolean;
  outputs: PlannedOutput[];
  note?: string;
  /** What each run says of it too, such as why a table is left to another program. */
  remark?: string;
  sql?: string;
  refresh?: BoundStep['refresh'];
  /** How a model's table is kept up. */
  stages?: BoundStep['stages'];
  description?: string;
  when?: string;
  /** How many items it runs for, or the step that gives them. */
  forEach?: string | number;
  hooks: PlannedHook[];
  tables: TableChange[];
  warnings: string[];
  error?: Failure;
}

/** What a run would do. */
export interface Plan {
  pipeline: string;
  tasks: { name: string; steps: string[]; needs: string[] }[];
  steps: PlannedStep[];
  /** The tables of models that are no longer in the project. */
  orphans: string[];
  /** What was said while the project was checked. */
  warnings: string[];
  hooks: PlannedHook[];
}

function plannedColumns({ name, nativeType, type, origins, fields = [] }: Column): PlannedColumn[] {
  const leaves = fields.map((field) => ({ name: [name, ...field.path].join('.'), origins: field.origins ?? null }));
  return [
    { name, type: leaves.length > 0 ? 'struct' : typeLabel(nativeType ?? type), origins: origins ?? null },
    ...leaves,
  ];
}

function descriptionOf(action: Action, column: string): string | undefined {
  const declared = action.role === 'model' ? action.model.columns : action.role === 'external' ? action.columns : {};
  return Object.entries(declared).find(([name]) => folded(name) === folded(column))?.[1].description;
}

/** Of every step, though in an environment only some would run. */
export const planOfAll = ({ environment, ...whole }: Pipeline): Promise<Plan> => planOf(whole);

export async function planOf(pipeline: Pipeline, selection: RunSettings = {}): Promise<Plan> {
  const tasks = splitIntoTasks(pipeline, selection).map(({ name, steps, needs }) => ({ name, steps, needs }));
  const chosen = new Set(tasks.flatMap(({ steps }) => steps));
  const { steps: bound, orphans } = await bindPipeline(pipeline);
  const steps = [...pipeline.steps.values()]
    .filter(({ name }) => chosen.has(name))
    .map((step): PlannedStep => {
      const { name, kind, action, from, description } = step;
      const { output, ...found } = bound.get(name) ?? { tables: [], warnings: [] };
      const outputs = entriesOf(output).map(([part, { key, columns }]) => ({
        id: storesTable(action) ? `${part}` : inputLabel({ step: name, output: part }),
        name: runsInWarehouse(action) ? undefined : action.role === 'load' ? part?.slice(part.indexOf('.') + 1) : part,
        key,
        columns: columns
          .flatMap(plannedColumns)
          .map((column) => ({ ...column, description: descriptionOf(action, column.name) })),
      }));
      const isSource = action.role !== 'model' && from.length === 0 && !action.reads?.length;
      const forEach = typeof step.forEach === 'string' ? step.forEach : step.forEach?.length;
      const control = { when: step.when?.condition, forEach, hooks: plannedHooks(step.hooks) };
      return {
        name,
        kind,
        role: action.role,
        parents: parentsOf(step),
        isSource,
        description,
        remark: action.remark,
        outputs,
        ...control,
        ...found,
      };
    });
  return {
    pipeline: pipeline.name,
    tasks,
    steps,
    orphans,
    warnings: pipeline.warnings,
    hooks: plannedHooks(pipeline.hooks),
  };
}
