import { z } from 'zod';
import { ConfigError } from '../engine/errors.js';
import { columnName, listOf, text } from '../project/fields.js';
import { entriesOf, ONE_INPUT, stepKind } from '../run/step.js';
import { LOAD_MODES, type StagedLoad, stageLoad } from '../warehouse/load.js';
import { parseTarget, tableLabel } from '../warehouse/warehouse.js';

export const load = stepKind({
  name: 'load',
  options: z.object({
    load: text.describe('schema.table; or a schema, for an input with named outputs.'),
    mode: z.enum(LOAD_MODES).optional().describe('Unless set: replace for a snapshot; merge or append for a delta.'),
    key: listOf(columnName).optional().describe("The columns that identify a row; the input's own key unless set."),
  }),
  prepare({ load: written, ...options }) {
    const target = parseTarget(written);
    return {
      role: 'load',
      inputs: ONE_INPUT,
      writes: target,
      async stage([input], context) {
        const outputs = entriesOf(input);
        const loads: StagedLoad[] = [];
        for (const [output, relation] of outputs) {
          const name = target.name ?? output;
          if (name === undefined)
            throw new ConfigError(`"${written}" names no table`, {
              hint: `Write it as schema.table, such as main.${written}.`,
            });
          if (target.name && outputs.length > 1) {
            throw new ConfigError('its input has several outputs, which need a table each', {
              hint: `Load into the schema ${target.schema}, or name one as step.output.`,
            });
          }
          const table = { schema: target.schema, name };
          const fullRefresh = context.fullRefresh && context.isFirst(tableLabel(table));
          loads.push(await stageLoad(relation, table, { ...options, fullRefresh }));
        }
        return loads;
      },
    };
  },
});
