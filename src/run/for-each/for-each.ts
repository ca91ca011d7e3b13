import { AsyncLocalStorage } from 'node:async_hooks';
import pLimit from 'p-limit';
import { stack } from '../../engine/frame/combine.js';
import { Frame } from '../../engine/frame/frame.js';
import type { Relation } from '../../engine/frame/relation.js';
import { materialize, NOTHING, selectAs } from '../../engine/frame/relation.js';
import { asRowsmithError, DataError, type RowsmithError } from '../../support/errors.js';
import { counted } from '../../support/messages.js';
import type { Scalar } from '../../support/scope.js';
import { adjustScope, currentScope, withScope } from '../../support/scope.js';
import { redact } from '../../support/secrets.js';
import { inherit } from '../execute/inherit.js';
import type { Action, Batch, BatchRequest, Compute, Sink, Stream } from '../graph/action.js';
import type { Output } from '../graph/output.js';
import { entriesOf, mapOutput, single } from '../graph/output.js';
import type { RunContext } from '../graph/run-context.js';
import { OptionError } from '../graph/step-kind.js';
import { fileStamps, hashOf } from '../state/fingerprint.js';
import type { FanOut, Item } from './items.js';
import { ItemIdentities, ItemPositions, itemsOf, keepCredentials, rowsOf, shownValues, withFields } from './items.js';

/** `for_each`: one step that does its work once for each item, with the item's fields as vars. */

/** An item that takes less is done again after a kill, since to store its rows would cost more. */
const WORTH_KEEPING_MILLISECONDS = 250;
/** How many items' rows are put into one table. A table takes memory however few rows it has. */
const GROUP_SIZE = 100;

/** In groups, since one statement over thousands of tables is slow to plan. */
async function union(parts: readonly Relation[]): Promise<Relation> {
  const extent = parts.some((part) => part.extent === 'delta') ? 'delta' : 'snapshot';
  if (parts.length <= GROUP_SIZE) return parts.length > 0 ? stack(parts, extent) : NOTHING;
  const groups = [];
  for (let at = 0; at < parts.length; at += GROUP_SIZE)
    groups.push(await materialize(await stack(parts.slice(at, at + GROUP_SIZE), extent)));
  return union(groups);
}

interface Prepared<Kind> {
  item: Item;
  action: Kind;
  /** Stands for all that decides its result. */
  definition(): Promise<unknown>;
}

/** One pass over the items. Every item is tried, whichever fail. */
class ItemRun<Kind extends Action> {
  readonly failed: { error: RowsmithError; label: string }[] = [];
  readonly #fanOut: FanOut;
  readonly #items: readonly Item[];
  readonly #context: RunContext;
  #count = 0;

  constructor(fanOut: FanOut, items: readonly Item[], context: RunContext) {
    this.#fanOut = fanOut;
    this.#items = items;
    this.#context = context;
  }

  /** Calls `work` for a group of items at a time, and drops their tables after it. `keep` gives rows that outlast that. */
  async inGroups(
    work: (group: Prepared<Kind>[], keep: (rows: Relation) => Promise<Relation>) => Promise<void>,
  ): Promise<void> {
    const outside = AsyncLocalStorage.snapshot();
    const keep = (rows: Relation): Promise<Relation> => outside(() => materialize({ ...rows, table: undefined }));
    // A group ends with its slowest item, which must not leave the others' turns idle for long.
    const size = Math.max(GROUP_SIZE, this.#fanOut.concurrency * 10);
    for (let at = 0; at < this.#items.length; at += size) {
      const group: Prepared<Kind>[] = [];
      await withScope({}, async () => {
        for (const item of this.#items.slice(at, at + size))
          await this.#trying(item, async () => {
            keepCredentials(item);
            const { action, definition } = await this.#fanOut.prepare(item.vars);
            group.push({
              item,
              action: action as Kind,
              definition: async () => [item.id, definition, await fileStamps(action)],
            });
          });
        await work(group, keep);
      });
    }
  }

