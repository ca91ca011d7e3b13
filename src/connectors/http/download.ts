import { isUtf8Name } from '../../support/decode.js';
import { DataError } from '../../support/errors.js';
import { firstBytes, type SourceFile, spool, textOf } from '../files/source.js';
import { charsetOf } from './answer.js';
import { TransientError, withHttpClient } from './client.js';
import { parseHttpUrl, urlLabel } from './location.js';
import { basicLogin } from './logins.js';
import { signOfMore } from './partial-download.js';
import { bodyOf } from './transport.js';

/** Fetches a URL to the temporary folder. */
export async function download(location: string): Promise<SourceFile> {
  const { url, user, password } = parseHttpUrl(location);
  const label = urlLabel(url);
  const login = user ? basicLogin(user, password) : undefined;
  const file = await withHttpClient({ origin: url.origin, login }, (client) =>
    client.fetch({ url, method: 'GET' }, async (response) => {
      if (response.statusCode === 206) throw new DataError(`${label}: the server sent only a part of the file`);
      if (response.statusCode === 202) throw new TransientError('the file is not ready yet (status 202)');
      const spooled = await spool(bodyOf(response), label);
      const sign = await signOfMore(url, response.headers, spooled);
      if (sign)
        throw new DataError(`${label}: the server sent only the first page, as it has ${sign}`, {
          hint: 'Read JSON or XML with an http step, which gets the rest. If one page is all that you want, name it in the URL, or give that step paginate: none.',
        });
      return withCharset(spooled, charsetOf(response.headers));
    }),
  );
  if (!/^\s*<(!doctype html|html|head|body)\b/i.test((await firstBytes(file)).toString('utf8', 0, 1024))) return file;
  throw new DataError(`${label} is a web page, not a file of data`, {
    hint: 'It may be a login or error page. Use the link that downloads the file itself.',
  });
}

/** Servers often mislabel UTF-8, and hardly any other text is valid as that. So a charset counts only for the rest. */
async function withCharset(file: SourceFile, charset: string | undefined): Promise<SourceFile> {
  if (charset === undefined || isUtf8Name(charset) || charset === 'binary') return file;
  try {
    for await (const text of textOf(file)) if (text.includes('\0')) return { ...file, charset };
    return file;
  } catch (error) {
    if (!(error instanceof DataError)) throw error;
    return { ...file, charset };
  }
}
