import { createInterface } from 'node:readline';
import { splitStatements } from '../sql/split.js';
import { explain, InterruptedError } from '../support/errors.js';
import { withScope } from '../support/scope.js';
import { paint, printable, say } from './output/terminal.js';

/** A transaction runs as one script once it is ended, so that the warehouse is not locked while someone types. */
function isReady(script: string): boolean {
  const statements = splitStatements(script);
  const control = statements.findLast(({ text }) => /^(begin|start|commit|rollback|end|abort)\b/i.test(text));
  return statements.every(({ isComplete }) => isComplete) && !/^(begin|start)/i.test(control?.text ?? '');
}

/** Reads statements from the terminal until Ctrl-D. Ctrl-C stops the one that is running. */
export async function prompt(label: string, run: (script: string) => Promise<void>): Promise<void> {
  const lines = createInterface({ input: process.stdin, output: process.stderr });
  let script = '';
  let running: AbortController | undefined;
  const ask = (): void => {
    lines.setPrompt(script ? '     ...> ' : 'rowsmith> ');
    lines.prompt();
  };
  lines.on('SIGINT', () => {
    if (running) return running.abort(new InterruptedError());
    script = '';
    lines.write(null, { ctrl: true, name: 'u' });
    say('');
    ask();
  });

  say(paint('dim', `${label}\nEnd a statement with a semicolon. Ctrl-D leaves.`));
  ask();
  for await (const line of lines) {
    if (!script && /^\s*(exit|quit|\\q|\.quit|\.exit);?\s*$/i.test(line)) break;
    script += `${line}\n`;
    if (isReady(script)) {
      const ready = script;
      [script, running] = ['', new AbortController()];
      await withScope({ signal: running.signal }, () => run(ready)).catch((error) =>
        say(`${paint('red', 'error:')} ${printable(explain(error))}`),
      );
      running = undefined;
    }
    ask();
  }
  lines.close();
}
