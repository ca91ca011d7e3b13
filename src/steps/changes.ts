import { z } from 'zod';
import { findFiles } from '../connectors/files/find.js';
import { matchingPaths } from '../connectors/files/source.js';
import { DataError } from '../engine/errors.js';
import { columnName, listOf, text } from '../project/fields.js';
import { NO_INPUTS, stepKind } from '../run/step.js';
import { rejectOptions, withRejects } from './rejects.js';

export const changes = stepKind({
  name: 'changes',
  options: z.object({
    changes: text.describe('A file of Debezium messages, a glob, or - for standard input.'),
    tables: listOf(text)
      .optional()
      .describe('The tables to take, as table or schema.table, with * for any text; all unless set.'),
    key: listOf(columnName).optional().describe("The key's columns, for messages that come without a key."),
    trimSchemaPrefix: text.optional().describe("Taken off the start of each schema's name."),
    addSchemaPrefix: text.optional().describe("Put before each schema's name."),
    trimModuleNames: z
      .boolean()
      .optional()
      .describe('False keeps a schema such as mod_users_storage from becoming users.'),
    ...rejectOptions,
  }),
  prepare({ changes: pattern, tables, ...options }, site) {
    return {
      role: 'compute',
      lazy: false,
      inputs: NO_INPUTS,
      files: () => (pattern === '-' ? [] : matchingPaths(pattern, site.directory)),
      async run(_, context) {
        if (pattern === '-' && context.isRetry)
          throw new DataError('standard input cannot be read again', { hint: 'Repeat the whole command instead.' });
        const { readDebezium } = await import('../connectors/debezium/read.js');
        const matches = tables && (await import('picomatch')).default(tables);
        const wanted = matches && ((schema: string, table: string) => matches(table) || matches(`${schema}.${table}`));
        const files = await findFiles(pattern);
        return withRejects(context, options, (reject) => readDebezium(files, { ...options, wanted, reject }));
      },
    };
  },
});
