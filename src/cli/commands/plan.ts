import { planPipeline } from '../../api/plan.js';
import { typeLabel } from '../../engine/types/rules.js';
import type { Selection } from '../../run/graph/selectors.js';
import type { Plan, PlannedStep } from '../../run/inspect/plan.js';
import { counted } from '../../support/messages.js';
import type { TableChange } from '../../warehouse/load/predict-changes.js';
import {
  envFlag,
  excludeFlag,
  overridesOf,
  type ProjectFlags,
  projectCommand,
  selectFlag,
  varFlag,
  warehouseFlag,
  withEngineFlags,
} from '../flags/common.js';
import { formatFailure } from '../output/summary.js';
import { paint, print, printable, printJson, say, sayWarning } from '../output/terminal.js';

interface PlanFlags extends ProjectFlags, Selection {
  sql?: boolean;
  explain?: string;
  json?: boolean;
  strict?: boolean;
}

const EFFECTS: Record<TableChange['effect'], string> = {
  create: 'create',
  load: 'load into',
  refresh: 'refresh',
  replace: 'replace',
  append: 'append to',
  merge: 'merge into',
  history: 'add versions to',
  interval: 'replace an interval of',
};

const indented = (lines: readonly string[]): string[] => lines.map((line) => `  ${line}`);

const hookLines = (hooks: Plan['hooks']): string[] => hooks.map(({ on, label }) => `on ${on}, calls ${label}`);

function stepLines({
  name,
  kind,
  role,
  outputs,
  note,
  remark,
  sql,
  error,
  refresh,
  when,
  forEach,
  hooks,
}: PlannedStep): string[] {
  // A sink or a load mostly repeats its input.
  const shown = role === 'sink' ? [] : outputs;
  const columns = shown.map(({ id, columns: all }) => {
    const listed = all.flatMap(({ name: column, type }) => (type ? `${column} ${type}` : []));
    return `${id === name ? '' : `${id}: `}${listed.join(', ') || 'no columns'}`;
  });
  const state = error ? 'cannot run' : note && (outputs.length > 0 ? note : `columns unknown: ${note}`);
  const statement = sql?.split('\n').flatMap((line) => (line.trim() ? `| ${line}` : [])) ?? [];
  return [
    `${name} (${kind})`,
    ...indented([
      ...(when === undefined ? [] : [`when ${when}`]),
      ...(forEach === undefined
        ? []
        : [`for each ${typeof forEach === 'string' ? `row of ${forEach}` : `of ${counted(forEach, 'item')}`}`]),
      ...hookLines(hooks),
      ...columns,
      ...[state, remark, refresh && refreshNote(refresh)].flatMap((text) => (text ? `(${text})` : [])),
      ...statement,
    ]),
  ];
}

function refreshNote({ kind, reason }: NonNullable<PlannedStep['refresh']>): string {
  return { view: 'a view', incremental: 'refreshed incrementally', full: `rebuilt in full, since ${reason}` }[kind];
}

function tableLines({ table, effect, added, widened, hasUnseenChildren }: TableChange): string[] {
  return [
    `${EFFECTS[effect]} ${table}${hasUnseenChildren ? ', and the tables cut from its JSON' : ''}`,
    ...indented(added.map((column) => `add ${column}`)),
    ...indented(widened.map(({ column, from, to }) => `widen ${column} from ${typeLabel(from)} to ${typeLabel(to)}`)),
  ];
}

function planLines({ pipeline, tasks, steps, orphans, hooks }: Plan): string[] {
  const byName = new Map(steps.map((step) => [step.name, step]));
  const tables = steps.flatMap((step) => step.tables.flatMap(tableLines));
  return [
    `${pipeline}: ${counted(steps.length, 'step')} in ${counted(tasks.length, 'task')}`,
    ...hookLines(hooks),
    ...tasks.flatMap((task) => [
      '',
      `task ${task.name}${task.needs.length > 0 ? `, after ${task.needs.join(', ')}` : ''}`,
      ...indented(task.steps.flatMap((name) => stepLines(byName.get(name) as PlannedStep))),
    ]),
    ...(tables.length > 0 ? ['', 'tables', ...indented(tables)] : []),
    ...(orphans.length > 0 ? ['', 'no longer in the project, and kept until you drop them', ...indented(orphans)] : []),
  ];
}

function explanationLines({ name, refresh, stages = [], note }: PlannedStep): string[] {
  const at = (line: number | undefined): string => (line === undefined ? '' : `, line ${line}`);
  const lines = stages.flatMap(({ clause, line, how, reads, costs }, index) => [
    `${index === stages.length - 1 ? 'table' : `stage ${index + 1}`}: ${clause}${at(line)}`,
    ...indented([
      `reads ${reads.join(', ') || 'no table'}`,
      how,
      ...costs.flatMap((cost) => [
        `dear${at(cost.line)}: ${cost.reason}`,
        ...indented(cost.sql ? [`| ${cost.sql}`] : []),
      ]),
    ]),
  ]);
  const verdict = refresh ? refreshNote(refresh) : note;
  return verdict ? [`${name}: ${verdict}`, ...indented(lines)] : [];
}

export const command = withEngineFlags(projectCommand('plan'))
  .description('check a project and show what a run would do, without writing anything')
  .addOption(selectFlag())
  .addOption(excludeFlag())
  .addOption(varFlag())
  .addOption(warehouseFlag())
  .addOption(envFlag())
  .option('--sql', 'show the statement of each step that compiles to one')
  .option('--explain <model>', 'show how a model is kept up, stage by stage')
  .option('--strict', 'fail on any warning')
  .option('--json', 'print the plan as JSON')
  .action(async (project: string | undefined, flags: PlanFlags) => {
    const { select, exclude, sql, explain } = flags;
    const plan = await planPipeline(project ?? '.', { ...overridesOf(flags), select, exclude, sql, explain });
    const lines = explain ? plan.steps.flatMap(explanationLines) : planLines(plan);
    await (flags.json ? printJson(plan) : print(`${printable(lines.join('\n'))}\n`));
    if (flags.strict && plan.warnings.length > 0) process.exitCode = 1;
    for (const { name, warnings, error } of plan.steps) {
      for (const warning of warnings) sayWarning(`${name}: ${warning}`);
      if (error) say(`${paint('red', 'error:')} step "${name}": ${formatFailure(error)}`);
      if (error || (flags.strict && warnings.length > 0))
        process.exitCode = Math.max(Number(process.exitCode ?? 0), error?.exitCode ?? 1);
    }
  });
