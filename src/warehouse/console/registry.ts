import { withoutComments } from '../../sql/lexer.js';
import { ConfigError } from '../../support/errors.js';
import type { StatementResult, Warehouse } from '../interface.js';
import { provideMetadb } from '../metadata/metadb.js';
import { log } from '../metadata/update-log.js';
import { patternOf } from './command.js';
import { MAPPING_COMMANDS } from './mappings.js';
import { SETTING_COMMANDS } from './settings.js';
import { TABLE_COMMANDS } from './tables.js';
import { USER_COMMANDS } from './users.js';

const COMMANDS = [...MAPPING_COMMANDS, ...TABLE_COMMANDS, ...USER_COMMANDS, ...SETTING_COMMANDS].map((command) => ({
  ...command,
  pattern: patternOf(command.form),
}));

/** How to run a statement that is Rowsmith's own; undefined for one that goes to the database as it is. */
export function commandFor(statement: string): ((warehouse: Warehouse) => Promise<StatementResult>) | undefined {
  const text = withoutComments(statement).trim();
  const command = COMMANDS.find(({ pattern }) => pattern.test(text));
  if (!command) {
    const forms = COMMANDS.filter(({ starts }) => starts?.test(text)).map(({ form }) => `${form};`);
    if (forms.length === 0) return undefined;
    return () =>
      Promise.reject(
        new ConfigError('the statement is not complete, or has a mistake', {
          hint: `Write it as: ${forms.join(' or: ')}`,
        }),
      );
  }
  const values = command.pattern.exec(text)?.slice(1) ?? [];
  return (warehouse) =>
    warehouse.transaction(async (transaction) => {
      await transaction.noteUnrecordedWrites();
      await provideMetadb(transaction);
      const result = (await command.run(transaction, ...values)) ?? 'done';
      if (typeof result !== 'string') return result;
      await log(transaction, 'INFO', text.replace(/(?<=password\s+)'(?:[^']|'')*'/i, "'***'").replace(/\s+/g, ' '));
      return { message: result };
    });
}
