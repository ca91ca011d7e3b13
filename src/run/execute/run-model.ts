import { buildModel } from '../../models/build.js';
import type { ModelOutcome, Unpublished } from '../../models/build-state.js';
import { refuseOutsideWrites } from '../../models/environments.js';
import { placed } from '../../models/model.js';
import { counted } from '../../support/messages.js';
import type { Scalar } from '../../support/scope.js';
import { currentScope } from '../../support/scope.js';
import { tableLabel } from '../../warehouse/interface.js';
import type { ModelAction } from '../graph/action.js';
import type { Visit } from '../graph/walk.js';
import { hashOf } from '../state/fingerprint.js';
import { shapeOf } from '../state/run-graph.js';
import type { StepReport } from '../state/run-record.js';
import { rowsInWarehouse } from './check-subjects.js';
import type { Expectations } from './checks.js';
import { runChecks } from './checks.js';

/** Changes with the checks, and with the vars that they use. */
export function checksHash(expect: Expectations, vars: Readonly<Record<string, Scalar>>): string {
  const text = JSON.stringify(expect);
  return hashOf([expect, Object.entries(vars).filter(([name]) => text.includes(`$${name}`))]);
}

/** Builds a model with its step's checks, and says what became of it. */
export async function runModel(action: ModelAction, { step, context }: Visit): Promise<StepReport> {
  const { model, place } = action;
  const { warehouse, fullRefresh } = context;
  const { name, expect } = step;
  const checks = (expect || model.environment) && {
    hash: expect ? checksHash(expect, currentScope().vars) : '',
    onlyOfRows: isEmpty(checksOfOtherThings(expect ?? {})),
    async run(rows: Unpublished) {
      if (expect)
        await runChecks(rowsInWarehouse(name, model, rows), rows.hasPassed ? checksOfOtherThings(expect) : expect);
      if (model.environment) await refuseOutsideWrites(rows.site, model.environment.name);
    },
  };
  const build = (): Promise<ModelOutcome> =>
    buildModel(warehouse, model, { checks, rebuild: fullRefresh ? 'a full refresh was asked for' : undefined }).catch(
      (error: unknown) => {
        throw placed(error, place);
      },
    );
  const { refresh: kind, rows, columns = [], ...how } = await (action.around?.(warehouse, build) ?? build());
  const changes = `${counted(how.added ?? 0, 'row')} added and ${how.removed} removed`;
  const effect = {
    unchanged: 'unchanged',
    view: 'made as a view',
    full:
      how.added === undefined
        ? `rebuilt in full, since ${how.reason}`
        : `partly rebuilt, since ${how.reason}; ${changes}`,
    incremental: `refreshed incrementally, ${changes}`,
  }[kind];
  return {
    rows,
    note: action.remark,
    outputs: [shapeOf(columns)],
    refresh: { kind, ...how },
    tables: [{ table: tableLabel(model.table), rows: rows ?? 0, effect }],
  };
}

const isEmpty = (checks: object): boolean =>
  Object.values(checks).every((some) => some === undefined || (typeof some === 'object' && isEmpty(some)));

/** Rows that have passed need checking again only against other tables and the clock. Warnings are given on each run. */
function checksOfOtherThings({ relationships, empty, fresh, conditions, warn }: Expectations): Expectations {
  return { relationships, empty, fresh, conditions, warn };
}
