import { Hono } from 'hono';
import { HTTPException } from 'hono/http-exception';
import { z } from 'zod';
import type { RunRecord, StepRecord } from '../run/state/run-record.js';
import type { RunSummary } from './run-view.js';
import { linesOf, summaryOf, viewRun } from './run-view.js';
import { PAGE_ROWS } from './table-views.js';
import type { Workspace } from './workspace.js';

/** The routes that the web page calls. They are not a public interface. */

const MAX_RUNS = 30;

export interface Pulse {
  edition: number;
  runs: RunSummary[];
  /** The run that this server can stop. */
  going?: string;
  fault?: Workspace['fault'];
}

export interface Reject {
  file?: string;
  line?: number;
  column?: string;
  cause: string;
  record: unknown;
}

export type PastStep = Pick<RunSummary, 'id' | 'startedAt'> &
  Pick<StepRecord, 'status' | 'rows' | 'seconds' | 'refresh'>;

const runRequest = z.object({ select: z.array(z.string()).optional() });
const offset = z.coerce.number().int().nonnegative().default(0);
const rowsRequest = z.object({ step: z.string().default(''), output: z.string().optional(), offset });
const tableRequest = z.object({ table: z.string(), key: z.string().default(''), offset });

export function apiRoutes(workspace: Workspace): Hono {
  const api = new Hono();
  const { store } = workspace;
  const recent = (): RunRecord[] =>
    store
      .ids()
      .slice(0, MAX_RUNS)
      .flatMap((id) => store.folder(id).read() ?? []);

  api.get('/project', async (c) => c.json(await workspace.ask('project', undefined)));
  api.get('/diff', async (c) => c.json(await workspace.ask('diff', undefined)));
  api.get('/rows', async (c) => c.json(await workspace.ask('rows', rowsRequest.parse(c.req.query()))));
  for (const job of ['table', 'profile', 'versions'] as const)
    api.get(`/${job}`, async (c) => c.json(await workspace.ask(job, tableRequest.parse(c.req.query()))));

  api.get('/runs', (c) => {
    const { edition, goingId: going, fault } = workspace;
    return c.json({ edition, runs: recent().map(summaryOf), going, fault } satisfies Pulse);
  });

  api.get('/history', (c) => {
    const name = c.req.query('step') ?? '';
    const past = recent().flatMap(({ id, startedAt, steps }): PastStep[] => {
      const step = Object.hasOwn(steps, name) ? steps[name] : undefined;
      return step
        ? [{ id, startedAt, status: step.status, rows: step.rows, seconds: step.seconds, refresh: step.refresh }]
        : [];
    });
    return c.json(past);
  });

  api.get('/runs/:id', async (c) => c.json(await viewRun(store, workspace.run(c.req.param('id')))));

  api.get('/runs/:id/rows', async (c) => {
    const { id } = workspace.run(c.req.param('id'));
    return c.json(await workspace.ask('runRows', { id, ...rowsRequest.parse(c.req.query()) }));
  });

  api.get('/runs/:id/rejects', async (c) => {
    const { step, offset: skipped } = rowsRequest.parse(c.req.query());
    const rejects: Reject[] = [];
    let seen = 0;
    for await (const line of linesOf(store.folder(workspace.run(c.req.param('id')).id).rejectsPath(step))) {
      if (seen++ >= skipped && rejects.push(JSON.parse(line) as Reject) === PAGE_ROWS) break;
    }
    return c.json(rejects);
  });

  api.post('/runs', async (c) =>
    c.json({ id: await workspace.startProject(runRequest.parse(await c.req.json()).select) }, 202),
  );
  api.post('/runs/:id/retry', async (c) => c.json({ id: await workspace.retry(c.req.param('id')) }, 202));
  api.post('/runs/:id/stop', async (c) => {
    const id = c.req.param('id');
    if (workspace.goingId !== id) throw new HTTPException(409, { message: 'this server is not running that run' });
    await workspace.stop();
    return c.json({ id });
  });
  return api;
}
