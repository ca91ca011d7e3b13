import { formatSeconds } from '../../run/report/wording.js';
import type { RunEvent } from '../../run/state/run-record.js';
import { counted } from '../../support/messages.js';
import { formatFailure } from './summary.js';
import { isLive, paint, printable, say } from './terminal.js';

const SPINNER = [...'⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏'];

export interface Progress {
  onEvent(event: RunEvent): void;
  stop(): void;
}

/** The permanent log line for an event, if it has one. */
function lineFor(event: RunEvent): string | undefined {
  switch (event.type) {
    case 'info':
      return `${event.step}: ${printable(event.message)}`;
    case 'warning':
      return `${paint('yellow', 'warning:')} ${event.step}: ${printable(event.message)}`;
    case 'retrying':
      return `${event.task}: ${printable(event.error.message)}; trying again in ${event.seconds}s`;
    case 'failed':
      return event.error.exitCode === 130
        ? undefined
        : `${paint('red', 'error:')} ${event.step}: ${formatFailure(event.error)}`;
    default:
      return undefined;
  }
}

/** For logs: a plain line as each task starts and ends. */
export function plainProgress(showsTasks: boolean): Progress {
  return {
    onEvent(event) {
      const line = lineFor(event);
      if (line) say(line);
      if (showsTasks && event.type === 'started') say(`${event.task}: started`);
      if (!showsTasks || event.type !== 'finished') return;
      const { rows, skipped } = event.reports[event.task] ?? {};
      say(
        `${event.task}: ${skipped ? 'skipped' : event.reused ? 'reused' : 'done'}${rows === undefined ? '' : `, ${counted(rows, 'row')}`}`,
      );
    },
    stop() {},
  };
}

/** For a terminal: a line for each running task, redrawn in place below the messages. */
async function liveProgress(): Promise<Progress> {
  const { createLogUpdate } = await import('log-update');
  const draw = createLogUpdate(process.stderr, { showCursor: true });
  const running = new Map<string, { since: number; detail: string }>();
  const redraw = (): void => {
    const spinner = paint('yellow', SPINNER[Math.floor(performance.now() / 100) % SPINNER.length] ?? '');
    const lines = [...running].map(
      ([task, { since, detail }]) =>
        `${spinner} ${task} ${paint('dim', `${formatSeconds((performance.now() - since) / 1000)} ${detail}`)}`,
    );
    if (lines.length > 0) draw(lines.join('\n'));
    else draw.clear();
  };
  const timer = setInterval(redraw, 100);
  return {
    onEvent(event) {
      if (event.type === 'started') running.set(event.task, { since: performance.now(), detail: '' });
      if (event.type === 'finished' || event.type === 'failed') running.delete(event.task);
      if (event.type === 'progress') Object.assign(running.get(event.step) ?? {}, { detail: printable(event.message) });
      const line = lineFor(event);
      if (!line) return;
      draw.clear();
      say(line);
    },
    stop() {
      clearInterval(timer);
      draw.clear();
    },
  };
}

/** `showsTasks` is false for a one-step command, where the summary says it all. */
export async function startProgress({
  showsTasks,
  writesStdout,
}: {
  showsTasks: boolean;
  writesStdout: boolean;
}): Promise<Progress> {
  return isLive && !(writesStdout && process.stdout.isTTY) ? liveProgress() : plainProgress(showsTasks);
}
