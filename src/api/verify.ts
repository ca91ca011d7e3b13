import { type Verification, verifyModel } from '../models/verify.js';
import { type Selection, selectSteps } from '../run/graph/selectors.js';
import { ConfigError } from '../support/errors.js';
import { adjustScope } from '../support/scope.js';
import { tableLabel } from '../warehouse/interface.js';
import { openWarehouse } from '../warehouse/open.js';
import { inOwnCall, type ProjectOptions, pipelineOf } from './call.js';
import type { PluginList, WithPlugins } from './pipeline.js';

/** How one model's table compares with its query. */
export interface VerifiedModel extends Verification {
  table: string;
  isEqual: boolean;
}

/** The flags of `rowsmith verify`. */
export interface VerifyOptions extends ProjectOptions, Selection {
  /** How many rows to give of each kind; 10 unless set. */
  limit?: number;
  /** Called as soon as each model has been compared. */
  onResult?(result: VerifiedModel): void | Promise<void>;
}

function whyNoModels({ select = [], exclude, env }: VerifyOptions): string {
  if (env !== undefined) return `no chosen model differs from production's, so ${env} has no copy to verify`;
  if (exclude) return 'the selection leaves no model';
  return select.length > 0 ? `"${select.join(' ')}" is not a model` : 'the project has no models';
}

/**
 * Compares each model's table with its query, as `rowsmith verify --json` prints it.
 *
 * @example
 * const wrong = (await verifyModels('.')).filter(({ isEqual }) => !isEqual);
 */
export function verifyModels<const Given extends PluginList = []>(
  project: WithPlugins<Given> | string,
  options: VerifyOptions = {},
): Promise<VerifiedModel[]> {
  const { select, exclude, limit = 10, onResult } = options;
  return inOwnCall(options, ['select', 'exclude', 'limit', 'onResult'], async () => {
    const pipeline = await pipelineOf(project, options);
    const chosen = selectSteps(pipeline, { select, exclude });
    const models = [...pipeline.steps.values()].flatMap(({ name, action }) =>
      chosen.has(name) && action.role === 'model' ? [action.model] : [],
    );
    if (models.length === 0) throw new ConfigError(whyNoModels(options));
    const warehouse = openWarehouse(pipeline.warehouse);
    const results: VerifiedModel[] = [];
    try {
      for (const model of models) {
        const found = await adjustScope({ timeZone: pipeline.timeZone }, () => verifyModel(warehouse, model, limit));
        const isEqual = !found.fault && found.missing.count + found.extra.count === 0;
        const result = { table: tableLabel(model.table), isEqual, ...found };
        results.push(result);
        await onResult?.(result);
      }
    } finally {
      await warehouse.release();
    }
    return results;
  });
}
