import { shownPath } from '../../connectors/files/source.js';
import { formatSeconds, hookNote, noteOn } from '../../run/report/wording.js';
import type { RunRecord, StepStatus } from '../../run/state/run-record.js';
import type { RunFolder } from '../../run/state/run-store.js';
import { counted } from '../../support/messages.js';
import type { TableReport } from '../../warehouse/interface.js';
import { alignRows } from './table.js';
import { type Color, paint, printable } from './terminal.js';

const STATUS_COLORS: Record<StepStatus, Color> = {
  waiting: 'dim',
  running: 'yellow',
  done: 'green',
  reused: 'green',
  failed: 'red',
  skipped: 'dim',
  interrupted: 'yellow',
};

const formatCount = (count: number | undefined): string => (count === undefined ? '' : counted(count, '', '').trim());

/** Tables, with those split from nested values drawn under the table that they came from. */
function tableTree(tables: readonly TableReport[], parent?: string, indent = '  '): string[][] {
  const level = tables.filter(
    (table) => (tables.some((other) => other.table === table.parent) ? table.parent : undefined) === parent,
  );
  return level.flatMap((table, index) => {
    const [branch, trunk] =
      parent === undefined ? ['', ''] : index === level.length - 1 ? ['└─ ', '   '] : ['├─ ', '│  '];
    return [
      [indent + branch + printable(table.table), '', formatCount(table.rows), '', table.effect],
      ...tableTree(tables, table.table, indent + trunk),
    ];
  });
}

/** Rows and time for each step, and how the run ended. */
export async function summarize(record: RunRecord, folder: RunFolder, isBrief = false): Promise<string> {
  const steps = Object.entries(record.steps);
  const rows = steps.flatMap(([name, step]) => [
    [
      name,
      paint(STATUS_COLORS[step.status], step.status),
      formatCount(step.rows),
      formatSeconds(step.seconds),
      printable(noteOn(name, step, isBrief)),
    ],
    ...(step.tables && step.tables.length > 1 ? tableTree(step.tables) : []),
  ]);
  const header = ['step', 'status', 'rows', 'time', ''].map((title) => paint('dim', title));
  const lines = await alignRows([header, ...rows], (column) => column === 2 || column === 3);
  for (const [name] of steps.filter(([, step]) => step.rejects))
    lines.push(`rejects of ${name}: ${shownPath(folder.rejectsPath(name))}`);
  for (const hook of record.hooks ?? []) lines.push(printable(hookNote(hook)));
  const warnings = steps.reduce((sum, [, step]) => sum + step.warnings.length, 0);
  const time =
    record.seconds === undefined
      ? ''
      : ` ${record.status === 'done' ? 'in' : 'after'} ${formatSeconds(record.seconds)}`;
  return [
    ...lines,
    `${record.status}${time}${warnings > 0 ? `, with ${counted(warnings, 'warning')}` : ''} (run ${record.id})`,
  ].join('\n');
}

export function formatFailure({ message, hint }: { message: string; hint?: string }): string {
  return printable(hint ? `${message}\n  ${hint}` : message);
}
