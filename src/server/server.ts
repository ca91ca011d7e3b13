import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { resolve } from 'node:path';
import { createAdaptorServer } from '@hono/node-server';
import { type Context, Hono } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { HTTPException } from 'hono/http-exception';
import { secureHeaders } from 'hono/secure-headers';
import { getMimeType } from 'hono/utils/mime';
import { z } from 'zod';
import { readyApp } from '../api/packs.js';
import { crawlRoutes } from '../packs/catalog/app/routes.js';
import type { Overrides } from '../project/compile.js';
import { findProjectFile } from '../project/locate.js';
import {
  AccessError,
  asRowsmithError,
  ConfigError,
  ConnectionError,
  messageOf,
  TimeoutError,
} from '../support/errors.js';
import { withScope } from '../support/scope.js';
import { keepSecret } from '../support/secrets.js';
import { apiRoutes } from './api.js';
import { isLoopback, needsToken, sameSiteOnly } from './guard.js';
import { Workspace } from './workspace.js';

export interface ServerOptions extends Overrides {
  project?: string;
  host: string;
  port: number;
  token?: string;
}

export const PAGE = new URL('../../dist/web/', import.meta.url);
const SHORTEST_TOKEN = 16;
const STATUSES = [
  [ConfigError, 400],
  [AccessError, 401],
  [ConnectionError, 503],
  [TimeoutError, 504],
] as const;

function failure(thrown: Error, c: Context): Response {
  if (thrown instanceof HTTPException) return c.json({ detail: thrown.message || 'refused' }, thrown.status);
  if (thrown instanceof z.ZodError || thrown instanceof SyntaxError) {
    // A parser's own message would quote the body, password and all.
    const detail = thrown instanceof z.ZodError ? z.prettifyError(thrown) : 'the body is not JSON';
    return c.json({ success: false, message: 'the request is malformed', detail }, 422);
  }
  const error = asRowsmithError(thrown);
  return c.json(
    { detail: error.message, hint: error.hint },
    STATUSES.find(([Kind]) => error instanceof Kind)?.[1] ?? 500,
  );
}

function createApp(workspace: Workspace, token: string | undefined): Hono {
  const app = new Hono().onError(failure);
  const policy = { defaultSrc: ["'self'"], baseUri: ["'none'"], formAction: ["'none'"], frameAncestors: ["'none'"] };
  app.use(secureHeaders({ contentSecurityPolicy: policy, strictTransportSecurity: false }));
  app.use(sameSiteOnly(token !== undefined));
  app.get('/health', (c) => c.json({ status: 'healthy' }));
  app.get('/ready', (c) => c.json({ status: 'ok' }));
  for (const name of readdirSync(PAGE)) {
    const [text, headers] = [readFileSync(new URL(name, PAGE), 'utf8'), { 'content-type': `${getMimeType(name)}` }];
    app.get(name === 'index.html' ? '/' : `/${name}`, (c) => c.body(text, 200, headers));
  }
  if (token) app.use(needsToken(token));
  app.use(bodyLimit({ maxSize: 2 ** 20 }));
  // A request's scratch tables are dropped when it ends, and its work stops if the caller disconnects.
  app.use((c, next) => {
    c.header('cache-control', 'no-store');
    return withScope({ signal: c.req.raw.signal, warn: () => {} }, next);
  });
  return app.route('/api', apiRoutes(workspace)).route('/workflows/v1', crawlRoutes(workspace, readyApp));
}

/** The adaptor's own stand-in for a Request cannot be copied, which `bodyLimit` does to a body of unstated length. */
function standard({ url, method, headers, body, signal }: Request): Request {
  return new Request(url, { method, headers, body, signal, duplex: 'half' });
}

export async function startServer(options: ServerOptions): Promise<{ url: string; close(): Promise<void> }> {
  const { project, host, port, token, ...overrides } = options;
  if (token === undefined ? !isLoopback(host) : token.length < SHORTEST_TOKEN) {
    throw new ConfigError(token ? 'the token is too short' : `serving on ${host} needs a token`, {
      hint: `Set ROWSMITH_TOKEN to a random text of at least ${SHORTEST_TOKEN} characters.`,
    });
  }
  keepSecret(token);
  if (!findProjectFile(project))
    throw new ConfigError(`there is no rowsmith.yaml or rowsmith.ts in ${resolve(project ?? '.')}`, {
      hint: 'Start one with rowsmith init.',
    });
  const workspace = new Workspace(project ?? '.', overrides);

  const app = createApp(workspace, token);
  const server = createAdaptorServer({
    fetch: (request) => app.fetch(standard(request)),
    overrideGlobalObjects: false,
  }) as Server;
  await once(server.listen(port, host), 'listening').catch(async (error: unknown) => {
    await workspace.close();
    throw new ConfigError(messageOf(error), { hint: 'Choose another --port or --host.' });
  });
  return {
    url: `http://${host.includes(':') ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`,
    async close() {
      server.close().closeAllConnections();
      await workspace.close();
    },
  };
}
