import { existsSync, readFileSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import { z } from 'zod';
import { bytesOf, shownPath, sourceFile } from '../../connectors/files/source.js';
import { applySelection, type Catalog, parseCatalog } from '../../connectors/singer/catalog.js';
import { MessageReader, type SyncPosition } from '../../connectors/singer/messages.js';
import { syncBatches } from '../../connectors/singer/sync.js';
import { type Config, discover, readConfig, startTap } from '../../connectors/singer/tap.js';
import { parseJson, stringifyJson } from '../../engine/json/text.js';
import { columnName, text } from '../../project/option-types.js';
import { type Batch, type BatchRequest, NO_INPUTS } from '../../run/graph/action.js';
import type { RunContext } from '../../run/graph/run-context.js';
import { OptionError, stepKind } from '../../run/graph/step-kind.js';
import { ConfigError, DataError, messageOf } from '../../support/errors.js';
import { isSecretName, redact } from '../../support/secrets.js';
import { rejecter, rejectOptions } from '../shared/rejects.js';

const DEFAULT_BATCH_SIZE = 500_000;

export const command = z.array(z.union([z.string(), z.number().transform(String)])).min(1);
export const config = z
  .union([text, z.record(z.string(), z.unknown())])
  .optional()
  .describe("The program's settings, or a JSON file of them.");

const options = z.object({
  singerTap: z
    .union([command, z.literal('-', 'expected the command as a list, such as [tap-github], or -')])
    .describe('The command, as a list; or - for messages on standard input.'),
  input: text.optional().describe('With -, a file of messages to read instead.'),
  config,
  catalog: text.optional().describe('A catalog file, such as rowsmith discover writes.'),
  streams: z
    .union([z.array(text), z.record(z.string(), z.union([z.literal('*'), z.array(columnName)]))])
    .optional()
    .describe('The streams to sync, or for each stream its columns.'),
  childStreams: z
    .array(text)
    .optional()
    .describe('FULL_TABLE streams of which the tap sends only the rows whose parents changed.'),
  batchSize: z
    .int()
    .min(1)
    .optional()
    .describe(`Commit at the first state after this many records; ${DEFAULT_BATCH_SIZE} unless set.`),
  printState: z
    .boolean()
    .optional()
    .describe('Print each state on standard output once it is committed, as a target does.'),
  ...rejectOptions,
});

export type TapOptions = z.output<typeof options>;

export function configIn(directory: string, given: Config | undefined): Config | undefined {
  return typeof given === 'string' ? resolve(directory, given) : given;
}

export const singerTap = stepKind({
  name: 'singerTap',
  options,
  prepare(given, { directory }) {
    const [catalog, input] = [given.catalog, given.input].map((path) => path && resolve(directory, path));
    if (input && given.singerTap !== '-') throw new OptionError(['input'], 'input goes with singer_tap: -');
    try {
      // It may be missing for now, since `rowsmith discover` needs the project to load before it can write it.
      if (catalog && existsSync(catalog)) readCatalog(catalog);
    } catch (error) {
      throw new OptionError(['catalog'], messageOf(error), { hint: (error as ConfigError).hint });
    }
    const resolved = { ...given, catalog, input, config: configIn(directory, given.config) };
    return {
      role: 'stream',
      usesStdout: given.printState,
      inputs: NO_INPUTS,
      files: () => [catalog, input].filter((path) => path !== undefined),
      source: given.singerTap === '-' ? undefined : () => tapIdentity(given.singerTap as string[], resolved.config),
      positionAt: (state, stored) =>
        stringifyJson({ ...(parseJson(stored ?? '{}') as object), state: parseJson(state) }),
      batches: (request, context) => sync(resolved, request, context),
    };
  },
});

/** Settings that taps commonly have for logging in and pacing, which do not change what is read. */
const INCIDENTAL_SETTING =
  /^(user(name)?|user_agent|client_id)$|expire|timeout|retries|(page|batch)_size|rate_limit|log_level/i;

/** A state holds for one program and its settings. Where the program is installed does not matter. */
async function tapIdentity(
  command: readonly string[],
  config: Config | undefined,
): Promise<{ location: string; definition: unknown }> {
  const settings = Object.entries((await readConfig(config)) as object)
    .filter(([name]) => !INCIDENTAL_SETTING.test(name) && !isSecretName(name))
    .sort(([a], [b]) => (a < b ? -1 : 1));
  return {
    location: redact(command.map((word) => basename(word)).join(' ')),
    definition: Object.fromEntries(settings),
  };
}

function readCatalog(path: string): Catalog {
  if (!existsSync(path))
    throw new ConfigError(`there is no catalog ${shownPath(path)}`, { hint: 'Write it with rowsmith discover STEP.' });
  return parseCatalog(readFileSync(path, 'utf8'), shownPath(path));
}

async function catalogFor({ singerTap: tap, catalog, config, streams }: TapOptions): Promise<Catalog | undefined> {
  if (catalog) return applySelection(readCatalog(catalog), streams);
  if (streams && tap === '-') throw new ConfigError('choosing streams among piped messages needs a catalog');
  return streams && tap !== '-' ? applySelection(await discover(tap, config), streams) : undefined;
}

async function openSource(
  { singerTap: tap, input, config }: TapOptions,
  files: { catalog?: Catalog; state?: unknown },
  { isRetry }: RunContext,
): Promise<{ label: string; output: AsyncIterable<Buffer>; stop?(): Promise<void> }> {
  if (tap !== '-') return { label: `output of ${tap[0]}`, ...(await startTap(tap, config, files)) };
  // Unlike a tap, these cannot be asked to go on from a state.
  if (isRetry)
    throw new DataError('messages that were piped or saved cannot be resumed', {
      hint: 'Run the tap again from the last state that was printed.',
    });
  return input
    ? { label: shownPath(input), output: bytesOf(await sourceFile(input)) }
    : { label: 'standard input', output: process.stdin };
}

async function* sync(
  given: TapOptions,
  { position, whole, isPreview }: BatchRequest,
  context: RunContext,
): AsyncGenerator<Batch> {
  const start = parseJson(position ?? '{}') as SyncPosition;
  const catalog = await catalogFor(given);
  const rejects = rejecter(context, given);
  const source = await openSource(given, { catalog, state: start.state ?? undefined }, context);
  try {
    const reader = new MessageReader({
      label: source.label,
      catalog,
      start,
      childStreams: given.childStreams,
      reject: rejects.reject,
    });
    const size = isPreview ? 1 : (given.batchSize ?? DEFAULT_BATCH_SIZE);
    for await (const { output, position: next, hasNewState, isLast } of syncBatches(source.output, reader, {
      whole,
      size,
    })) {
      rejects.warn();
      const print = (): void => void process.stdout.write(`${stringifyJson(next.state)}\n`);
      yield {
        output,
        position: stringifyJson(next),
        isLast,
        acknowledge: given.printState && hasNewState ? print : undefined,
      };
    }
  } finally {
    await source.stop?.();
  }
}

/** For the command that asks a tap for its catalog. */
export const isTapStep = ({ kind }: { kind: string }): boolean => kind === 'singer_tap';
