import { z } from 'zod';
import { FILE_FORMATS } from '../connectors/files/options.js';
import { readFiles } from '../connectors/files/read.js';
import { matchingPaths } from '../connectors/files/source.js';
import { DataError } from '../engine/errors.js';
import { declaredType } from '../engine/types.js';
import { dateFormat } from '../engine/values/dates.js';
import { checkedBy, columnName, text } from '../project/fields.js';
import { NO_INPUTS, stepKind } from '../run/step.js';
import { lastSchema, textColumns, widenToLast } from './drift.js';
import { rejectOptions, withRejects } from './rejects.js';

export const delimiter = z.string().regex(/^([^"\r\n\w]|tab|\\t)$/, 'expected one punctuation character, or tab');

export const read = stepKind({
  name: 'read',
  options: z.object({
    read: text.describe('A file, a glob, or - for standard input.'),
    format: z.enum(FILE_FORMATS).optional(),
    columns: z.record(z.string(), checkedBy(declaredType)).optional().describe('Declared types, by column.'),
    delimiter: delimiter.optional(),
    encoding: text.optional(),
    header: z
      .union([z.boolean(), z.array(columnName).min(1)])
      .optional()
      .describe('False, or the names, for a file without a header.'),
    headerRow: z.int().min(1).optional().describe('The line that holds the header.'),
    sheet: z.union([text, z.int().min(1)]).optional(),
    dateFormat: checkedBy(dateFormat).optional(),
    decimal: z.enum(['.', ',']).optional(),
    shortRows: z.enum(['fail', 'pad']).optional(),
    longRows: z.enum(['fail', 'join']).optional(),
    inferTypes: z.boolean().optional().describe('False leaves undeclared columns as text.'),
    ...rejectOptions,
  }),
  prepare({ read: pattern, ...options }, site) {
    const isPiped = pattern === '-';
    return {
      role: 'compute',
      // Checks must see every row, and standard input cannot be read twice.
      lazy: !options.columns && options.onError !== 'reject' && !isPiped,
      inputs: NO_INPUTS,
      files: () => (isPiped ? [] : matchingPaths(pattern, site.directory)),
      async run(_, context) {
        if (isPiped && context.isRetry) {
          throw new DataError('standard input cannot be read again', { hint: 'Repeat the whole command instead.' });
        }
        const last = await lastSchema(context, options);
        const relation = await withRejects(context, options, (reject) =>
          readFiles(pattern, { ...options, reject, textColumns: textColumns(last) }),
        );
        return widenToLast(relation, last, context, options);
      },
    };
  },
});
