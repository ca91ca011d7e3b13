import pLimit from 'p-limit';
import { stack } from '../engine/frame/combine.js';
import { Frame } from '../engine/frame/frame.js';
import type { Column, Relation } from '../engine/frame/relation.js';
import { materialize, NOTHING, refuseChanges } from '../engine/frame/relation.js';
import { readRows, writeRows } from '../engine/frame/rows.js';
import { ExactNumber, stringifyJson } from '../engine/json/text.js';
import { ident, literal } from '../engine/sql/quote.js';
import { inherit } from '../run/execute/inherit.js';
import type { Action, Batch, BatchRequest, Compute, Output, RunContext, Sink, Stream } from '../run/graph/step-kind.js';
import { entriesOf, mapOutput, OptionError, single } from '../run/graph/step-kind.js';
import { fileStamps, hashOf } from '../run/state/fingerprint.js';
import { asRowsmithError, DataError } from '../support/errors.js';
import { counted } from '../support/messages.js';
import { folded } from '../support/names.js';
import type { Scalar } from '../support/scope.js';
import { adjustScope, currentScope } from '../support/scope.js';
import { isSecretName, redact } from '../support/secrets.js';

/** `for_each`: one step that does its work once for each item, with the item's fields as vars. */

export interface FanOut {
  /** The items, or the step whose rows they are, which is then the last input. */
  items: string | readonly (Scalar | Record<string, Scalar>)[];
  concurrency: number;
  /** The vars that the step's options name. */
  interpolatedVars: readonly string[];
  /** The step as it is with these vars added, and a hash of its options then. */
  prepare(vars: Record<string, Scalar>): Promise<{ action: Action; definition: string }>;
}

interface Item {
  /** Its fields as JSON, which tells it from the others. */
  id: string;
  vars: Record<string, Scalar>;
  fields: readonly Column[];
}

const MAX_ITEMS = 100_000;
/** An item that takes less is done again after a kill, since to store its rows would cost more. */
const WORTH_KEEPING_MILLISECONDS = 250;
const STACK_SIZE = 100;

const rowsOf = (list: Exclude<FanOut['items'], string>): Record<string, Scalar>[] =>
  list.map((item) => (typeof item === 'object' && item !== null ? item : { item }));

const scalarOf = (value: unknown): Scalar =>
  typeof value !== 'object' || value === null
    ? (value as Scalar)
    : value instanceof ExactNumber
      ? value.text
      : stringifyJson(value);

const idOf = (vars: Item['vars'], names = Object.keys(vars)): string =>
  stringifyJson(Object.fromEntries([...names].sort().map((name) => [name, vars[name]])));

const labelOf = ({ vars }: Item): string =>
  Object.entries(vars)
    .map(([name, value]) => `${name}=${value}`)
    .join(' ');

async function itemsOf({ items: given }: FanOut, inputs: Output[]): Promise<{ items: Item[]; own: Output[] }> {
  const relation = typeof given === 'string' ? single(inputs.at(-1)) : await writeRows([rowsOf(given)]);
  refuseChanges(relation, 'for_each');
  const items = new Map<string, Item>();
  for await (const rows of relation.columns.length > 0 ? readRows(relation) : []) {
    for (const row of rows) {
      const vars = Object.fromEntries(Object.entries(row).map(([name, value]) => [name, scalarOf(value)]));
      const item = { id: idOf(vars), vars, fields: relation.columns };
      if (items.has(item.id))
        throw new DataError(`for_each has the item ${labelOf(item)} twice`, { hint: 'Select distinct rows.' });
      if (items.set(item.id, item).size > MAX_ITEMS)
        throw new DataError(`for_each takes up to ${counted(MAX_ITEMS, 'item')}`);
    }
  }
  return { items: [...items.values()], own: typeof given === 'string' ? inputs.slice(0, -1) : inputs };
}

/** The item's fields come first, and join the key. A column of the step's own with the same name stands. */
function withFields(relation: Relation, { vars, fields }: Item, keyFields = Object.keys(vars)): Relation {
  refuseChanges(relation, 'for_each');
  if (relation.columns.length === 0) return relation;
  const added = fields.filter(({ name }) => !relation.columns.some((column) => folded(column.name) === folded(name)));
  const values = added.map(({ name, type }) => `cast(${literal(vars[name])} as ${type}) as ${ident(name)}`);
  return {
    ...relation,
    sql: `select ${[...values, '*'].join(', ')} from (${relation.sql})`,
    table: undefined,
    columns: [...added.map(({ name, type }) => ({ name, type })), ...relation.columns],
    key:
      relation.key.length > 0
        ? [...added.map(({ name }) => name).filter((name) => keyFields.includes(name)), ...relation.key]
        : [],
  };
}

/** In groups, since one statement over thousands of tables is slow to plan. */
async function union(parts: readonly Relation[]): Promise<Relation> {
  const extent = parts.some((part) => part.extent === 'delta') ? 'delta' : 'snapshot';
  if (parts.length <= STACK_SIZE) return parts.length > 0 ? stack(parts, extent) : NOTHING;
  const groups = [];
  for (let at = 0; at < parts.length; at += STACK_SIZE)
    groups.push(await materialize(await stack(parts.slice(at, at + STACK_SIZE), extent)));
  return union(groups);
}

