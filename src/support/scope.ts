import { AsyncLocalStorage } from 'node:async_hooks';
import { setMaxListeners } from 'node:events';
import { TimeoutError } from './errors.js';
import type { Claimant } from './owner.js';
import { redact } from './secrets.js';

export type Scalar = string | number | bigint | boolean | null;

/** What all work for one task shares: its cancellation signal, its warning handler, its vars and its cleanups. */
export interface Scope {
  readonly signal: AbortSignal;
  readonly warn: (message: string) => void;
  /** Says what a step did that is as it should be, and so does not fail it under `--strict`. */
  readonly inform?: (message: string) => void;
  /** Values for `$name` in SQL. */
  readonly vars: Readonly<Record<string, Scalar>>;
  /** The zone that SQL runs in; UTC if unset. Only models, checks and `sql` steps set it. */
  readonly timeZone?: string;
  /** Where relative paths start; the working directory if unset. */
  readonly directory?: string;
  /** The project and step that the work is done for, which what it stores then belongs to. */
  readonly owner?: Claimant;
  /** Set while frames have columns but no rows, as in a plan. Called if code asks for rows, and throws. */
  readonly onRowsWanted?: () => never;
  /** Called, and may throw, when an operation that needs every row is given only the new ones. */
  readonly onWholeInput?: (operation: string) => void;
}

type Cleanup = () => unknown;

const storage = new AsyncLocalStorage<{ scope: Scope; cleanups: Cleanup[] }>();

const processScope: Scope = {
  signal: new AbortController().signal,
  warn: (message) => process.emitWarning(message, 'RowsmithWarning'),
  vars: {},
};
setMaxListeners(0, processScope.signal);

export function currentScope(): Scope {
  return storage.getStore()?.scope ?? processScope;
}

export function warn(message: string): void {
  currentScope().warn(redact(message));
}

/** Runs `cleanup` when the current scope ends. Outside any scope, it never runs. */
export function defer(cleanup: Cleanup): void {
  storage.getStore()?.cleanups.push(cleanup);
}

/** Runs `work`, then drops the scratch tables and files that it made. */
export async function withScope<T>(changes: Partial<Scope>, work: () => Promise<T>): Promise<T> {
  const cleanups: Cleanup[] = [];
  // Any number of statements may be listening at once.
  if (changes.signal) setMaxListeners(0, changes.signal);
  try {
    return await storage.run({ scope: { ...currentScope(), ...changes }, cleanups }, work);
  } finally {
    await storage.run({ scope: processScope, cleanups: [] }, async () => {
      for (const cleanup of cleanups.reverse()) await cleanup();
    });
  }
}

/** As `withScope`, for work that must finish even if the current scope is cancelled. */
export function uninterrupted<T>(work: () => Promise<T>): Promise<T> {
  return withScope({ signal: new AbortController().signal }, work);
}

/** As `withScope`, but cancelled after a time. */
export async function withDeadline<T>(milliseconds: number, work: () => Promise<T>): Promise<T> {
  const expiry = new AbortController();
  const timer = setTimeout(
    () => expiry.abort(new TimeoutError(`timed out after ${milliseconds / 1000} s`)),
    milliseconds,
  );
  const signal = AbortSignal.any([currentScope().signal, expiry.signal]);
  return withScope({ signal }, () => unlessCancelled(work())).finally(() => clearTimeout(timer));
}

/** Runs `work` with changed settings. Its cleanups still run when the enclosing scope ends. */
export function adjustScope<T>(changes: Partial<Scope>, work: () => T): T {
  return storage.run({ scope: { ...currentScope(), ...changes }, cleanups: storage.getStore()?.cleanups ?? [] }, work);
}

/** Waits, unless the scope is cancelled first. */
export async function pause(milliseconds: number): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  try {
    await unlessCancelled(new Promise((resolve) => (timer = setTimeout(resolve, milliseconds))));
  } finally {
    clearTimeout(timer);
  }
}

/** Stops waiting for work that does not itself listen to the scope's signal. */
export function unlessCancelled<T>(work: Promise<T>): Promise<T> {
  const { signal } = currentScope();
  return new Promise((resolve, reject) => {
    const cancel = (): void => reject(signal.reason);
    if (signal.aborted) cancel();
    signal.addEventListener('abort', cancel, { once: true });
    work.then(resolve, reject).finally(() => signal.removeEventListener('abort', cancel));
  });
}
