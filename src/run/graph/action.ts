import type { ModelOutcome } from '../../models/build-state.js';
import { type ExternalTables, isDeclared, type Model } from '../../models/model.js';
import type { TableNeed } from '../../sql/table-needs.js';
import type { VarUses } from '../../sql/var-uses.js';
import type { Place } from '../../support/errors.js';
import { folded } from '../../support/names.js';
import type { RetryPolicy } from '../../support/retry.js';
import type { TableName, Warehouse } from '../../warehouse/interface.js';
import type { TableForecast } from '../../warehouse/load/predict-changes.js';
import type { StagedLoad } from '../../warehouse/load/stage.js';
import type { Output } from './output.js';
import type { RunContext } from './run-context.js';

/** What a step does when it runs, by its role. */

interface ActionBase {
  /** How many inputs `from` must list. */
  inputs: { least: number; most: number };
  /** Inputs that the step's own text names, in place of `from`. */
  from?: readonly string[];
  /** Warehouse tables that it reads, so that it runs after the steps that write them. `*` is any that is loaded. */
  reads?: readonly TableName[];
  /** A table that it writes, with those named after it, or a whole schema. */
  writes?: { schema: string; name?: string };
  /** The files that its result depends on. A change to one makes `retry` run it again. */
  files?(): readonly string[] | Promise<readonly string[]>;
  /** Its SQL runs in the project's time zone, as a model's always does. */
  isZoned?: boolean;
  /** It writes data to standard output, which must then carry nothing else. */
  usesStdout?: boolean;
  /** Its SQL as its user wrote it, for people to read. */
  text?: string;
  /** What a plan and each run say of it, such as how old its rows are. */
  remark?: string;
  /** The files of another program that it was made from, with their stamps. A follower starts anew when one changes. */
  definedBy?: ReadonlyMap<string, string>;
  /** The source text of a plugin's functions. A change to it makes `retry` run the step again. */
  code?: string;
  /** The vars that decide its rows. Unless it says, they are those that its options and files mention. */
  vars?: VarUses;
  retry?: Partial<RetryPolicy>;
}

/** Gives rows. A `lazy` step only builds SQL, and so joins the task of the step that reads it. */
export interface Compute extends ActionBase {
  role: 'compute';
  lazy: boolean;
  /** Its query reads files by itself. */
  opensFiles?: boolean;
  /** A plan may run it on inputs without rows, as it does a lazy step: it reads only local files and writes nothing. */
  isSafeToPlan?: boolean;
  /** Steps that it expands into, by name. Each is a task of its own, and `from` can name them. */
  parts?: Readonly<Record<string, Compute>>;
  /** The part of an input that it can see, should that input be a stored table. */
  needOf?(input: number): TableNeed;
  /** What it would do that needs all the rows of an input, given which of its inputs hold only some. */
  wholeInputOperation?(isPartial: readonly boolean[]): string | undefined;
  run(inputs: Output[], context: RunContext): Promise<Output>;
}

/** Gives rows in batches, each with the position from which the source would go on after it. */
export interface Stream extends ActionBase {
  role: 'stream';
  /** Whether it can wait for more, under `--follow`. */
  isLive?: boolean;
  /** The warehouse table whose changes it gives. `mayTrack` is what the project declares of it. */
  watches?: { table: TableName; mayTrack?: boolean };
  /** None of its outputs is ever a whole table. */
  givesOnlyNewRows?: boolean;
  /**
   * What its position holds for: an address without a login, and the settings that decide the rows. It contacts no
   * server. A source that cannot be asked for earlier rows, such as a pipe, has none.
   */
  source?(): Promise<{ location: string; definition?: unknown }>;
  /** The position from which it would read on at a value that a user typed. */
  positionAt?(value: string, stored: string | undefined): string;
  /** The files that a position has loaded, as a file column names them. */
  filesIn?(position: string): string[];
  /** What a batch would be like, for a plan. It reads only local files, and gives undefined if they do not say. */
  forecast?(context: RunContext): Promise<Output | undefined>;
  /** Scratch tables and files made for a batch are dropped once the next one is asked for. */
  batches(request: BatchRequest, context: RunContext): AsyncIterable<Batch>;
}

export interface BatchRequest {
  /** The last committed position; undefined at first and under `--full-refresh`. */
  position: string | undefined;
  /** The last committed position, even under `--full-refresh`. */
  committed?: string;
  /** Tells apart the positions of one step, as for each value of a var. Unset for a step that has only one. */
  variant?: string;
  /** A hash for each sink that the source feeds, of its name and where it delivers. */
  receivers?: readonly string[];
  /** One for each entry of `from`. */
  inputs?: Output[];
  /** A live source does not end once it has caught up. */
  follow?: boolean;
  /** Everything must come as one batch, because a step downstream cannot take it in parts. */
  whole: boolean;
  /** Only the first batch will be looked at, and nothing may be changed at the source. */
  isPreview?: boolean;
}

