import { once } from 'node:events';
import { type Context, Hono } from 'hono';
import { HTTPException } from 'hono/http-exception';
import { streamSSE } from 'hono/streaming';
import { z } from 'zod';
import { ExactNumber, parseJson, stringifyJson } from '../engine/json/text.js';
import type { StepRecord } from '../run/state/run-record.js';
import { explain } from '../support/errors.js';
import { PAGE_ROWS } from './grid.js';
import { recentRuns } from './pulse.js';
import type { RunSummary } from './run-view.js';
import { linesOf, viewRun } from './run-view.js';
import type { Workspace } from './workspace.js';

/** The routes that the web page calls. They are not a public interface. */

export interface Reject {
  file?: string;
  line?: number;
  column?: string;
  cause: string;
  /** As it was written, since a browser would round a long number in it. */
  record: string;
}

export type PastStep = Pick<RunSummary, 'id' | 'startedAt'> &
  Pick<StepRecord, 'status' | 'rows' | 'seconds' | 'refresh'>;

const runRequest = z.object({ select: z.array(z.string()).optional() });
const offset = z.coerce.number().int().nonnegative().default(0);
const rowsRequest = z.object({ step: z.string().default(''), output: z.string().optional(), offset });
const tableRequest = z.object({ table: z.string(), offset });

function rejectOf(line: string): Reject {
  const { record } = parseJson(line, (number) => new ExactNumber(number)) as { record?: unknown };
  return {
    ...(JSON.parse(line) as Reject),
    record: typeof record === 'string' ? record : stringifyJson(record ?? null),
  };
}

/** Server-sent events, each of them JSON. A failure is the last, as `{ detail }`. */
function streamed(
  c: Context,
  work: (send: (data: unknown) => void, signal: AbortSignal) => Promise<unknown>,
): Response {
  return streamSSE(c, async (stream) => {
    const gone = new AbortController();
    stream.onAbort(() => gone.abort());
    let written = Promise.resolve();
    const send = (data: unknown): void => {
      written = written.then(() => stream.writeSSE({ data: JSON.stringify(data) }));
    };
    await work(send, AbortSignal.any([gone.signal, c.req.raw.signal])).catch((error) =>
      send({ detail: explain(error) }),
    );
    await written;
  });
}

export function apiRoutes(workspace: Workspace): Hono {
  const api = new Hono();
  const { store } = workspace;

  for (const job of ['outline', 'project', 'tables', 'diff'] as const)
    api.get(`/${job}`, async (c) => c.json(await workspace.ask(job, undefined)));
  for (const job of ['rows', 'verify'] as const)
    api.get(`/${job}`, async (c) => c.json(await workspace.ask(job, rowsRequest.parse(c.req.query()))));
  for (const job of ['columns', 'table', 'profile'] as const)
    api.get(`/${job}`, async (c) => c.json(await workspace.ask(job, tableRequest.parse(c.req.query()))));
  api.get('/versions', async (c) => {
    const { table } = tableRequest.parse(c.req.query());
    return c.json(await workspace.ask('versions', { table, key: c.req.queries('key') ?? [] }));
  });

  api.get('/runs', (c) => c.json(workspace.pulse.read()));
  api.get('/events', (c) =>
    streamed(c, async (send, signal) => {
      workspace.pulse.listen((pulse) => send({ ...pulse, sentAt: Date.now() }), signal);
      if (!signal.aborted) await once(signal, 'abort');
    }),
  );
  api.get('/changes', (c) => {
    const request = tableRequest.parse(c.req.query());
    return streamed(c, (send, signal) => workspace.ask('changes', request, signal, send));
  });

  api.get('/history', (c) => {
    const name = c.req.query('step') ?? '';
    const past = recentRuns(store).flatMap(({ id, startedAt, steps }): PastStep[] => {
      const step = Object.hasOwn(steps, name) ? steps[name] : undefined;
      return step
        ? [{ id, startedAt, status: step.status, rows: step.rows, seconds: step.seconds, refresh: step.refresh }]
        : [];
    });
    return c.json(past);
  });

  api.get('/runs/:id', async (c) => c.json(await viewRun(store, workspace.run(c.req.param('id')))));

  api.get('/runs/:id/rows', async (c) => {
    const run = workspace.run(c.req.param('id'));
    return c.json(await workspace.ask('runRows', { run, ...rowsRequest.parse(c.req.query()) }));
  });

  api.get('/runs/:id/rejects', async (c) => {
    const { step, offset: skipped } = rowsRequest.parse(c.req.query());
    const rejects: Reject[] = [];
    let seen = 0;
    for await (const line of linesOf(store.folder(workspace.run(c.req.param('id')).id).rejectsPath(step))) {
      if (seen++ >= skipped && rejects.push(rejectOf(line)) === PAGE_ROWS) break;
    }
    return c.json(rejects);
  });

  api.post('/runs', async (c) =>
    c.json({ id: await workspace.startProject(runRequest.parse(await c.req.json()).select) }, 202),
  );
  api.post('/follow', async (c) => c.json({ id: await workspace.follow() }, 202));
  api.post('/runs/:id/retry', async (c) => c.json({ id: await workspace.retry(c.req.param('id')) }, 202));
  api.post('/runs/:id/stop', async (c) => {
    const id = c.req.param('id');
    if (workspace.goingId !== id) throw new HTTPException(409, { message: 'this server is not running that run' });
    await workspace.stop();
    return c.json({ id });
  });
  return api;
}
