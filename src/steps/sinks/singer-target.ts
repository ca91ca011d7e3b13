import { z } from 'zod';
import { feedTarget } from '../../connectors/singer/target.js';
import { text } from '../../project/option-types.js';
import { ONE_INPUT } from '../../run/graph/action.js';
import { entriesOf } from '../../run/graph/output.js';
import { stepKind } from '../../run/graph/step-kind.js';
import { withDeletedAt } from '../shared/marked-deletes.js';
import { command, config, configIn } from '../sources/singer-tap.js';

export const singerTarget = stepKind({
  name: 'singerTarget',
  options: z.object({
    singerTarget: command.describe('The command, as a list.'),
    config,
    stream: text.optional().describe("The stream's name, for an input that has none; the step's name unless set."),
  }),
  prepare: (options, site) => ({
    role: 'sink',
    inputs: ONE_INPUT,
    async deliver([input]) {
      const streams = new Map(
        entriesOf(input).map(([name = options.stream ?? site.name, relation]) => [name, withDeletedAt(relation)]),
      );
      return { rows: await feedTarget(options.singerTarget, configIn(site.directory, options.config), streams) };
    },
  }),
});
