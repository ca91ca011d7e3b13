import { Command } from 'commander';
import { projectDirectory } from '../../project/locate.js';
import { formatSeconds } from '../../run/report/wording.js';
import type { RunRecord } from '../../run/state/run-record.js';
import { RunStore } from '../../run/state/run-store.js';
import { projectFlag, wholeNumber } from '../flags/common.js';
import { formatFailure, summarize } from '../output/summary.js';
import { alignRows } from '../output/table.js';
import { print, printable, printJson, say } from '../output/terminal.js';

export const command = new Command('runs')
  .description('list recent runs, or show one')
  .argument('[run]', "the run's id, or its last characters")
  .addOption(projectFlag())
  .option('--limit <n>', 'how many to list', wholeNumber, 20)
  .option('--json', 'print the records as JSON')
  .action(async (id: string | undefined, flags: { project?: string; limit: number; json?: boolean }) => {
    const store = new RunStore(projectDirectory(flags.project));
    if (id !== undefined) {
      const record = store.find(id);
      return flags.json
        ? printJson(record)
        : print(`${[...messagesOf(record), await summarize(record, store.folder(record.id))].join('\n')}\n`);
    }
    const records = store
      .ids()
      .slice(0, flags.limit)
      .flatMap((run) => store.folder(run).read() ?? []);
    if (flags.json) return printJson(records);
    if (records.length === 0) return say('no runs yet');
    const rows = records.map((run) => [
      run.id,
      printable(run.pipeline),
      run.status,
      `${run.startedAt.slice(0, 19)}Z`,
      formatSeconds(run.seconds),
    ]);
    return print(
      `${(await alignRows([['run', 'pipeline', 'status', 'started', 'time'], ...rows], (column) => column === 4)).join('\n')}\n`,
    );
  });

function messagesOf(record: RunRecord): string[] {
  return Object.entries(record.steps).flatMap(([name, { warnings, error }]) => [
    ...warnings.map((warning) => `warning: ${name}: ${printable(warning)}`),
    ...(error ? [`error: ${name}: ${formatFailure(error)}`] : []),
  ]);
}
