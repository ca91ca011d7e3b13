import { CommanderError } from 'commander';
import { asRowsmithError, CodeError, codeOf, explain, InterruptedError } from '../support/errors.js';
import { withScope } from '../support/scope.js';
import { paint, printable, printJson, say, sayWarning } from './output/terminal.js';
import { buildProgram } from './program.js';

/** Runs the command that the arguments name, and sees to signals, errors and the exit code. */

/** Node's exit code when nothing is left to do, but the command has not returned. */
const UNSETTLED_AWAIT = 13;

function interruptOnSignals(): AbortSignal {
  const controller = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    process.on(signal, () => {
      if (controller.signal.aborted && signal === 'SIGINT') {
        // process.exit would wait for a running query.
        process.emit('exit', 130);
        process.kill(process.pid, 'SIGKILL');
      }
      controller.abort(new InterruptedError());
    });
  }
  return controller.signal;
}

function report(thrown: unknown): number {
  if (thrown instanceof CommanderError) return thrown.exitCode === 0 ? 0 : 2;
  const error = asRowsmithError(thrown);
  if (codeOf(error.cause) === 'EPIPE') return 0;
  say(`${paint('red', 'error:')} ${printable(explain(error))}`);
  const { code, message, hint, exitCode } = error;
  if (process.argv.includes('--json')) void printJson({ error: { code, message, hint, exitCode } }).catch(() => {});
  if (process.env.ROWSMITH_DEBUG) console.error(thrown);
  return error.exitCode;
}

// A reader such as `head` may close the pipe early; the write that meets it reports that.
process.stdout.on('error', () => {});
process.on('uncaughtException', (error) => process.exit(report(error)));
let isFinished = false;
// Without this, a scheduler would take a run that users' code cut short for one that succeeded.
process.on('exit', (code) => {
  if (isFinished || (code !== 0 && code !== UNSETTLED_AWAIT)) return;
  const cause = 'called process.exit, or waits for a promise that nothing will settle';
  process.exitCode = report(new CodeError(`the work was left unfinished, because code ${cause}`));
});
try {
  const program = await buildProgram(process.argv[2]);
  await withScope({ signal: interruptOnSignals(), warn: sayWarning }, () => program.parseAsync());
} catch (error) {
  process.exitCode = report(error);
}
isFinished = true;
// Users' code may have left a timer or a socket open.
process.stdout.write('', () => process.stderr.write('', () => process.exit()));
