import { AsyncLocalStorage } from 'node:async_hooks';
import type { Frame } from '../../engine/frame/frame.js';
import type { RowSource } from '../../engine/frame/write-rows.js';
import type { Logger, RunContext } from '../../run/graph/run-context.js';
import { ConfigError } from '../../support/errors.js';
import { currentScope, type Scalar } from '../../support/scope.js';

/** What users' code steps are written with. */

/** A frame or rows; or several outputs, by name or in a list of frames. */
export type BlockOutput =
  Frame<object> | RowSource | readonly Frame<object>[] | Readonly<Record<string, Frame<object> | RowSource>>;

export type BlockRole = 'loader' | 'source' | 'transformer' | 'exporter' | 'sensor';

/** A function marked as a step. It can still be called as the plain function that it is. */
export type Block<Work = (...inputs: never[]) => unknown> = Work & { readonly rowsmithRole: BlockRole };

type Gives<Inputs extends Frame<object>[], Result> = (...inputs: Inputs) => Result | Promise<Result>;

function marking(rowsmithRole: BlockRole): <Work extends object>(work: Work) => Block<Work> {
  return (work) => Object.assign(work, { rowsmithRole });
}

/** The row type of each step and table, by its name. `rowsmith types` fills it in. */
// biome-ignore lint/suspicious/noEmptyInterface: a project's declarations merge into it
export interface Rows {}

/** The frames that each code step gets, by its name. `rowsmith types` fills it in. */
// biome-ignore lint/suspicious/noEmptyInterface: a project's declarations merge into it
export interface StepInputs {}

type InputsOf<Step extends keyof StepInputs> = Extract<StepInputs[Step], Frame<object>[]>;

/** Given a step's name, as in `transformer<'notices'>(...)`, it types the function's inputs. */
interface Marker<Returns> {
  <Inputs extends Frame<object>[] = Frame[], Result extends Returns = Returns>(
    work: Gives<Inputs, Result>,
  ): Block<Gives<Inputs, Result>>;
  <Step extends keyof StepInputs>(work: Gives<InputsOf<Step>, Returns>): Block<Gives<InputsOf<Step>, Returns>>;
}

/**
 * A step that brings rows in from outside.
 *
 * @example
 * export default loader(() => [{ id: 1, branch: stepContext().vars.branch }]);
 */
export const loader: Marker<BlockOutput> = marking('loader');

/** Rows, and the position from which the source would go on after them: any JSON value. */
export interface SourceBatch<Position> {
  rows: RowSource;
  position?: Position;
}

export type SourceFunction<Position> = (
  position: Position | undefined,
) => AsyncIterable<SourceBatch<Position>> | Iterable<SourceBatch<Position>>;

/**
 * A step that brings in only what is new. It gets the position that it last yielded, which is stored in one transaction
 * with that batch's rows.
 *
 * @example
 * export default source<number>(async function* (after = 0) {
 *   const response = await fetch(`https://example.org/events?after=${after}`);
 *   const rows = parseJson(await response.text()) as { id: number }[];
 *   yield { rows, position: rows.at(-1)?.id };
 * });
 */
export const source: <Position = unknown>(work: SourceFunction<Position>) => Block<SourceFunction<Position>> =
  marking('source');

/**
 * A step that takes its inputs by position and returns rows.
 *
 * @example
 * export default transformer((loans, patrons) => loans.join(patrons, { on: 'patron_id' }).filter('returned is null'));
 */
export const transformer: typeof loader = marking('transformer');

/**
 * A step that sends its inputs somewhere. It may be called again after a failure, so it should be safe to repeat.
 *
 * @example
 * export default exporter(async (notices) => {
 *   const body = JSON.stringify(await notices.toRows());
 *   const response = await fetch('https://example.org/notices', { method: 'PUT', body, signal: stepContext().signal });
 *   if (!response.ok) throw new Error(`the server answered ${response.status}`);
 * });
 */
export const exporter: Marker<unknown> = marking('exporter');

/**
 * A step that is called again and again until it returns something true, and holds back the steps after it.
 *
 * @example
 * export default sensor(async () => (await fetch('https://example.org/export/ready')).ok);
 */
export const sensor: typeof exporter = marking('sensor');

export function isBlock(value: unknown): value is Block {
  return typeof value === 'function' && 'rowsmithRole' in value;
}

/** What `stepContext()` gives: the run's vars, a logger, a cancellation signal and more. */
export interface StepContext {
  readonly vars: Readonly<Record<string, Scalar>>;
  readonly log: Logger;
  readonly runId: string;
  /** Aborted on a timeout or Ctrl-C. Pass it to `fetch` and the like. */
  readonly signal: AbortSignal;
  /** The project's folder. */
  readonly directory: string;
  /** For an exporter that was given a step with several outputs: the one that this call is for. */
  readonly output: string | undefined;
  /**
   * Runs `work` once a run for each `name` and `args`. When the step is entered again, by a retry, a call that had
   * finished returns its stored result: plain data, or a Frame.
   */
  task<Args, Result>(name: string, args: Args, work: (args: Args) => Result | Promise<Result>): Promise<Result>;
}

const storage = new AsyncLocalStorage<StepContext>();

/** For code that works both inside and outside a step. */
export function enclosingStep(): StepContext | undefined {
  return storage.getStore();
}

/** Everything that a code step gets besides its inputs. */
export function stepContext(): StepContext {
  const context = storage.getStore();
  if (context) return context;
  throw new ConfigError('stepContext() was called outside a step', {
    hint: "Call it inside the step's function; in a test, use runStep from rowsmith/testing.",
  });
}

/** Makes `stepContext()` answer for the length of `work`. */
export function withStepContext<T>(
  { log, runId, task }: Pick<RunContext, 'log' | 'runId' | 'task'>,
  work: () => T,
  output?: string,
): T {
  const { vars, signal, directory = process.cwd() } = currentScope();
  return storage.run(
    { vars, log, runId, signal, directory, output, task: (name, args, call) => task(name, args, () => call(args)) },
    work,
  );
}
