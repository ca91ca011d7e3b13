import { z } from 'zod';
import { rename as renameColumns } from '../../engine/frame/operations.js';
import { columnName } from '../../project/option-types.js';
import { ONE_INPUT } from '../../run/graph/action.js';
import { single } from '../../run/graph/output.js';
import { stepKind } from '../../run/graph/step-kind.js';

export const rename = stepKind({
  name: 'rename',
  options: z.object({
    rename: z.record(z.string(), columnName).describe('Old name to new. Types and the key follow.'),
  }),
  prepare: (options) => ({
    role: 'compute',
    lazy: true,
    inputs: ONE_INPUT,
    run: async ([input]) => renameColumns(single(input), options.rename),
  }),
});