type Work<Kind, Result> = (action: Kind, item: Item, definition: () => Promise<unknown>) => Promise<Result>;

/** Every item is tried, whichever fail. `failure` is then the first one's error, naming them all. */
async function eachItem<Kind extends Action, Result>(
  fanOut: FanOut,
  items: readonly Item[],
  context: RunContext,
  work: Work<Kind, Result>,
): Promise<{ done: Result[]; failure?: Error }> {
  const scope = currentScope();
  let count = 0;
  const attempt = async (item: Item): Promise<Result> => {
    scope.signal.throwIfAborted();
    const { action, definition } = await fanOut.prepare(item.vars);
    const result = await work(action as Kind, item, async () => [item.id, definition, await fileStamps(action)]);
    context.progress(`${++count} of ${counted(items.length, 'item')}`);
    return result;
  };
  const limit = pLimit(fanOut.concurrency);
  const outcomes = await Promise.allSettled(
    items.map((item) =>
      limit(() => adjustScope({ ...scope, vars: { ...scope.vars, ...item.vars } }, () => attempt(item))),
    ),
  );
  scope.signal.throwIfAborted();
  const done = outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? [outcome.value] : []));
  const failed = outcomes.flatMap((outcome, index) =>
    outcome.status === 'rejected'
      ? [{ error: asRowsmithError(outcome.reason), label: labelOf(items[index] as Item) }]
      : [],
  );
  context.note(`${failed.length > 0 ? `${done.length} of ` : ''}${counted(items.length, 'item')}`);
  const { error } = failed.find((one) => !one.error.retryable) ?? failed[0] ?? {};
  if (!error) return { done };
  const lines = failed.slice(0, 10).map((one) => `${one.label}: ${one.error.message}`);
  const message = redact([`${failed.length} of ${counted(items.length, 'item')} failed`, ...lines].join('\n  '));
  return { done, failure: Object.assign(error, { message }) };
}

async function computeEach(fanOut: FanOut, inputs: Output[], context: RunContext): Promise<Output> {
  const { items, own } = await itemsOf(fanOut, inputs);
  const shared = await Promise.all(own.map((input) => mapOutput(input, materialize)));
  const { done, failure } = await eachItem<Compute, { frame: Frame; args: unknown }>(
    fanOut,
    items,
    context,
    async (action, item, definition) => {
      const [args, started] = [await definition(), performance.now()];
      const run = async (): Promise<Frame> =>
        Frame.of(await materialize(withFields(single(await action.run(shared, context)), item)));
      const isSlow = (): boolean => performance.now() - started > WORTH_KEEPING_MILLISECONDS;
      return { args, frame: await context.task('item', args, run, isSlow) };
    },
  );
  if (!failure) {
    const rows = await union(await Promise.all(done.map(({ frame }) => frame.relation())));
    // What is made for only the new items, or from only new rows, must not replace a table.
    const isPartial = inputs.flatMap(entriesOf).some(([, { extent }]) => extent === 'delta');
    return isPartial ? { ...rows, extent: 'delta' } : rows;
  }
  for (const { args, frame } of done) await context.task('item', args, () => frame);
  throw failure;
}

async function deliverEach(fanOut: FanOut, inputs: Output[], context: RunContext): Promise<{ rows?: number }> {
  const { items, own } = await itemsOf(fanOut, inputs);
  const files = new Set<string>();
  const { done, failure } = await eachItem<Sink, number>(fanOut, items, context, async (action, _, definition) => {
    if (action.file !== undefined && files.size === files.add(action.file).size)
      throw new DataError('another item writes the same file', { hint: `Put a field in its name, as \${vars.NAME}.` });
    return context.task('item', await definition(), async () => (await action.deliver(own, context)).rows ?? 0);
  });
  if (failure) throw failure;
  return { rows: done.reduce((sum, rows) => sum + rows, 0) };
}

/**
 * The fields that tell a source's item from the others: those that the source uses, less any password. The rest may
 * change without the item's rows being read again.
 */
function identifyingFields(fanOut: FanOut, items: readonly Item[]): (action: Stream, item: Item) => string[] {
  const areDistinct = new Map<string, boolean>();
  return ({ vars: uses }, { vars }) => {
    const all = Object.keys(vars);
    const used = [...fanOut.interpolatedVars, ...(uses?.selecting ?? []), ...(uses?.computing ?? [])];
    // A login may itself choose the rows, and then any other field may be what says whose it is.
    const names = all.filter((name) =>
      all.some((one) => isSecretName(one)) ? !isSecretName(name) : used.includes(name),
    );
    const list = JSON.stringify(names);
    if (!areDistinct.has(list))
      areDistinct.set(list, new Set(items.map((item) => idOf(item.vars, names))).size === items.length);
    return names.length > 0 && areDistinct.get(list) ? names : all;
  };
}

/** The items' positions. Each is kept under a hash of the item's identifying fields and one of all, and either finds it. */
class ItemPositions {
  readonly #values: Record<string, string>;
  readonly #keys: Map<string, string>;

