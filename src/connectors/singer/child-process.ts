import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchFolder, uniqueName } from '../../engine/duckdb/scratch.js';
import { stringifyJson } from '../../engine/json/text.js';
import { environment } from '../../support/environment.js';
import { CodeError, ConfigError, codeOf } from '../../support/errors.js';
import { currentScope } from '../../support/scope.js';
import { redactEcho } from '../../support/secrets.js';

const KEPT_STDERR_CHARACTERS = 8000;
const SHOWN_STDERR_LINES = 15;
const GRACE_MILLISECONDS = 3000;

const START_FAULTS: Record<string, [reason: string, hint: string]> = {
  ENOENT: [
    'it was not found',
    'List the program and each argument apart. A bare name is looked for on PATH; one in the project is ./NAME.',
  ],
  EACCES: ['it is not executable', 'Mark it with chmod +x, or put its interpreter first, as in [python3, tap.py].'],
};

const running = new Set<Program>();
process.once('exit', () => {
  for (const program of running) program.kill('SIGKILL');
});

/** A tap or target as a child process. It is started without a shell, and its settings go in private files. */
export class Program {
  readonly child: ChildProcessWithoutNullStreams;
  readonly #name: string;
  readonly #folder = join(scratchFolder(), uniqueName('singer'));
  readonly #ended: Promise<Error | string | undefined>;
  readonly #signal = currentScope().signal;
  #stderr = '';
  #deadline: NodeJS.Timeout | undefined;

  /** Each of `files` is written as JSON and passed as `--NAME FILE`. */
  constructor([name = '', ...args]: readonly string[], files: Readonly<Record<string, unknown>>) {
    this.#signal.throwIfAborted();
    this.#name = name;
    mkdirSync(this.#folder, { mode: 0o700 });
    const flags = Object.entries(files).flatMap(([flag, content]) => {
      if (content === undefined) return [];
      writeFileSync(this.pathOf(flag), stringifyJson(content), { mode: 0o600 });
      return [`--${flag}`, this.pathOf(flag)];
    });
    // In a process group of its own, so that whatever it starts can be stopped with it.
    this.child = spawn(name, [...args, ...flags], {
      cwd: currentScope().directory,
      env: environment(),
      detached: process.platform !== 'win32',
    });
    this.child.stdin.on('error', () => {});
    this.child.stderr.setEncoding('utf8').on('data', (text: string) => {
      this.#stderr = (this.#stderr + text).slice(-KEPT_STDERR_CHARACTERS);
    });
    this.#ended = new Promise((resolve) => {
      this.child.once('error', resolve);
      this.child.once('close', (code, signal) =>
        resolve(signal ? `was killed by ${signal}` : code ? `exited with code ${code}` : undefined),
      );
    });
    // A helper that it left behind would hold its pipes open for ever.
    this.child.once('exit', () => this.#terminate());
    this.#signal.addEventListener('abort', this.#terminate);
    running.add(this);
  }

  pathOf(file: string): string {
    return join(this.#folder, `${file}.json`);
  }

  /** Waits for it to end, and throws unless it succeeded. */
  async finished(): Promise<void> {
    const fault = await this.#ended;
    this.#signal.throwIfAborted();
    if (fault instanceof Error) {
      const [reason = fault.message, hint] = START_FAULTS[codeOf(fault) ?? ''] ?? [];
      throw new ConfigError(`${this.#name} cannot be started: ${reason}`, { hint });
    }
    if (fault) throw this.failure(fault);
  }

  failure(what: string): CodeError {
    const lines = redactEcho(this.#stderr)
      .trimEnd()
      .split('\n')
      .slice(-SHOWN_STDERR_LINES)
      .map((line) => `\n  | ${line.slice(0, 500)}`);
    return new CodeError(`${this.#name} ${what}${this.#stderr.trim() ? `; its last words:${lines.join('')}` : ''}`);
  }

  /** Ends it if it is still running, and removes its files once `beforeRemoval` has seen them. */
  async stop(beforeRemoval?: () => Promise<void>): Promise<void> {
    this.#signal.removeEventListener('abort', this.#terminate);
    this.#terminate();
    this.child.stdout.destroy();
    await this.#ended;
    this.kill('SIGKILL');
    running.delete(this);
    clearTimeout(this.#deadline);
    await beforeRemoval?.();
    rmSync(this.#folder, { recursive: true, force: true });
  }

  readonly #terminate = (): void => {
    this.kill('SIGTERM');
    this.#deadline ??= setTimeout(() => this.kill('SIGKILL'), GRACE_MILLISECONDS);
  };

  kill(signal: NodeJS.Signals): void {
    try {
      if (this.child.pid) process.kill(process.platform === 'win32' ? this.child.pid : -this.child.pid, signal);
    } catch {
      // It is gone already.
    }
  }
}
