import { redact } from './secrets.js';

/** The position in a file that a message refers to. */
export interface Place {
  file: string;
  line?: number;
  column?: number;
}

export interface ErrorDetails {
  /** How to fix the problem. */
  hint?: string;
  place?: Place;
  cause?: unknown;
}

export function formatPlace({ file, line, column }: Place): string {
  return [file, line, line && column].filter(Boolean).join(':');
}

/**
 * Every error that Rowsmith raises on purpose. Its message is complete without a stack trace.
 *
 * @example
 * try {
 *   await runPipeline('.');
 * } catch (error) {
 *   if (!(error instanceof RowsmithError)) throw error;
 *   console.error(error.code, error.message, error.hint);
 * }
 */
export class RowsmithError extends Error {
  /** The kind of error, which stays the same in every release although the message may not. */
  readonly code: string = 'FAILED';
  readonly exitCode: number = 1;
  /** Whether the same work could succeed if it were simply tried again. */
  readonly retryable: boolean = false;
  readonly hint: string | undefined;
  readonly place: Place | undefined;

  constructor(message: string, { hint, place, cause }: ErrorDetails = {}) {
    super(redact(place ? `${formatPlace(place)}: ${message}` : message), cause === undefined ? undefined : { cause });
    this.name = new.target.name;
    this.hint = hint && redact(hint);
    this.place = place;
  }
}

/** The command line or the project is wrong. */
export class ConfigError extends RowsmithError {
  override readonly code: string = 'CONFIG';

  override readonly exitCode: number = 2;
}

/** All the mistakes that one check of a project found. */
export class ProjectError extends ConfigError {
  override readonly code: string = 'PROJECT';

  readonly problems: readonly RowsmithError[];

  constructor(problems: readonly RowsmithError[]) {
    const listed = problems.map(explain).join('\n');
    super(problems.length === 1 ? listed : `the project has ${problems.length} mistakes\n${listed}`);
    this.problems = problems;
  }
}

/** The data cannot be used as it is, or failed a check. */
export class DataError extends RowsmithError {
  override readonly code: string = 'DATA';
}

/** A database refused a statement. */
export class QueryError extends RowsmithError {
  override readonly code: string = 'QUERY';
}

/** A user's function or program failed. */
export class CodeError extends RowsmithError {
  override readonly code: string = 'CODE';

  override readonly retryable: boolean = true;
}

/** A server could not be reached, or a lock could not be taken. */
export class ConnectionError extends RowsmithError {
  override readonly code: string = 'CONNECTION';

  override readonly retryable: boolean = true;
}

/** A server refused the credentials or a privilege. Never retried, so that accounts are not locked. */
export class AccessError extends RowsmithError {
  override readonly code: string = 'ACCESS';
}

/** A step, a request or a sensor took longer than it may. */
export class TimeoutError extends RowsmithError {
  override readonly code: string = 'TIMEOUT';

  override readonly retryable: boolean = true;
}

/** The output was written but did not reach its destination. */
export class DeliveryError extends RowsmithError {
  override readonly code: string = 'DELIVERY';

  override readonly exitCode: number = 3;
}

/** The run was stopped by a signal, or by its caller. */
export class InterruptedError extends RowsmithError {
  override readonly code: string = 'INTERRUPTED';

  override readonly exitCode: number = 130;

  constructor() {
    super('interrupted');
  }
}

export const SYSTEM_HINTS: Record<string, string> = {
  ENOENT: 'Check the path.',
  EACCES: 'Check the permissions of the file and its folder.',
  EEXIST: 'A file stands where a folder is needed; choose another path.',
  ENOTDIR: 'A file stands where a folder is needed; check the path.',
  EISDIR: 'That is a folder; name a file.',
  EROFS: 'Use a folder that can be written to.',
  ENOSPC: 'Free some disk space, or, if it is the temporary folder, point TMPDIR at a larger disk.',
};

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system or driver error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null)?.code;
  return typeof code === 'string' && !(error instanceof RowsmithError) ? code : undefined;
}

export function asRowsmithError(error: unknown): RowsmithError {
  if (error instanceof RowsmithError) return error;
  return new RowsmithError(messageOf(error), { hint: SYSTEM_HINTS[codeOf(error) ?? ''], cause: error });
}

/** The message with its hint, as a person should read it. */
export function explain(error: unknown): string {
  const { message, hint } = asRowsmithError(error);
  return hint ? `${message}\n  ${hint}` : message;
}