  constructor(text = '{}') {
    this.#values = JSON.parse(text) as Record<string, string>;
    this.#keys = new Map(Object.keys(this.#values).flatMap((key) => key.split(':').map((hash) => [hash, key])));
  }

  get(key: string): string | undefined {
    return this.#values[this.#storedKey(key)];
  }

  set(key: string, position: string): void {
    delete this.#values[this.#storedKey(key)];
    this.#values[key] = position;
  }

  toJSON(): Record<string, string> {
    return this.#values;
  }

  #storedKey(key: string): string {
    const [identity = '', whole = ''] = key.split(':');
    return this.#keys.get(whole) ?? this.#keys.get(identity) ?? key;
  }
}

/** The position holds one for each item. Those that succeed commit, even if others fail, unless all must come as one. */
async function* streamEach(fanOut: FanOut, request: BatchRequest, context: RunContext): AsyncGenerator<Batch> {
  const { items, own } = await itemsOf(fanOut, request.inputs ?? []);
  const [positions, committed] = [new ItemPositions(request.position), new ItemPositions(request.committed)];
  const fieldsOf = identifyingFields(fanOut, items);
  const { done, failure } = await eachItem<Stream, (Batch & { id: string; parts: Relation[] })[]>(
    fanOut,
    items,
    context,
    async (action, item) => {
      const fields = fieldsOf(action, item);
      const id = `${hashOf(idOf(item.vars, fields))}:${hashOf(item.id)}`;
      const asked = {
        ...request,
        inputs: own,
        position: positions.get(id),
        committed: committed.get(id),
        variant: id.slice(0, 8),
        whole: true,
        follow: false,
      };
      const batches = [];
      for await (const batch of action.batches(asked, context)) {
        // A batch that only moves the position has no output.
        const rows = entriesOf(batch.output).length > 0 ? withFields(single(batch.output), item, fields) : undefined;
        batches.push({ ...batch, id, parts: rows ? [await materialize(rows)] : [] });
      }
      return batches;
    },
  );
  if (failure && request.whole) throw failure;
  const batches = done.flat();
  for (const { id, position } of batches) if (position !== undefined) positions.set(id, position);
  const parts = batches.flatMap((batch) => batch.parts);
  const acknowledge = async (): Promise<void> => {
    for (const batch of batches) await batch.acknowledge?.();
  };
  // Some items' rows are no snapshot of all.
  const output =
    parts.length === 0
      ? new Map()
      : await inherit(parts, { ...(await union(parts)), ...(failure && { extent: 'delta' }) });
  if (batches.length > 0) yield { output, position: JSON.stringify(positions), isLast: !failure, acknowledge };
  if (failure) throw failure;
}

/** `template` is the step with stand-ins for the items' fields. It says what the step reads and which role it has. */
export function forEach(template: Action, fanOut: FanOut): Action {
  const { items } = fanOut;
  const extra = typeof items === 'string' ? 1 : 0;
  const filesOf = async ({ files }: Action): Promise<readonly string[]> => files?.() ?? [];
  const base = {
    inputs: { least: template.inputs.least + extra, most: template.inputs.most + extra },
    from: template.from && [...template.from, ...(typeof items === 'string' ? [items] : [])],
    async files() {
      const actions =
        typeof items === 'string'
          ? [template]
          : await Promise.all(rowsOf(items).map(async (vars) => (await fanOut.prepare(vars)).action));
      // A file that is missing fails its own item.
      return [...new Set((await Promise.all(actions.map((action) => filesOf(action).catch(() => [])))).flat())];
    },
  };
  if (template.role === 'compute' && !template.parts)
    return {
      ...template,
      ...base,
      lazy: false,
      isSafeToPlan: false,
      needOf: undefined,
      run: (inputs, context) => computeEach(fanOut, inputs, context),
    };
  if (template.role === 'sink')
    return {
      ...template,
      ...base,
      file: undefined,
      deliver: (inputs, context) => deliverEach(fanOut, inputs, context),
    };
  if (template.role !== 'stream')
    throw new OptionError(['forEach'], 'this kind of step cannot run for each item', {
      hint: 'Put for_each on the step that gives it its rows.',
    });
  const source: Stream['source'] = async () => {
    const { location = '-', definition } = (await template.source?.()) ?? {};
    return { location, definition: { forEach: definition ?? null } };
  };
  return {
    ...template,
    ...base,
    isLive: false,
    source,
    positionAt: undefined,
    batches: (request, context) => streamEach(fanOut, request, context),
  };
}

/** Vars in which any name that the project lacks stands for an item's field. */
export function withStandIns(vars: Readonly<Record<string, Scalar>>): Record<string, Scalar> {
  const isField = (name: string | symbol): name is string => typeof name === 'string' && !(name in vars);
  return new Proxy(
    { ...vars },
    {
      get: (target, name) => (isField(name) ? name : Reflect.get(target, name)),
      getOwnPropertyDescriptor: (target, name) =>
        isField(name) ? { value: name, configurable: true } : Reflect.getOwnPropertyDescriptor(target, name),
    },
  );
}
