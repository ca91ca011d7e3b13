import { declarationOf, type Model } from '../models/model.js';
import { checkPublished } from '../run/execute/check-subjects.js';
import type { Action, ModelAction, Sink } from '../run/graph/action.js';
import { NO_INPUTS, storesTable, writesTo } from '../run/graph/action.js';
import { type InputName, inOrder, parentsOf, reach, type Step } from '../run/graph/pipeline.js';
import { counted, nearest, suggest } from '../support/messages.js';
import { folded } from '../support/names.js';
import type { TableName } from '../warehouse/interface.js';
import { tableLabel } from '../warehouse/interface.js';
import type { Problems } from './problems.js';

/** A step whose links are still text. One with a mistake of its own has no details, but can still be linked to. */
export interface LooseStep {
  name: string;
  from: readonly string[];
  after: readonly string[];
  follows?: readonly string[];
  /** The warehouse tables that its checks read. */
  checkReads?: readonly TableName[];
  details?: Omit<Step, 'name' | 'from' | 'after'>;
}

/** A model's name may hold a dot itself, so `steps` says which names are whole. */
function parseInputName(text: string, steps?: ReadonlyMap<string, unknown>): InputName {
  if (steps?.has(text)) return { step: text };
  const dot = text.indexOf('.');
  return dot < 0 ? { step: text } : { step: text.slice(0, dot), output: text.slice(dot + 1) };
}

/** Checks each step's inputs, orders readers of tables after their writers, and sorts the steps. */
export function linkSteps(loose: readonly LooseStep[], problems: Problems): Map<string, Step> {
  const byName = new Map(loose.map((step) => [step.name, step]));
  refuseRivalModels(loose, problems);
  const links = new Map(loose.map((step) => [step.name, linksOf(step, byName, problems)]));
  const parents = (name: string): string[] => parentsOf(links.get(name) ?? { from: [], after: [] });
  const writersOf = writerFinder(loose);
  const feeds = (reader: LooseStep, writer: LooseStep): boolean => reach([writer.name], parents).has(reader.name);
  const wait = (reader: LooseStep, writer: LooseStep): void => {
    const { after = [] } = links.get(reader.name) ?? {};
    if (!after.includes(writer.name)) after.push(writer.name);
  };

  const projectTables = new Set(
    loose.flatMap(({ details }) => (storesTable(details?.action) ? (targetOf(details.action) ?? []) : [])),
  );
  const externals = loose.flatMap(({ details }) =>
    details?.action.role === 'external' ? details.action.declares : [],
  );
  for (const step of loose.filter(isModel)) Object.assign(modelOf(step), { projectTables, externals });
  for (const { details } of loose) {
    const watches = details?.action.role === 'stream' ? details.action.watches : undefined;
    if (watches) watches.mayTrack = declarationOf({ externals }, watches.table)?.isTracked;
  }

  const reads = loose.flatMap((reader) =>
    (reader.details?.action.reads ?? []).flatMap((table) =>
      writersOf(table).map((writer) => ({ reader, writer, table })),
    ),
  );
  const areModels = ({ reader, writer }: (typeof reads)[number]): boolean => isModel(reader) && isModel(writer);
  // Models always wait for each other. After them come tables that are named, so that a guess gives way to those.
  for (const { reader, writer } of reads.filter(areModels)) wait(reader, writer);
  const others = reads
    .filter((read) => !areModels(read))
    .sort((a, b) => Number(a.table.name === '*') - Number(b.table.name === '*'));
  for (const { reader, writer } of others) {
    // The files of one run list have their order already.
    const areSiblings = reader.details?.group !== undefined && reader.details.group === writer.details?.group;
    // A step that feeds the table's own load, as in "rows newer than those stored", reads it as it was.
    if (!areSiblings && !feeds(reader, writer)) wait(reader, writer);
  }
  for (const step of loose) {
    const writers = (step.checkReads ?? []).flatMap(writersOf).filter((writer) => writer !== step);
    const later = writers.filter((writer) => feeds(step, writer));
    if (later.length === 0 || !isModel(step)) {
      for (const writer of writers.filter((one) => !later.includes(one))) wait(step, writer);
      continue;
    }
    const deferred = deferChecks(step as Required<LooseStep>);
    byName.set(deferred.name, deferred);
    links.set(deferred.name, { from: [], after: [...new Set([step, ...writers].map(({ name }) => name))] });
  }

  // An append cannot be taken back, so it waits for the checks that could send its user to mend its source.
  const snapshotsBehind = ({ name }: LooseStep): LooseStep[] => {
    const behind = [...reach([name], (other) => links.get(other)?.from.map(({ step }) => step) ?? [])].flatMap(
      (other) => byName.get(other) ?? [],
    );
    return behind.some(({ details }) => details?.action.role === 'stream') ? [] : behind.filter(isSnapshot);
  };
  for (const load of loose.filter(({ details }) => details?.action.role === 'load' && details.action.appends)) {
    const files = snapshotsBehind(load);
    for (const step of loose.filter(hasOwnChecks))
      if (snapshotsBehind(step).some((file) => files.includes(file)) && !feeds(load, step) && !feeds(step, load))
        wait(load, step);
  }

  checkOverwrites(byName, parents, problems);
  const { order, cycle } = inOrder(byName.keys(), parents);
  if (cycle)
    problems.add(['steps', cycle[0] ?? ''], `the steps wait for each other: ${cycle.join(' needs ')}`, { atKey: true });
  return new Map(order.map((name) => [name, { name, ...links.get(name), ...byName.get(name)?.details } as Step]));
}

