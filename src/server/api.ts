import { createReadStream, existsSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { Hono } from 'hono';
import { z } from 'zod';
import { namesOf } from '../engine/frame/relation.js';
import { readTexts } from '../engine/frame/rows.js';
import { jsonLinesSql } from '../engine/json/output.js';
import { ExactNumber, parseJson, stringifyJson } from '../engine/json/text.js';
import { entriesOf } from '../run/graph/step-kind.js';
import { Lineage } from '../run/inspect/lineage.js';
import { planPipeline } from '../run/inspect/plan.js';
import { previewStep } from '../run/inspect/show.js';
import type { RunRecord } from '../run/state/run-record.js';
import { layOut } from './graph-layout.js';
import type { Workspace } from './workspace.js';

/** The routes that the web page calls. They are not a public interface. */

const MAX_RUNS = 30;
const MAX_ROWS = 50;
const MAX_REJECTS = 200;
const LONGEST_CELL = 2000;

const runRequest = z.object({ select: z.array(z.string()).optional() });

/** Cells travel as text, since a browser would round a long number. */
function cellsOf(line: string, columns: readonly string[]): (string | null)[] {
  const row = parseJson(line, (number) => new ExactNumber(number)) as Record<string, unknown>;
  return columns.map((name) => {
    const value = row[name] ?? null;
    const text = value === null || typeof value === 'string' ? value : stringifyJson(value);
    return text && text.length > LONGEST_CELL ? `${text.slice(0, LONGEST_CELL)}…` : text;
  });
}

async function firstLines(path: string, most: number): Promise<string[]> {
  if (!existsSync(path)) return [];
  const input = createReadStream(path);
  const lines: string[] = [];
  for await (const line of createInterface({ input })) if (lines.push(line) === most) break;
  input.destroy();
  return lines;
}

export function apiRoutes(workspace: Workspace): Hono {
  const api = new Hono();
  // The lineage of the graph that was last drawn, so that a click need not analyze the project again.
  let lineage: Lineage | undefined;

  api.get('/project', async (c) => {
    const forecast = await planPipeline(await workspace.pipeline());
    lineage = new Lineage(forecast);
    return c.json({ ...forecast, layout: layOut(forecast.steps) });
  });

  api.get('/lineage', async (c) => {
    lineage ??= new Lineage(await planPipeline(await workspace.pipeline()));
    const target = c.req.query('column') ?? '';
    return c.json({ upstream: lineage.trace(target, 'upstream'), downstream: lineage.trace(target, 'downstream') });
  });

  api.get('/rows', async (c) => {
    const { step = '', output } = c.req.query();
    const pipeline = await workspace.pipeline();
    const isSink = pipeline.steps.get(step)?.action.role === 'sink';
    const outputs = entriesOf(await previewStep(pipeline, { step, output: isSink ? undefined : output }, MAX_ROWS));
    const [, relation] = outputs.find(([name]) => name === output) ?? outputs[0] ?? [];
    const columns = namesOf(relation?.columns ?? []);
    const rows: (string | null)[][] = [];
    if (relation && columns.length > 0) {
      for await (const lines of readTexts(await jsonLinesSql(`select * from (${relation.sql}) limit ${MAX_ROWS}`)))
        rows.push(...lines.map((line) => cellsOf(line, columns)));
    }
    return c.json({ columns, rows });
  });

  api.get('/runs', (c) => {
    const runs: Omit<RunRecord, 'source' | 'settings' | 'process' | 'directory'>[] = [];
    for (const { source, settings, process, directory, ...run } of workspace.store.records())
      if (runs.push(run) === MAX_RUNS) break;
    return c.json(runs);
  });

  api.get('/runs/:id/rejects', async (c) => {
    const folder = workspace.store.folder(workspace.run(c.req.param('id')).id);
    const lines = await firstLines(folder.rejectsPath(c.req.query('step') ?? ''), MAX_REJECTS);
    return c.json(lines.map((line) => JSON.parse(line)));
  });

  api.post('/runs', async (c) => {
    const settings = runRequest.parse(await c.req.json());
    return c.json({ id: (await workspace.start(await workspace.pipeline(), settings)).id }, 202);
  });

  api.post('/runs/:id/retry', async (c) => c.json({ id: (await workspace.retry(c.req.param('id'))).id }, 202));
  return api;
}
