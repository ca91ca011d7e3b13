import { resolve } from 'node:path';
import type { Command } from 'commander';
import { checkLocation, isRemote } from '../../connectors/remote/remote.js';
import type { Executor } from '../../run/execute/run-environment.js';
import type { TemporalSettings } from '../../run/executors/temporal/settings.js';
import { sayWarning } from '../output/terminal.js';

export interface TemporalFlags extends Omit<TemporalSettings, 'address'> {
  temporal?: string;
  storage?: string;
}

export function withTemporalFlags(command: Command): Command {
  return command
    .optionsGroup('Workers:')
    .option('--temporal <address>', "a Temporal server's host:port")
    .option(
      '--storage <folder|url>',
      'where tasks leave their results: a shared folder or s3://bucket/path (or ROWSMITH_STORAGE)',
    )
    .option('--namespace <name>', 'the Temporal namespace (default: default)')
    .option('--task-queue <name>', 'the task queue (default: rowsmith)')
    .option('--api-key <key>', 'an API key; TEMPORAL_API_KEY keeps it off the command line')
    .option('--tls', 'use TLS; an API key or a certificate implies it')
    .option('--tls-cert-path <file>', "the client's certificate")
    .option('--tls-key-path <file>', "the client's private key")
    .option('--tls-ca-path <file>', "the server's certificate authority")
    .option('--tls-server-name <name>', "the name in the server's certificate")
    .optionsGroup('Options:');
}

export function storageOf({ storage = process.env.ROWSMITH_STORAGE }: TemporalFlags): string | undefined {
  if (!storage) return undefined;
  checkLocation(storage);
  return isRemote(storage) ? storage : resolve(storage);
}

/** Undefined for a run in this process. */
export async function executorOf(flags: TemporalFlags): Promise<Executor | undefined> {
  if (flags.temporal === undefined) {
    if (flags.namespace ?? flags.taskQueue) sayWarning('without --temporal ADDRESS, the run stays on this machine');
    return undefined;
  }
  const { temporalExecutor } = await import('../../run/executors/temporal/executor.js');
  return temporalExecutor({ ...flags, address: flags.temporal });
}
