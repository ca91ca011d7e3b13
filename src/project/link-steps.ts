import { type InputName, inOrder, parentsOf, reach, type Step } from '../run/graph/pipeline.js';
import type { Action } from '../run/graph/step-kind.js';
import { counted, suggest } from '../support/messages.js';
import { folded } from '../support/names.js';
import type { TableName } from '../warehouse/interface.js';
import type { Problems } from './problems.js';

/** A step whose links are still text. One with a mistake of its own has no details, but can still be linked to. */
export interface LooseStep {
  name: string;
  from: readonly string[];
  after: readonly string[];
  details?: Omit<Step, 'name' | 'from' | 'after'>;
}

export function parseInputName(text: string): InputName {
  const dot = text.indexOf('.');
  return dot < 0 ? { step: text } : { step: text.slice(0, dot), output: text.slice(dot + 1) };
}

/** Checks each step's inputs, orders readers of tables after their writers, and sorts the steps. */
export function linkSteps(loose: readonly LooseStep[], problems: Problems): Map<string, Step> {
  const byName = new Map(loose.map((step) => [step.name, step]));
  const links = new Map(loose.map((step) => [step.name, linksOf(step, byName, problems)]));
  const parents = (name: string): string[] => parentsOf(links.get(name) ?? { from: [], after: [] });

  const reads = loose.flatMap((reader) => (reader.details?.action.reads ?? []).map((table) => ({ reader, table })));
  // Reads of named tables are ordered first, so that a wildcard read yields to them.
  reads.sort((a, b) => Number(a.table.name === '*') - Number(b.table.name === '*'));
  for (const { reader, table } of reads) {
    const { after = [] } = links.get(reader.name) ?? {};
    for (const writer of loose.filter((step) => writes(step.details?.action, table))) {
      // A step that feeds the table's own load, as in "rows newer than those stored", reads it as it was.
      if (!after.includes(writer.name) && !reach([writer.name], parents).has(reader.name)) after.push(writer.name);
    }
  }
  checkOverwrites(byName, parents, problems);
  const { order, cycle } = inOrder(byName.keys(), parents);
  if (cycle)
    problems.add(['steps', cycle[0] ?? ''], `the steps wait for each other: ${cycle.join(' needs ')}`, { atKey: true });
  return new Map(order.map((name) => [name, { name, ...links.get(name), ...byName.get(name)?.details } as Step]));
}

const isSnapshot = (step: LooseStep | undefined): boolean =>
  step?.details?.kind === 'read' && step.details.action.role === 'compute';

/** If two unordered steps write one file or table, one that replaces it would lose the other's rows. */
function checkOverwrites(
  steps: ReadonlyMap<string, LooseStep>,
  parents: (name: string) => string[],
  problems: Problems,
): void {
  const before = (name: string): string[] => [...reach([name], parents)];
  const replaces = ({ name, details }: LooseStep): boolean => {
    const { mode } = (details?.options ?? {}) as { mode?: string };
    if (mode || details?.action.role === 'sink') return (mode ?? 'replace') === 'replace';
    // Files are snapshots; what other sources give is known only once they run.
    return before(name).every((other) => parents(other).length > 0 || isSnapshot(steps.get(other)));
  };
  const byTarget = new Map<string, LooseStep[]>();
  for (const step of steps.values()) {
    const target = targetOf(step.details?.action);
    if (target === undefined) continue;
    const earlier = byTarget.get(target) ?? [];
    byTarget.set(target, [...earlier, step]);
    const rival = earlier.find(
      (other) =>
        (replaces(step) || replaces(other)) &&
        !before(step.name).includes(other.name) &&
        !before(other.name).includes(step.name),
    );
    if (!rival) continue;
    problems.add(['steps', step.name], `"${rival.name}" also fills ${target}, and one would replace the other's rows`, {
      atKey: true,
      hint: 'Combine the inputs in one step, or order the two with after.',
    });
  }
}

function targetOf(action: Action | undefined): string | undefined {
  if (action?.role === 'sink') return action.file;
  return action?.role === 'load' && action.writes?.name
    ? folded(`${action.writes.schema}.${action.writes.name}`)
    : undefined;
}

function writes(action: Action | undefined, table: TableName): boolean {
  const { schema, name } = action?.writes ?? {};
  if (schema === undefined) return false;
  if (![schema, table.schema].includes('*') && folded(schema) !== folded(table.schema)) return false;
  // A step that cannot name the tables that it reads waits for every load.
  if (table.name === '*') return action?.role === 'load';
  return name === undefined || `${folded(table.name)}__`.startsWith(`${folded(name)}__`);
}

function linksOf(
  step: LooseStep,
  all: ReadonlyMap<string, LooseStep>,
  problems: Problems,
): Pick<Step, 'from' | 'after'> {
  const links: Pick<Step, 'from' | 'after'> = { from: [], after: [] };
  let isCountable = true;
  for (const key of ['from', 'after'] as const) {
    for (const [index, text] of step[key].entries()) {
      const input = parseInputName(text);
      const action = all.get(input.step)?.details?.action;
      const fail = (message: string, hint?: string): void =>
        problems.add(['steps', step.name, key, index], message, { hint });
      isCountable &&= action !== undefined;
      if (!all.has(input.step))
        fail(
          `there is no step "${input.step}"`,
          suggest(
            input.step,
            [...all.keys()].filter((name) => name !== step.name),
          ),
        );
      else if (key === 'after' || (action?.role === 'sink' && action.isSensor)) links.after.push(input.step);
      else {
        if (action?.role === 'sink') fail(`"${input.step}" gives no rows`, 'Use after to wait for it.');
        if (action?.role === 'load' && action.writes?.schema !== '*' && !action.writes?.name && !input.output)
          fail(`"${input.step}" loads several tables`, `Name one, as ${input.step}.TABLE.`);
        if (action?.role === 'load' && action.writes?.schema === '*')
          fail(`"${input.step}" loads into several schemas`, 'Read its table in a sql step, as schema.table.');
        links.from.push(input);
      }
    }
  }
  const { least = 0, most = Number.POSITIVE_INFINITY } = step.details?.action.inputs ?? {};
  if (isCountable && (links.from.length < least || links.from.length > most)) {
    const wanted =
      least === most
        ? counted(least, 'input')
        : links.from.length < least
          ? `at least ${counted(least, 'input')}`
          : `at most ${counted(most, 'input')}`;
    problems.add(['steps', step.name, 'from'], `it takes ${wanted}, but from lists ${links.from.length}`);
  }
  return links;
}
