import type { Column } from '../engine/frame/relation.js';
import type { ModelState } from '../warehouse/metadata/model-states.js';
import { writeModelState } from '../warehouse/metadata/model-states.js';

import type { TrackedTable } from '../warehouse/metadata/tracked-tables.js';
import { updateStatements } from '../warehouse/metadata/update-log.js';
import type { BuildSite, QuerySite, StoredObject } from '../warehouse/model-site.js';
import type { Situation } from './choose-refresh.js';
import { columnSignatures } from './choose-refresh.js';

/** A model's rows before they are published. */
export interface Unpublished {
  site: QuerySite;
  /** Something to put after FROM. */
  source: string;
  columns: readonly Column[];
  rows?: number;
  /** These very rows have passed these checks before. */
  hasPassed: boolean;
}

export interface BuildRequest {
  /** A reason to rebuild whatever has changed. */
  rebuild?: string;
  checks?: { hash: string; run(rows: Unpublished): Promise<void> };
}

/** What a build knows once its snapshot has begun. */
export interface Build extends Situation {
  site: BuildSite;
  request: BuildRequest;
  /** What is in the model's place now. */
  existing: StoredObject | undefined;
  /** The last build's record, even if its table has gone. */
  stored: ModelState | undefined;
  tracked: Map<string, TrackedTable | undefined>;
  began: number;
}

export function inputVersions({ survey, tracked }: Build): ModelState['inputs'] {
  const entries = [...survey.inputs].flatMap(([id, { columns }]) => {
    const version = tracked.get(id)?.version;
    return version === undefined ? [] : [[id, { version, columns: columnSignatures(columns) }]];
  });
  return Object.fromEntries(entries);
}

export async function saveState(
  { site, id, stored: earlier, strategy, began, model, tracked, survey }: Build,
  state: ModelState,
  isUpdated: boolean,
): Promise<void> {
  await writeModelState(
    site,
    id,
    { ...state, reads: [...survey.inputs.keys()] },
    strategy.plan !== undefined,
    isUpdated ? updateStatements([model.table], began) : '',
  );
  const stoppedBeingLive = earlier?.plan !== undefined && state.plan === undefined;
  const needsTidying = (input: string): boolean =>
    stoppedBeingLive || !Object.hasOwn(state.inputs, input) || (tracked.get(input)?.loggedRows ?? 0) > 0;
  await site.changes.tidy(Object.keys({ ...state.inputs, ...earlier?.inputs }).filter(needsTidying));
}
