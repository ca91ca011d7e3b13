import type { Column } from '../engine/frame/relation.js';
import type { Hold, Position, Standing, TrackingNeed } from '../warehouse/change-tracking.js';
import { grantStatements } from '../warehouse/grant-statements.js';
import type { ModelState } from '../warehouse/metadata/model-states.js';
import { analysisStatement, stateStatement } from '../warehouse/metadata/model-states.js';
import { updateStatements } from '../warehouse/metadata/update-log.js';
import type { BuildSite, QuerySite } from '../warehouse/model-site.js';
import type { NativeColumn, StoredObject } from '../warehouse/stored-object.js';
import { tableId } from '../warehouse/table-id.js';
import type { Analysis } from './analysis.js';
import { settingsHash } from './analysis.js';
import { commentStatements, commentsHash } from './contract.js';
import type { Model } from './model.js';
import type { ModelRun } from './model-run.js';
import { searchedColumns } from './plan/searched-columns.js';

/** What a build knows, and what it records when it is done. */

/** A model's rows before they are published. */
export interface Unpublished {
  site: QuerySite;
  /** Something to put after FROM. */
  source: string;
  columns: readonly Column[];
  rows?: number;
  /** These very rows have passed these checks before. */
  hasPassed: boolean;
  /** Set if all but these rows have, as something to put after FROM. */
  unchecked?: string;
}

export interface BuildRequest {
  /** A reason to rebuild whatever has changed. */
  rebuild?: string;
  /** With `onlyOfRows`, rows that have passed once need no checking again. */
  checks?: { hash: string; onlyOfRows: boolean; run(rows: Unpublished): Promise<void> };
}

export interface ModelOutcome {
  refresh: 'unchanged' | 'incremental' | 'full' | 'view';
  /** Why it was rebuilt in full, or a part of it was. */
  reason?: string;
  /** All that the table has. */
  rows?: number;
  added?: number;
  removed?: number;
  /** How long its last rebuild took. */
  rebuildSeconds?: number;
  columns?: readonly NativeColumn[];
}

export type Built = NonNullable<ModelState['built']>;

export interface Input extends TrackingNeed {
  id: string;
  /** Unset if it could not be tracked after all. */
  standing?: Standing;
}

/** What a build knows once its snapshot has begun. */
export interface Build {
  site: BuildSite;
  run: ModelRun;
  request: BuildRequest;
  id: string;
  model: Model;
  analysis: Analysis;
  isAnalysisNew: boolean;
  queryHash: string;
  /** What is in the model's place now. */
  existing: StoredObject | undefined;
  /** The last build's record, even if its table has gone. */
  stored: ModelState | undefined;
  /** That record, if it describes `existing`. */
  built: Built | undefined;
  inputs: Input[];
  /** Its own table, by which another's write to it shows. */
  own?: Input;
  /** Why an input could not be tracked after all. */
  obstacle?: string;
  began: number;
}

export const inputRows = ({ inputs }: Build): number =>
  inputs.reduce((sum, { standing }) => sum + (standing?.rows ?? 0), 0);
export const changedRows = ({ inputs }: Build): number =>
  inputs.reduce((sum, { standing }) => sum + (standing?.changed ?? 0), 0);

interface Result extends Pick<ModelState, 'rows' | 'stages'>, Pick<Built, 'plan' | 'made' | 'costs'> {
  /** Its position in its own table. */
  position?: Position;
  isWritten: boolean;
  isRebuilt: boolean;
}

/** Writes the model's comments, grants and record, in the transaction that publishes its rows. */
export async function conclude(
  build: Build,
  { rows, stages, plan, made, costs, position, isWritten, isRebuilt }: Result,
): Promise<void> {
  const { site, run, id, model, analysis, stored, built, request } = build;
  const { dialect } = site;
  const { uses, catalog, definition, columns, isVolatile } = analysis;
  const holds: Record<string, Hold> = position ? { [id]: { table: model.table, position } } : {};
  for (const { id: input, object, columns: wanted, standing } of (await site.changes.release(id)) ? build.inputs : [])
    if (standing) holds[input] = { table: object.table, position: standing.position, columns: wanted };
  const isHeld = build.inputs.every((input) => Object.hasOwn(holds, input.id));

  const hasGrown = inputRows(build) > 2 * (built?.indexedRows ?? 0);
  const searched = plan && analysis.plan && (isRebuilt || hasGrown) ? searchedColumns(analysis.plan).inputs : undefined;
  const state: ModelState = {
    table: model.table,
    project: model.project,
    environment: model.environment,
    query: build.queryHash,
    comments: commentsHash(model),
    checks: request.checks?.hash ?? '',
    rows,
    reads: uses.tables.map((table) => tableId(table, dialect)),
    stages,
    built: {
      settings: settingsHash(model, dialect, uses),
      ...{ catalog, definition, plan, uses, columns, holds, made, costs },
      isVolatile: isVolatile || !isHeld,
      grants: model.grants ?? {},
      indexedRows: searched ? inputRows(build) : built?.indexedRows,
    },
  };
  const hasNewComments = built !== undefined && state.comments !== stored?.comments;
  const statements = [
    ...(isRebuilt || hasNewComments ? commentStatements(model, columns, hasNewComments) : []),
    // DuckDB has no roles, and a project can be tried there as it is.
    ...(dialect.name === 'postgres'
      ? grantStatements(model.table, model.grants, stored?.built?.grants, isRebuilt)
      : []),
    ...(JSON.stringify(state) === JSON.stringify(stored) ? [] : [stateStatement(site, id, state, !stored)]),
    ...(build.isAnalysisNew ? [analysisStatement(site, id, analysis, !stored?.built)] : []),
    ...(isWritten && site.recordSchemas[0] === 'rowsmith' ? [updateStatements([model.table], build.began)] : []),
  ];
  if (statements.length > 0) await site.run(statements.join(';\n'));
  if (isWritten) run.noteWritten(id);
  const earlier = built?.holds ?? {};
  const hasMoved = (input: string): boolean => JSON.stringify(earlier[input]) !== JSON.stringify(holds[input]);
  run.leaveForLater(
    Object.keys({ ...earlier, ...holds }).filter((input) => hasMoved(input) || dialect.name === 'duckdb'),
    searched,
  );
}
