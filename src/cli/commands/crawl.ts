import { Command } from 'commander';
import { readyApp } from '../../api/packs.js';
import { crawl } from '../../packs/catalog/app/step.js';
import { runOneShot } from '../execute.js';
import { type RunFlags, withRunFlags } from '../flags/common.js';

interface CrawlFlags extends RunFlags {
  output: string;
  app?: string;
  upload?: string;
  connectionQualifiedName?: string;
  connectionName?: string;
  includeFilter?: string;
  excludeFilter?: string;
  tempTableRegex?: string;
}

const base = new Command('crawl')
  .description("write a database's schemas, tables, columns and routines as entities")
  .argument('<url>', 'a postgres:// or mysql:// URL, or a SQLite or DuckDB file')
  .requiredOption('--output <folder>', 'the folder for raw/ and transformed/')
  .option(
    '--connection-qualified-name <name>',
    'what every qualified name starts with (default: default/<connector>/1)',
  )
  .option('--connection-name <name>', "the connection's name in every entity")
  .option(
    '--include-filter <filter>',
    'JSON such as {"^shop$": ["^sales$"]}, or a regular expression for database.schema',
  )
  .option('--exclude-filter <filter>', 'what to leave out, in the same forms')
  .option('--temp-table-regex <regex>', 'leave out the tables whose names match')
  .option('--upload <destination>', 'copy the entity files there, each with a checksum')
  .option('--app <file>', 'a .ts or .js file that exports a SqlApp, in place of the built-in crawler');

export const command = withRunFlags(base).action(async (url: string, flags: CrawlFlags) => {
  const { app, output, upload, connectionQualifiedName, connectionName, includeFilter, excludeFilter, tempTableRegex } =
    flags;
  const step = {
    ...(app ? { crawl: app, connection: url } : { crawl: url }),
    ...{ output, upload, connectionQualifiedName, connectionName, includeFilter, excludeFilter, tempTableRegex },
  };
  await runOneShot({ name: `crawl ${output}`, steps: { crawl: step }, kinds: [crawl(readyApp)] }, flags);
});
