import { once } from 'node:events';
import { InvalidArgumentError } from 'commander';
import { loadDotEnv, projectDirectory } from '../../project/locate.js';
import { startServer } from '../../server/server.js';
import { asSeparateCall } from '../../support/call-state.js';
import { environment } from '../../support/environment.js';
import { currentScope } from '../../support/scope.js';
import {
  envFlag,
  type ProjectFlags,
  projectCommand,
  varFlag,
  warehouseFlag,
  withEngineFlags,
} from '../flags/common.js';
import { say } from '../output/terminal.js';

function portNumber(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65_535) throw new InvalidArgumentError('Expected a port from 0 to 65535.');
  return Number(text);
}

/** The project's `.env` is read in a call apart, since each of the server's processes must read it afresh. */
const tokenOf = (project: string | undefined): string | undefined =>
  asSeparateCall(() => {
    loadDotEnv(projectDirectory(project));
    return environment().ROWSMITH_TOKEN || undefined;
  });

export const command = withEngineFlags(projectCommand('serve'))
  .description('open a project in the browser: its graph, runs, rows and lineage')
  .option('--port <n>', 'the port, or 0 for any free one', portNumber, 8000)
  .option('--host <address>', 'the address to listen on; any but a loopback address needs ROWSMITH_TOKEN', '127.0.0.1')
  .addOption(varFlag())
  .addOption(warehouseFlag())
  .addOption(envFlag())
  .action(async (project: string | undefined, flags: ProjectFlags & { port: number; host: string }) => {
    const { port, host, var: vars, warehouse, env } = flags;
    const token = tokenOf(project);
    const server = await startServer({ project, port, host, token, vars, warehouse, env });
    say(`serving ${server.url} (${token ? 'it asks for ROWSMITH_TOKEN; ' : ''}stop with Ctrl-C)`);
    const { signal } = currentScope();
    if (!signal.aborted) await once(signal, 'abort');
    await server.close();
  });