const isModel = ({ details }: LooseStep): boolean => details?.action.role === 'model';

const modelOf = ({ details }: LooseStep): Model => (details as { action: ModelAction }).action.model;

/** Finds the steps that write a table. Most name theirs exactly, and are looked up rather than searched. */
function writerFinder(steps: readonly LooseStep[]): (table: TableName) => LooseStep[] {
  const models = new Map(steps.filter(isModel).map((step) => [targetOf(step.details?.action), step]));
  const others = steps.filter(
    (step) => !isModel(step) && (step.details?.action.writes || step.details?.action.role === 'external'),
  );
  return (table) => {
    if (table.name === '*') return steps.filter((step) => writesTo(step.details?.action, table));
    const model = models.get(folded(tableLabel(table)));
    return model ? [model] : others.filter((step) => writesTo(step.details?.action, table));
  };
}

/** A model's table is its query's alone. */
function refuseRivalModels(steps: readonly LooseStep[], problems: Problems): void {
  const owners = new Map<string | undefined, LooseStep>();
  for (const step of steps.filter(({ details }) => storesTable(details?.action) && details.action.writes.name)) {
    const target = targetOf(step.details?.action);
    const rival = owners.get(target);
    owners.set(target, step);
    if (!rival || !(isModel(step) || isModel(rival))) continue;
    const [name, other] = [step, rival].map(({ name, details }) => details?.group ?? name);
    problems.add(['steps', name as string], `"${other}" also fills ${target}, which a model must have to itself`, {
      atKey: true,
    });
  }
}

/** A model cannot be checked against a table that is built from it, until both are there. Those checks become a step. */
function deferChecks(step: Required<LooseStep>): LooseStep {
  const { details } = step;
  const { model } = details.action as ModelAction;
  const { relationships, empty, warn, ...own } = details.expect ?? {};
  const { relationships: warnedRelationships, empty: warnedEmpty, ...ownWarned } = warn ?? {};
  const later = { relationships, empty, warn: { relationships: warnedRelationships, empty: warnedEmpty } };
  details.expect = { ...own, warn: ownWarned };
  const deliver: Sink['deliver'] = async (_, { warehouse }) => {
    await checkPublished(warehouse, step.name, model, later);
    return {};
  };
  const action: Sink = { role: 'sink', inputs: NO_INPUTS, isZoned: true, deliver };
  return {
    name: `${step.name}/checks`,
    from: [],
    after: [],
    details: {
      ...details,
      kind: 'checks',
      traits: undefined,
      checksOf: step.name,
      options: later,
      expect: undefined,
      schedule: undefined,
      when: undefined,
      action,
    },
  };
}

const hasOwnChecks = ({ details }: LooseStep): boolean =>
  details?.action.role === 'compute' && Object.keys(details.expect ?? {}).some((key) => key !== 'warn');

const isSnapshot = (step: LooseStep | undefined): boolean =>
  step?.details?.traits?.origin === 'files' && step.details.action.role === 'compute';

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
    if (target === undefined || isModel(step)) continue;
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
  return storesTable(action) && action.writes.name
    ? folded(`${action.writes.schema}.${action.writes.name}`)
    : undefined;
}

function linksOf(
  step: LooseStep,
  all: ReadonlyMap<string, LooseStep>,
  problems: Problems,
): Pick<Step, 'from' | 'after' | 'follows'> {
  const links: Pick<Step, 'from' | 'after' | 'follows'> = {
    from: [],
    after: [],
    follows: step.follows && [...step.follows],
  };
  let isCountable = true;
  for (const key of ['from', 'after'] as const) {
    for (const [index, text] of step[key].entries()) {
      const input = parseInputName(text, all);
      const members = all.has(input.step) ? [] : [...all.values()].filter(({ details }) => details?.group === text);
      const action = all.get(input.step)?.details?.action;
      const fail = (message: string, hint?: string): void =>
        problems.add(['steps', step.details?.group ?? step.name, key, index], message, { hint });
      isCountable &&= action !== undefined;
      if (members.length > 0 && key === 'after') links.after.push(...members.map(({ name }) => name));
      else if (members.length > 0)
        fail(`"${text}" stands for several models`, `Name one, such as ${members[0]?.name}.`);
      else if (!all.has(input.step)) {
        // A step with a mistake of its own may stand for models, whose names are then not known.
        if (input.output !== undefined && [...all.values()].some(({ details }) => !details)) continue;
        const others = [...all.keys()].filter((name) => name !== step.name);
        const missing = nearest(text, others)?.includes('.') ? text : input.step;
        fail(`there is no step "${missing}"`, suggest(missing, others));
      } else if (key === 'after' || (action?.role === 'sink' && action.isSensor)) links.after.push(input.step);
      else {
        if (action?.role === 'sink') fail(`"${input.step}" gives no rows`, 'Use after to wait for it.');
        if (action?.role === 'load' && action.writes?.schema !== '*' && !action.writes?.name && !input.output)
          fail(`"${input.step}" loads several tables`, `Name one, as ${input.step}.TABLE.`);
        if (action?.role === 'external' && !action.writes && input.output === undefined)
          fail(`"${input.step}" stands for several tables`, 'Read one in a sql step, as schema.table.');
        if (action?.role === 'model' && input.output !== undefined)
          fail(`"${input.step}" has just one table`, `Read it as ${input.step}.`);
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
