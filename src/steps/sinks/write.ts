import { resolve } from 'node:path';
import { z } from 'zod';
import { shownPath } from '../../connectors/files/source.js';
import { outputFormat, writeRelation, writeSheets } from '../../connectors/files/write.js';
import { OUTPUT_FORMATS } from '../../connectors/files/write-options.js';
import type { Sheet } from '../../connectors/files/xlsx/write.js';
import { checkLocation, isRemote } from '../../connectors/remote/remote.js';
import { text } from '../../project/option-types.js';
import { ANY_INPUTS, NETWORK_RETRY, ONE_INPUT } from '../../run/graph/action.js';
import { entriesOf } from '../../run/graph/output.js';
import { stepKind } from '../../run/graph/step-kind.js';
import { ConfigError } from '../../support/errors.js';
import { counted } from '../../support/messages.js';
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
      .describe("False writes CSV cells that a spreadsheet would run as formulas without a leading '."),
  }),
  prepare({ write: target, ...options }, site) {
    checkLocation(target);
    options.delimiter = options.delimiter?.replace(/^(tab|\\t)$/, '\t');
    const hasSheets = outputFormat(target, options) === 'xlsx';
    const isSplit = target.includes('{name}');
    const locate = (path: string): string => (path === '-' || isRemote(path) ? path : resolve(site.directory, path));
    // An output's name comes from the data, and must not choose the folder.
    const pathOf = (name: string): string =>
      locate(
        target.replaceAll('{name}', () => name.replace(/[%/\\]|^\./g, (mark) => `%${mark.charCodeAt(0).toString(16)}`)),
      );
    return {
      role: 'sink',
      usesStdout: target === '-',
      retry: isRemote(target) ? NETWORK_RETRY : undefined,
      replaces: true,
      file: target === '-' || isSplit ? undefined : locate(target),
      inputs: hasSheets && !isSplit ? { ...ANY_INPUTS, least: 1 } : ONE_INPUT,
      async deliver(inputs, { inputNames = [], log }) {
        const outputs = inputs.flatMap((input, index) =>
          entriesOf(input).map(([name, relation]) => ({
            name,
            sheet: name ?? inputNames[index] ?? site.name,
            relation,
          })),
        );
        if (outputs.length > 1 && !isSplit && !hasSheets) {
          throw new ConfigError('its input has several outputs, which need a file each', {
            hint: 'Put {name} in the path, name one as step.output, or write an .xlsx workbook.',
          });
        }
        let [rows, formulas] = [0, 0];
        const onEscaped = (cells: number): void => {
          formulas += cells;
        };
        const asSheet = ({ sheet, relation }: (typeof outputs)[number]): Sheet => [sheet, relation];
        if (hasSheets && !isSplit) rows = await writeSheets(outputs.map(asSheet), locate(target));
        else {
          for (const output of outputs) {
            const path = pathOf(output.name ?? site.name);
            rows += await (hasSheets
              ? writeSheets([asSheet(output)], path)
              : writeRelation(output.relation, path, { ...options, onEscaped }));
          }
        }
        const escaped = `${counted(formulas, 'cell')} that a spreadsheet would run as a formula got a leading '`;
        // The summary has no note for each item of a for_each.
        if (formulas > 0) log.info(escaped);
        const notes = [
          target !== '-' && (isRemote(target) ? redact(target) : shownPath(locate(target))),
          formulas > 0 && escaped,
        ];
        return { rows, note: notes.filter(Boolean).join('; ') || undefined };
      },
    };
  },
});
