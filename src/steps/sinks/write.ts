import { resolve } from 'node:path';
import { z } from 'zod';
import { shownPath } from '../../connectors/files/source.js';
import { OUTPUT_FORMATS, outputFormat, writeRelation } from '../../connectors/files/write.js';
import { checkLocation, isRemote } from '../../connectors/remote/remote.js';
import { text } from '../../project/option-types.js';
import { entriesOf, NETWORK_RETRY, ONE_INPUT, stepKind } from '../../run/graph/step-kind.js';
import { ConfigError } from '../../support/errors.js';
import { redact } from '../../support/secrets.js';
import { delimiter } from '../sources/read.js';

export const write = stepKind({
  name: 'write',
  options: z.object({
    write: text.describe("The file to replace, or - for standard output. {name} stands for each output's name."),
    format: z.enum(OUTPUT_FORMATS).optional().describe("The file's format; from its extension unless set."),
    delimiter: delimiter.optional().describe('What separates the cells, such as ; or tab.'),
    escapeFormulas: z
      .boolean()
      .optional()
      .describe('Keep a cell that starts with = + - or @ as text in a spreadsheet.'),
  }),
  prepare({ write: target, ...options }, site) {
    checkLocation(target);
    outputFormat(target, options);
    const locate = (path: string): string => (path === '-' || isRemote(path) ? path : resolve(site.directory, path));
    return {
      role: 'sink',
      retry: isRemote(target) ? NETWORK_RETRY : undefined,
      replaces: true,
      file: target === '-' || target.includes('{name}') ? undefined : locate(target),
      inputs: ONE_INPUT,
      async deliver([input]) {
        const outputs = entriesOf(input);
        if (outputs.length > 1 && !target.includes('{name}')) {
          throw new ConfigError('its input has several outputs, which need a file each', {
            hint: 'Put {name} in the path, or name one as step.output.',
          });
        }
        let rows = 0;
        for (const [name = site.name, relation] of outputs) {
          // An output's name comes from the data, and must not choose the folder.
          const file = target.replaceAll('{name}', () =>
            name.replace(/[%/\\]|^\./g, (mark) => `%${mark.charCodeAt(0).toString(16)}`),
          );
          rows += await writeRelation(relation, locate(file), options);
        }
        return {
          rows,
          note: target === '-' ? undefined : isRemote(target) ? redact(target) : shownPath(locate(target)),
        };
      },
    };
  },
});
