import { existsSync, readdirSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { ConfigError } from '../../../support/errors.js';
import { currentScope } from '../../../support/scope.js';
import { readSourceText } from '../../../support/source-text.js';

/** The text of every `.sql` file under a folder, by its name in capitals: `fetch_tables.sql` is `FETCH_TABLES`. */
export function readSqlFiles(folder: string): Map<string, string> {
  const root = resolve(currentScope().directory ?? '.', folder);
  if (!existsSync(root)) throw new ConfigError(`there is no folder ${root}`);
  const texts = new Map<string, string>();
  for (const file of readdirSync(root, { recursive: true, encoding: 'utf8' }).filter((name) => name.endsWith('.sql'))) {
    const key = basename(file, '.sql').toUpperCase();
    if (texts.has(key))
      throw new ConfigError(`${folder} has two files that would both be ${key}`, { hint: `Rename ${file}.` });
    texts.set(key, readSourceText(join(root, file)).trim());
  }
  return texts;
}