export interface Batch {
  output: Output;
  /** Undefined leaves the position as it is. */
  position?: string;
  /** The same only for a repeat of the batch, if its source knows better than its positions do. */
  id?: string;
  /** Seconds from the newest change at the source until it was read. */
  lag?: number;
  /** Set on the last batch, if the source can tell. */
  isLast?: boolean;
  /** Called once the rows and the position are committed. */
  acknowledge?(): void | Promise<void>;
}

/** Sends rows somewhere other than the warehouse, or does work that gives none. */
export interface Sink extends ActionBase {
  role: 'sink';
  /** Each delivery replaces the last, so a stream must give it everything at once. */
  replaces?: boolean;
  /** The one file that it replaces, if that is known before the run. */
  file?: string;
  /** It only waits: naming it in `from` orders a step after it and takes no slot. */
  isSensor?: boolean;
  deliver(inputs: Output[], context: RunContext): Promise<Delivery>;
}

interface Delivery {
  rows?: number;
  /** For the summary, such as the file that was written. */
  note?: string;
  /** Plain data for the run's record and `--json`. */
  details?: object;
}

/** Puts rows in the warehouse. The runner owns the transaction, so that it can add receipts and positions. */
export interface Load extends ActionBase {
  role: 'load';
  writes: { schema: string; name?: string };
  /** It is known before the run that its rows take the place of stored ones. */
  overwrites?: boolean;
  /** It is known before the run that it adds its rows to the stored ones. */
  appends?: boolean;
  /** It is known before the run that of the rows with one key, the last to arrive wins. */
  isKeyed?: boolean;
  stage(inputs: Output[], context: RunContext): Promise<StagedLoad[]>;
  /** The tables that it would fill, from an input without rows. `withRows` gives the same input whole, if it is at hand. */
  forecast?(input: Output, withRows: () => Promise<Output | undefined>): Promise<TableForecast[]>;
}

/** Keeps a table equal to a query, inside the warehouse. */
export interface ModelAction extends ActionBase {
  role: 'model';
  writes: TableName;
  model: Model;
  /** Where its SQL is, for errors. */
  place?: Place;
  /** Does what must be done before and after `build`. */
  around?(warehouse: Warehouse, build: () => Promise<ModelOutcome>): Promise<ModelOutcome>;
  /** `around` may add to its inputs, so that a plan cannot be sure of an error. */
  changesInputs?: boolean;
}

/** Stands for tables that another program fills. */
export interface External extends ActionBase {
  role: 'external';
  declares: ExternalTables;
  /** Set if it is just one table. */
  writes?: TableName;
  columns: Model['columns'];
  /** Its one table need not be there. */
  isOptional?: boolean;
}

export type Action = Compute | Stream | Sink | Load | ModelAction | External;

/** Its work, and that of its checks, is all done inside the warehouse and in the warehouse's own SQL. */
export const runsInWarehouse = (action: Action | undefined): action is ModelAction | External =>
  action?.role === 'model' || action?.role === 'external';

/** Whether `from:` the step means its table in the warehouse, as that stands, rather than rows that it hands on. */
export const storesTable = (
  action: Action | undefined,
): action is Load | ModelAction | (External & { writes: TableName }) =>
  action?.role === 'load' || (runsInWarehouse(action) && action.writes !== undefined);

/** Whether a step fills a table, or says who does. */
export function writesTo(action: Action | undefined, table: TableName): boolean {
  if (action?.role === 'external') return isDeclared(action.declares, table);
  const { schema, name } = action?.writes ?? {};
  if (schema === undefined) return false;
  if (![schema, table.schema].includes('*') && folded(schema) !== folded(table.schema)) return false;
  // A step that cannot name the tables that it reads waits for every load.
  if (table.name === '*') return storesTable(action);
  return name === undefined || `${folded(table.name)}__`.startsWith(`${folded(name)}__`);
}

/** For steps that cross a network, unless they set their own. */
export const NETWORK_RETRY = { attempts: 3, delay: 2000 };
export const NO_INPUTS = { least: 0, most: 0 };
export const ANY_INPUTS = { least: 0, most: Number.POSITIVE_INFINITY };
export const ONE_INPUT = { least: 1, most: 1 };
