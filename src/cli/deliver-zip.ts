import { basename } from 'node:path';
import { writeZip } from '../connectors/files/zip.js';
import { remoteUrl, splitRemote, withRemote } from '../connectors/remote/remote.js';
import { scratchPath } from '../engine/duckdb/scratch.js';
import { NETWORK_RETRY } from '../run/graph/action.js';
import { asRowsmithError, ConfigError, DeliveryError, InterruptedError } from '../support/errors.js';
import { withRetries } from '../support/retry.js';
import { redact } from '../support/secrets.js';
import { say } from './output/terminal.js';

/** What the receiver expects of a delivery. */
export interface DeliveryRules {
  /** The names of the files that are sent on their own. */
  besideTheZip: readonly string[];
  /** The zip's name, if the URL names only a folder. */
  zipName(mapping: string): string;
}

/** Sends the files that a run wrote to a folder, or to a `.zip` path. Returns a line that says where they went. */
export async function deliverBySftp(
  url: string | undefined,
  name: string,
  files: readonly string[],
  rules: DeliveryRules,
): Promise<string> {
  try {
    if (!url || !/^sftp:/i.test(url))
      throw new ConfigError('no server is named', { hint: 'Give --sftp sftp://user@host/folder, or set SFTP_URL.' });
    const { path } = splitRemote(url);
    const zipPath = /\.zip$/i.test(path) ? path : path.replace(/([^/])$/, '$1/') + rules.zipName(name);
    const isBeside = (file: string): boolean => rules.besideTheZip.includes(basename(file));
    const uploads = files.filter(isBeside).map((file) => [file, zipPath.replace(/[^/]*$/, basename(file))] as const);
    const zipped = files
      .filter((file) => !isBeside(file))
      .map((path) => ({ name: basename(path), content: [{ path }] }));
    if (zipped.length > 0) {
      const zip = scratchPath();
      await writeZip(zip, zipped);
      uploads.push([zip, zipPath]);
    }
    const send = (): Promise<void> =>
      withRemote(url, async (remote) => {
        for (const [from, to] of uploads) await remote.upload(from, to);
      });
    await withRetries({ ...NETWORK_RETRY, maxDelay: 60_000 }, send, (error) => say(`${error.message}; trying again`));
    return redact(`delivered ${uploads.map(([, to]) => remoteUrl(url, to)).join(', ')}`);
  } catch (thrown) {
    if (thrown instanceof InterruptedError) throw thrown;
    const { message, hint } = asRowsmithError(thrown);
    throw new DeliveryError(`the files are written, but were not delivered: ${message}`, { hint });
  }
}
