import { type Context, Hono } from 'hono';
import { HTTPException } from 'hono/http-exception';
import { z } from 'zod';
import { projectSite } from '../../../project/site.js';
import type { Action } from '../../../run/graph/action.js';
import type { Pipeline, Step } from '../../../run/graph/pipeline.js';
import type { StepSite } from '../../../run/graph/step-kind.js';
import type { RunRecord, RunSettings } from '../../../run/state/run-record.js';
import { AccessError } from '../../../support/errors.js';
import { adjustScope } from '../../../support/scope.js';
import { ExtractionInput } from './contracts.js';
import { Handler, type HandlerInput } from './handler.js';
import type { ReadyApp } from './step.js';
import { appOf, crawl as crawlKind } from './step.js';

/** SqlApp's routes, in the shapes that Atlan's clients expect. They serve the app of the project's crawl step. */

const fields = z.record(z.string(), z.unknown());
const request = z.looseObject({
  credentials: z.union([z.array(z.object({ key: z.string(), value: z.string() })), fields]).optional(),
  connection_config: fields.optional(),
  metadata: fields.optional(),
  checks_to_run: z.array(z.string()).optional(),
  max_objects: z.int().min(1).optional(),
  timeout_seconds: z.number().positive().max(3600).optional(),
});

const FLAT_CREDENTIALS = ['host', 'port', 'username', 'password', 'authType', 'database', 'extra'];
/** What a request may change about a crawl: never where it connects or writes. */
const SETTINGS = [
  'connectionQualifiedName',
  'connectionName',
  'includeFilter',
  'excludeFilter',
  'tempTableRegex',
] as const;
const STATUSES: Record<RunRecord['status'], string> = {
  running: 'RUNNING',
  done: 'COMPLETED',
  failed: 'FAILED',
  interrupted: 'CANCELED',
  killed: 'TERMINATED',
};

type CrawlOptions = z.output<ReturnType<typeof crawlKind>['options']>;

/** What the routes need from the server. */
interface ServedProject {
  pipeline(): Promise<Pipeline>;
  start(pipeline: Pipeline, settings: RunSettings): Promise<{ id: string }>;
  run(id: string): RunRecord;
}

function crawlOf(pipeline: Pipeline): { step: Step; options: CrawlOptions; site: StepSite } {
  const step = [...pipeline.steps.values()].find(({ kind }) => kind === 'crawl');
  if (!step) throw new HTTPException(501, { message: 'the project has no crawl step' });
  const { directory, vars } = pipeline;
  const { name: project, warehouse } = pipeline;
  const site = {
    ...projectSite({ project, directory, vars, warehouse, stepNames: [...pipeline.steps.keys()] }),
    name: step.name,
  };
  return { step, options: step.options as CrawlOptions, site };
}

/** Atlan's clients send null for a field that is not set. */
async function bodyOf(c: Context): Promise<Record<string, unknown>> {
  return Object.fromEntries(Object.entries(fields.parse(await c.req.json())).filter(([, value]) => value !== null));
}

async function inputOf(c: Context): Promise<HandlerInput & { checksToRun?: string[]; maxObjects?: number }> {
  const body = request.parse(await bodyOf(c));
  return {
    credentials: body.credentials ?? Object.fromEntries(FLAT_CREDENTIALS.map((name) => [name, body[name]])),
    connectionConfig: body.connection_config ?? body.metadata,
    timeoutSeconds: body.timeout_seconds,
    checksToRun: body.checks_to_run,
    maxObjects: body.max_objects,
  };
}

/** The login worked, so asking for other credentials, as 401 does, would mislead. */
function forbidden(error: unknown): never {
  const isPrivilege = error instanceof AccessError && error.message.startsWith('a privilege is missing');
  throw isPrivilege ? new HTTPException(403, { message: error.message }) : error;
}

export function crawlRoutes(project: ServedProject, readyApp: ReadyApp): Hono {
  const crawl = crawlKind(readyApp);
  const routes = new Hono();
  const handler = async (): Promise<Handler> => {
    const { options, site } = crawlOf(await project.pipeline());
    return new Handler({
      app: await adjustScope({ directory: site.directory }, async () =>
        (await appOf(options, site, readyApp)).create(),
      ),
    });
  };

  routes.post('/auth', async (c) => {
    const input = await inputOf(c);
    const { status, message } = await (await handler()).testAuth(input);
    const data = { status, message, identities: [], scopes: [], expires_at: null };
    return c.json({ success: status === 'success', data, message }, status === 'success' ? 200 : 401);
  });

  routes.post('/check', async (c) => {
    const input = await inputOf(c);
    const { status, message, totalDurationMs, checks } = await (await handler()).preflightCheck(input);
    const data = checks.map(({ name, passed, message: said }) => [
      name.replace(/^./, (letter) => letter.toLowerCase()),
      { success: passed, message: said, successMessage: passed ? said : '', failureMessage: passed ? '' : said },
    ]);
    const timed = checks.map(({ durationMs, ...check }) => ({ ...check, duration_ms: durationMs }));
    const preflight = { status, message, total_duration_ms: totalDurationMs, checks: timed };
    return c.json({ success: checks.length > 0, data: Object.fromEntries(data), message, preflight });
  });

  routes.post('/metadata', async (c) => {
    const input = await inputOf(c);
    return c.json({ success: true, data: await (await handler()).fetchMetadata(input).catch(forbidden) });
  });

  routes.post('/start', async (c) => {
    const input = new ExtractionInput(await bodyOf(c));
    const pipeline = await project.pipeline();
    const { step, options: own, site } = crawlOf(pipeline);
    const given = SETTINGS.flatMap((name) => (input[name] ? [[name, input[name]]] : []));
    const options = { ...own, ...crawl.options.partial().parse(Object.fromEntries(given)) };
    const steps = new Map(pipeline.steps).set(step.name, {
      ...step,
      options,
      action: (await crawl.prepare(options, site)) as Action,
    });
    // A retry would read the project's file, and so lose the request's filters.
    const source = given.length > 0 ? {} : pipeline.source;
    const { id } = await project.start({ ...pipeline, steps, source }, { select: [`${step.name}+`] });
    return c.json({ success: true, data: { workflow_id: step.name, run_id: id } });
  });

  routes.get('/status/:workflow/:run', (c) => {
    const { workflow, run } = c.req.param();
    const { status, seconds, startedAt, steps } = project.run(run);
    if (!Object.hasOwn(steps, workflow)) throw new HTTPException(404, { message: 'there is no such workflow' });
    const elapsed = status === 'running' ? (Date.now() - Date.parse(startedAt)) / 1000 : (seconds ?? 0);
    const data = { workflow_id: workflow, run_id: run, status: STATUSES[status], execution_duration_seconds: elapsed };
    return c.json({ success: true, data });
  });
  return routes;
}
