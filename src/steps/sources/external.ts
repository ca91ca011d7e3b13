import { z } from 'zod';
import { checkedBy, listOf } from '../../project/option-types.js';
import { NO_INPUTS } from '../../run/graph/action.js';
import { OptionError, stepKind } from '../../run/graph/step-kind.js';
import { parseTableName } from '../../warehouse/interface.js';
import { columnsKey } from '../models/define.js';

export const external = stepKind({
  name: 'external',
  options: z.object({
    external: listOf(checkedBy(parseTableName)).describe(
      'Warehouse tables that another program fills, as schema.table. A * stands for any text.',
    ),
    track: z
      .boolean()
      .optional()
      .describe('With false, Rowsmith adds nothing to them, and the models that read them are rebuilt on each run.'),
    columns: columnsKey,
  }),
  prepare({ external: names, track = true, columns }, site) {
    const patterns = names.map(parseTableName);
    const isOne = names.length === 1 && !names.join().includes('*');
    if (columns && !isOne)
      throw new OptionError(['columns'], 'columns would have no effect: the step stands for several tables', {
        hint: 'Give the table a step of its own.',
      });
    return {
      role: 'external',
      inputs: NO_INPUTS,
      declares: { step: site.name, patterns, isTracked: track },
      writes: isOne ? patterns[0] : undefined,
      columns: columns ?? {},
    };
  },
});
