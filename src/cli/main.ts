#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command, CommanderError } from 'commander';
import { asRowsmithError, CodeError, codeOf, explain, InterruptedError } from '../support/errors.js';
import { withScope } from '../support/scope.js';
import { paint, printable, say, sayWarning } from './output/terminal.js';

/** Node's exit code when nothing is left to do, but the command has not returned. */
const UNSETTLED_AWAIT = 13;

/** Only the command that is asked for is loaded, which keeps start-up short. */
const COMMANDS: Record<string, () => Promise<{ command: Command }>> = {
  init: () => import('./commands/init.js'),
  schema: () => import('./commands/schema.js'),
  run: () => import('./commands/run.js'),
  retry: () => import('./commands/retry.js'),
  backfill: () => import('./commands/backfill.js'),
  erase: () => import('./commands/erase.js'),
  runs: () => import('./commands/runs.js'),
  show: () => import('./commands/show.js'),
  state: () => import('./commands/state.js'),
  worker: () => import('./commands/worker.js'),
  plan: () => import('./commands/plan.js'),
  lineage: () => import('./commands/lineage.js'),
  verify: () => import('./commands/verify.js'),
  test: () => import('./commands/test.js'),
  diff: () => import('./commands/diff.js'),
  env: () => import('./commands/env.js'),
  types: () => import('./commands/types.js'),
  docs: () => import('./commands/docs.js'),
  serve: () => import('./commands/serve.js'),
  load: () => import('./commands/load.js'),
  discover: () => import('./commands/discover.js'),
  'drop-slot': () => import('./commands/drop-slot.js'),
  sync: async () => ({ command: (await import('./commands/resync.js')).sync }),
  endsync: async () => ({ command: (await import('./commands/resync.js')).endsync }),
  sql: () => import('./commands/sql.js'),
  derive: () => import('./commands/derive.js'),
  map: () => import('./commands/map.js'),
  template: () => import('./commands/template.js'),
  crawl: () => import('./commands/crawl.js'),
};

async function buildProgram(asked = ''): Promise<Command> {
  const { version, description } = createRequire(import.meta.url)('../../package.json');
  const program = new Command('rowsmith')
    .description(description)
    .version(version)
    .enablePositionalOptions()
    .exitOverride();
  // DuckDB opens on another thread while the command's code loads.
  if (asked === 'load') (await import('../engine/duckdb/instance.js')).startEngine({ readsCatalog: true });
  for (const name of Object.hasOwn(COMMANDS, asked) ? [asked] : Object.keys(COMMANDS)) {
    const { command } = await (COMMANDS[name] as (typeof COMMANDS)[string])();
    program.addCommand(command.copyInheritedSettings(program));
  }
  return program;
}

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
