import { DataError } from '../../support/errors.js';
import { firstBytes, type SourceFile, spool } from '../files/source.js';
import { HttpClient } from './client.js';
import { parseHttpUrl, urlLabel } from './location.js';
import { basicLogin } from './logins.js';
import { bodyOf } from './transport.js';

/** Fetches a URL to the temporary folder. */
export async function download(location: string): Promise<SourceFile> {
  const { url, user, password } = parseHttpUrl(location);
  const label = urlLabel(url);
  const client = new HttpClient({ origin: url.origin, login: user ? basicLogin(user, password) : undefined });
  const file = await client
    .fetch({ url, method: 'GET' }, (response) => spool(bodyOf(response), label))
    .finally(() => client.close());
  if (!/^\s*<(!doctype html|html|head|body)\b/i.test((await firstBytes(file)).toString('utf8', 0, 1024))) return file;
  throw new DataError(`${label} is a web page, not a file of data`, {
    hint: 'It may be a login or error page. Use the link that downloads the file itself.',
  });
}