  /** The results of those that succeed, in order. */
  async each<Result>(group: Prepared<Kind>[], work: (one: Prepared<Kind>) => Promise<Result>): Promise<Result[]> {
    const limit = pLimit(this.#fanOut.concurrency);
    const inScope = AsyncLocalStorage.snapshot();
    const attempt = async (one: Prepared<Kind>): Promise<Result> => {
      const result = await work(one);
      this.#context.progress(`${++this.#count} of ${counted(this.#items.length, 'item')}`);
      return result;
    };
    const results = await Promise.all(
      group.map((one) => limit(() => inScope(() => this.#trying(one.item, () => attempt(one))))),
    );
    currentScope().signal.throwIfAborted();
    return results.flat() as Result[];
  }

  /** Notes the count, and returns the first item's error, naming all that failed. */
  conclude(): Error | undefined {
    const { failed } = this;
    const all = counted(this.#items.length, 'item');
    this.#context.note(failed.length > 0 ? `${this.#items.length - failed.length} of ${all}` : all);
    const { error } = failed.find((one) => !one.error.retryable) ?? failed[0] ?? {};
    const lines = failed.slice(0, 10).map((one) => `${one.label}: ${one.error.message}`);
    return (
      error && Object.assign(error, { message: redact([`${failed.length} of ${all} failed`, ...lines].join('\n  ')) })
    );
  }

  async #trying<Result>(item: Item, work: () => Promise<Result>): Promise<Result[]> {
    const { signal, vars } = currentScope();
    try {
      signal.throwIfAborted();
      return [await adjustScope({ vars: { ...vars, ...item.vars } }, work)];
    } catch (error) {
      this.failed.push({ error: asRowsmithError(error), label: item.label });
      return [];
    }
  }
}

type Memory = { allItems?: Pick<Relation, 'columns' | 'key'> } | undefined;

/** Without items there are no columns either, so the step gets those that it last had. `own` is what its items remembered. */
async function withLastColumns(rows: Relation, own: unknown, context: RunContext): Promise<Relation> {
  const last = (await context.recall()) as Memory;
  const known = rows.columns.length === 0 ? last?.allItems : undefined;
  const filled = known ? { ...NOTHING, ...known, sql: selectAs(NOTHING, known.columns) } : rows;
  const columns = filled.columns.map(({ name, type, untyped }) => ({ name, type, untyped }));
  context.remember({ ...((own ?? last) as object), allItems: { columns, key: filled.key } });
  return filled;
}

async function computeEach(fanOut: FanOut, inputs: Output[], context: RunContext): Promise<Output> {
  const { items, own } = await itemsOf(fanOut, inputs);
  const shared = await Promise.all(own.map((input) => mapOutput(input, materialize)));
  const [run, identities] = [new ItemRun<Compute>(fanOut, items, context), new ItemIdentities(fanOut, items)];
  let remembered: unknown;
  const rowsOfItem = async ({ action, item }: Prepared<Compute>): Promise<Frame> => {
    const itemContext: RunContext = {
      ...context,
      remember: (value) => (remembered = value),
      // The item's fields are in its rows, so one file gives other rows for another item.
      noteFiles: (files) =>
        context.noteFiles(files.map((file) => ({ ...file, variant: hashOf([file.variant, shownValues(item)]) }))),
    };
    const rows = single(await action.run(shared, itemContext));
    identities.refuseSharedKeys(rows, item);
    return Frame.of(await materialize(withFields(rows, item)));
  };

  const groups: { args: unknown; rows: Relation; isWhole: boolean }[] = [];
  await run.inGroups(async (group, keep) => {
    const args = await Promise.all(group.map(({ definition }) => definition().catch(() => null)));
    let isWhole = true;
    const stacked = async (): Promise<Frame> => {
      const done = await run.each(group, async (one) => {
        const [own, started] = [args[group.indexOf(one)] ?? (await one.definition()), performance.now()];
        const isSlow = (): boolean => performance.now() - started > WORTH_KEEPING_MILLISECONDS;
        return { own, frame: await context.task('item', own, () => rowsOfItem(one), isSlow) };
      });
      isWhole = run.failed.length === 0;
      for (const { own, frame } of isWhole ? [] : done) await context.task('item', own, () => frame);
      return Frame.of(await union(await Promise.all(done.map(({ frame }) => frame.relation()))));
    };
    const rows = await (await context.task('items', hashOf(args), stacked, () => false)).relation();
    groups.push({ args: hashOf(args), rows: await keep(rows), isWhole });
  });

  const failure = run.conclude();
  if (failure) {
    for (const { args, rows, isWhole } of groups) if (isWhole) await context.task('items', args, () => Frame.of(rows));
    throw failure;
  }
  const rows = await withLastColumns(await union(groups.map((group) => group.rows)), remembered, context);
  // What is made for only the new items, or from only new rows, must not replace a table.
  const isPartial = inputs.flatMap(entriesOf).some(([, { extent }]) => extent === 'delta');
  return isPartial ? { ...rows, extent: 'delta' } : rows;
}

async function deliverEach(fanOut: FanOut, inputs: Output[], context: RunContext): Promise<{ rows?: number }> {
  const { items, own } = await itemsOf(fanOut, inputs);
  const run = new ItemRun<Sink>(fanOut, items, context);
  const files = new Set<string | undefined>();
  let rows = 0;
  await run.inGroups(async (group) => {
    const counts = await run.each(group, async ({ action, definition }) => {
      if (action.file !== undefined && files.has(action.file))
        throw new DataError('another item writes the same file', {
          hint: `Put a field in its name, as \${vars.NAME}.`,
        });
      files.add(action.file);
      return context.task('item', await definition(), async () => (await action.deliver(own, context)).rows ?? 0);
    });
    for (const count of counts) rows += count;
  });
  const failure = run.conclude();
  if (failure) throw failure;
  return { rows };
}

/** The position holds one for each item. Those that succeed commit, even if others fail, unless all must come as one. */
async function* streamEach(fanOut: FanOut, request: BatchRequest, context: RunContext): AsyncGenerator<Batch> {
  const { items, own } = await itemsOf(fanOut, request.inputs ?? []);
  const [positions, committed] = [new ItemPositions(request.position), new ItemPositions(request.committed)];
  const [run, identities] = [new ItemRun<Stream>(fanOut, items, context), new ItemIdentities(fanOut, items)];
  const batchesOf = async ({
    action,
    item,
  }: Prepared<Stream>): Promise<(Batch & { id: string; rows?: Relation })[]> => {
    const id = identities.positionKey(action, item);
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
      const given = entriesOf(batch.output).length > 0 ? single(batch.output) : undefined;
      if (given) identities.refuseSharedKeys(given, item);
      const rows = given && (await materialize(withFields(given, item, identities.keyFields(action, item))));
      batches.push({ ...batch, id, rows });
    }
    return batches;
  };
  const joined = async (parts: Relation[]): Promise<Relation> =>
    single(await inherit(parts, { ...(await union(parts)), replaces: undefined }));

  const [groups, acknowledgements] = [[] as Relation[], [] as Batch['acknowledge'][]];
  await run.inGroups(async (group, keep) => {
    const batches = (await run.each(group, batchesOf)).flat();
    for (const { id, position, acknowledge } of batches) {
      if (position !== undefined) positions.set(id, position);
      acknowledgements.push(acknowledge);
    }
    const parts = batches.flatMap(({ rows }) => rows ?? []);
    if (parts.length > 0) groups.push(await keep(await joined(parts)));
  });
  const failure = run.conclude();
  if (failure && request.whole) throw failure;
  const acknowledge = async (): Promise<void> => {
    for (const one of acknowledgements) await one?.();
  };
  // Some items' rows are no snapshot of all.
  const output: Output =
    groups.length === 0 ? new Map() : { ...(await joined(groups)), ...(failure && { extent: 'delta' }) };
  if (acknowledgements.length > 0) yield { output, position: JSON.stringify(positions), isLast: !failure, acknowledge };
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
      // A file that is missing, or a value that does not fit, fails its own item.
      if (typeof items === 'string') return filesOf(template).catch(() => []);
      const files = new Set<string>();
      for (const vars of rowsOf(items)) {
        const own = fanOut.prepare(vars).then(({ action }) => filesOf(action));
        for (const file of await own.catch(() => [])) files.add(file);
      }
      return [...files];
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
  if (template.role === 'stream' && template.watches)
    throw new OptionError(['forEach'], 'a watch cannot run for each item', {
      hint: 'Give each table a step of its own.',
    });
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
