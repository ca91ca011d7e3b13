import { once } from 'node:events';
import { createServer } from 'node:http';
import { ConfigError, messageOf } from '../../support/errors.js';
import { defer } from '../../support/scope.js';
import type { RunEvent } from '../state/run-record.js';

/** `/health`, and `/metrics` in Prometheus's text format, for as long as the current scope lasts. */

const METRICS = {
  rowsmith_rows_total: ['counter', 'Rows that a step has given or stored.'],
  rowsmith_failures_total: ['counter', 'Attempts at a step that failed.'],
  rowsmith_lag_seconds: ['gauge', 'How old the newest change of the last batch was when it was read.'],
  rowsmith_last_success_timestamp_seconds: ['gauge', 'When a step or one of its batches last succeeded.'],
} as const;

type Metric = keyof typeof METRICS;

class Metrics {
  /** The tasks whose last attempt failed. */
  readonly failing = new Set<string>();
  readonly #values = new Map<Metric, Map<string, number>>();
  /** The rows that each stream's present attempt has reported. */
  readonly #counted = new Map<string, number>();

  record(event: RunEvent): void {
    if (event.type === 'started') this.#counted.delete(event.task);
    if (event.type === 'failed' || event.type === 'retrying') {
      this.failing.add(event.task);
      this.#set('rowsmith_failures_total', event.task, (count) => count + 1);
    }
    if (event.type === 'finished')
      for (const [step, { rows = 0 }] of Object.entries(event.reports)) this.#succeeded(step, rows);
    if (event.type !== 'progress' || !event.stream) return;
    const { rows, lag } = event.stream;
    this.#succeeded(event.step, rows);
    this.#counted.set(event.step, rows);
    if (lag !== undefined) this.#set('rowsmith_lag_seconds', event.step, () => lag);
  }

  text(): string {
    return Object.entries(METRICS)
      .flatMap(([name, [type, help]]) => [
        `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n`,
        ...[...(this.#values.get(name as Metric) ?? [])].map(
          ([step, value]) => `${name}{step=${JSON.stringify(step)}} ${value}\n`,
        ),
      ])
      .join('');
  }

  #succeeded(step: string, rows: number): void {
    this.failing.delete(step);
    this.#set('rowsmith_rows_total', step, (total) => total + Math.max(0, rows - (this.#counted.get(step) ?? 0)));
    this.#set('rowsmith_failures_total', step, (count) => count);
    this.#set('rowsmith_last_success_timestamp_seconds', step, () => Date.now() / 1000);
  }

  #set(metric: Metric, step: string, change: (value: number) => number): void {
    const values = this.#values.get(metric) ?? new Map<string, number>();
    this.#values.set(metric, values.set(step, change(values.get(step) ?? 0)));
  }
}

/** Returns what is to be told of each event. */
export async function serveMetrics(port: number, host: string): Promise<(event: RunEvent) => void> {
  const metrics = new Metrics();
  const server = createServer(({ url }, response) => {
    const failing = [...metrics.failing];
    const path = url?.split('?')[0];
    if (path === '/metrics')
      response.writeHead(200, { 'content-type': 'text/plain; version=0.0.4' }).end(metrics.text());
    else if (path !== '/health') response.writeHead(404).end();
    else
      response
        .writeHead(failing.length > 0 ? 503 : 200, { 'content-type': 'application/json' })
        .end(JSON.stringify({ failing }));
  });
  await once(server.listen(port, host), 'listening').catch((error: unknown) => {
    throw new ConfigError(`metrics cannot be served: ${messageOf(error)}`, { hint: 'Name another port.' });
  });
  defer(() => server.close().closeAllConnections());
  return (event) => metrics.record(event);
}
