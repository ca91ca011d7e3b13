import { availableParallelism } from 'node:os';
import { basename, resolve } from 'node:path';
import { Command } from 'commander';
import { packs } from '../../api/packs.js';
import { rosterDelivery } from '../../packs/roster/delivery.js';
import { loadDotEnv } from '../../project/locate.js';
import { mapping } from '../../steps/transforms/mapping.js';
import { ConfigError } from '../../support/errors.js';
import type { MappingReport } from '../../transform/field-map/deliver.js';
import { reportLines } from '../../transform/field-map/report.js';
import { runOneShot } from '../execute.js';
import { forceFlag, type RunFlags, withRunFlags } from '../flags/common.js';
import { print, printable, say } from '../output/terminal.js';

interface MapFlags extends RunFlags {
  sis?: string;
  mappings?: string;
  input: string;
  output: string;
  transformers?: string;
  dryRun?: boolean;
  diff?: boolean;
  quality?: boolean;
  sftp?: string | true;
}

const base = new Command('map')
  .description('turn a folder of exports into a CSV file for each entity of a mapping')
  .argument('[mapping]', 'a mapping file')
  .option('--sis <name>', 'use NAME_mapping.yaml from the mappings folder, or the bundled one (standard)')
  .option('--mappings <folder>', 'where --sis looks first (default: mappings)')
  .requiredOption('--input <folder>', 'the folder of source files')
  .requiredOption('--output <folder>', 'the folder to write to')
  .option('--transformers <file>', 'a .ts or .js file with your own transformers and transforms')
  .option('--dry-run', "show each entity's row count and columns, and write no files")
  .option('--diff', 'count the rows added, removed and changed since the files in the output folder')
  .option('--quality', 'report blanks, repeated keys and broken references')
  .addOption(forceFlag())
  .option('--sftp [url]', 'deliver the files as a zip to sftp://user@host/folder (or SFTP_URL)');

// Entities run concurrently, and each statement adds a thread, which busy-waits if DuckDB's own threads take its work.
base.setOptionValue('threads', Math.max(1, availableParallelism() - 1));

function chosenMapping(file: string | undefined, sis: string | undefined): string {
  if (file !== undefined && sis === undefined) return resolve(file);
  if (file !== undefined || sis === undefined) throw new ConfigError('give either a mapping file or --sis NAME');
  if (!/^\w+$/.test(sis)) throw new ConfigError('a name for --sis holds only letters, digits and _');
  return sis;
}

export const command = withRunFlags(base).action(async (file: string | undefined, flags: MapFlags) => {
  const { sis, mappings, input, output, transformers, dryRun, diff, quality } = flags;
  const map = { mapping: chosenMapping(file, sis), mappings, input, output, transformers, dryRun, diff, quality };
  const kinds = [mapping(packs, { logsReport: false })];
  const record = await runOneShot({ name: `map ${output}`, steps: { map }, kinds, isRecorded: !dryRun }, flags);
  const report = record.steps.map?.details as MappingReport | undefined;
  if (report && !flags.json) await print(`${printable(reportLines(report).join('\n'))}\n`);
  if (!flags.sftp || dryRun || record.status !== 'done' || !report) return;
  loadDotEnv('.');
  const name = sis ?? basename(file ?? '').replace(/(_mapping)?\.ya?ml$/i, '');
  const { deliverBySftp } = await import('../deliver-zip.js');
  say(await deliverBySftp(flags.sftp === true ? process.env.SFTP_URL : flags.sftp, name, report.files, rosterDelivery));
});
