import { counted } from '../../support/messages.js';
import type { RunContext } from '../graph/run-context.js';

const LOG_EVERY_MILLISECONDS = 30_000;

/** Shows how a stream is doing: after each batch on a terminal, and now and then in the log. */
export class Meter {
  #last = { time: Date.now(), rows: 0 };
  #logged = this.#last;

  show(rows: number, lag: number | undefined, { progress, log }: RunContext): void {
    const now = { time: Date.now(), rows };
    const since = (then: typeof now): string => {
      const rate = Math.round((rows - then.rows) / Math.max(0.001, (now.time - then.time) / 1000));
      return `${counted(rows, 'row')}, ${rate} a second${lag === undefined ? '' : `, lag ${lag.toFixed(1)}s`}`;
    };
    progress(since(this.#last), { rows, lag });
    this.#last = now;
    if (now.time - this.#logged.time < LOG_EVERY_MILLISECONDS || rows === this.#logged.rows) return;
    log.info(since(this.#logged));
    this.#logged = now;
  }
}
