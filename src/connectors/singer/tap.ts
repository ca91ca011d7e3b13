import { readFile, writeFile } from 'node:fs/promises';
import { text } from 'node:stream/consumers';
import { parseJson, stringifyJson } from '../../engine/json/text.js';
import { writeAtomically } from '../../support/atomic-file.js';
import { ConfigError, codeOf } from '../../support/errors.js';
import { uninterrupted, warn } from '../../support/scope.js';
import { isSecretName, keepSecret } from '../../support/secrets.js';
import { shownPath } from '../files/source.js';
import { type Catalog, parseCatalog } from './catalog.js';
import { Program } from './child-process.js';

/** A program's settings: the path of a JSON file, or the settings themselves. */
export type Config = string | Readonly<Record<string, unknown>>;

export async function readConfig(config: Config = {}): Promise<unknown> {
  let settings: unknown = config;
  try {
    if (typeof config === 'string') settings = parseJson((await readFile(config, 'utf8')).replace(/^\uFEFF/, ''));
  } catch (error) {
    // The parser's own message would quote the file, secrets and all.
    throw new ConfigError(
      `${shownPath(config as string)} ${codeOf(error) ? `cannot be read (${codeOf(error)})` : 'is not valid JSON'}`,
    );
  }
  JSON.parse(stringifyJson(settings), (name, value) =>
    keepSecret(isSecretName(name) && typeof value === 'string' ? value : undefined),
  );
  return settings;
}

export async function discover(command: readonly string[], config: Config | undefined): Promise<Catalog> {
  const tap = await startTap([...command, '--discover'], config, {});
  try {
    return parseCatalog(await text(tap.output), `the catalog from ${command[0]}`);
  } finally {
    await tap.stop();
  }
}

/** Starts a tap. `output` ends with an error if the tap fails. */
export async function startTap(
  command: readonly string[],
  config: Config | undefined,
  files: { catalog?: Catalog; state?: unknown },
): Promise<{ output: AsyncIterable<Buffer>; stop(): Promise<void> }> {
  const settings = await readConfig(config);
  const program = new Program(command, { config: settings, ...files });
  program.child.stdin.end();
  async function* output(): AsyncGenerator<Buffer> {
    yield* program.child.stdout;
    await program.finished();
  }
  /** Some taps rewrite their config, as when a refresh token can be used only once. */
  const keepRewrittenConfig = async (): Promise<void> => {
    const now = await readFile(program.pathOf('config'), 'utf8').catch(() => '');
    if (!now.trimEnd().endsWith('}') || now === stringifyJson(settings)) return;
    if (typeof config !== 'string')
      return warn('the tap changed its config, and the change is lost; give config as a file to keep it');
    // After Ctrl-C too, since the old token may be spent.
    await uninterrupted(() => writeAtomically(config, (draft) => writeFile(draft, now, { mode: 0o600 }))).catch(
      (error: unknown) => {
        // A file that is mounted into a container can be written, but not replaced.
        if (codeOf(error) === 'ENOSPC') throw error;
        return writeFile(config, now);
      },
    );
  };
  return { output: output(), stop: () => program.stop(keepRewrittenConfig) };
}
