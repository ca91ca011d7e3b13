import type { IncomingMessage } from 'node:http';
import { isObject, valueAt } from '../../engine/json/path.js';
import { type Envelope, RecordSplitter, recordsHint } from '../../engine/json/record-splitter.js';
import { parseJson, stringifyJson } from '../../engine/json/text.js';
import { DataError } from '../../support/errors.js';
import { quoteAnswer, readBody, TransientError } from './client.js';
import { urlLabel } from './location.js';

/** One answer of an API. */
export interface Page {
  url: URL;
  headers: IncomingMessage['headers'];
  /** The records, one on a line, as the server wrote them. */
  lines: Buffer;
  count: number;
  /** The rest of the body. */
  envelope: unknown;
}

export interface PageLayout {
  records?: string;
  /** Whether a lone object at that path is a record. Otherwise it shows that the path is wrong. */
  takesObject: boolean;
}

export async function readPage(response: IncomingMessage, url: URL, layout: PageLayout): Promise<Page> {
  const { headers, statusCode } = response;
  if (statusCode === 204) return { url, headers, lines: Buffer.alloc(0), count: 0, envelope: undefined };
  const body = await asUtf8(await readBody(response), headers['content-type']);
  try {
    return { url, headers, ...splitBody(body, layout) };
  } catch (error) {
    throw error instanceof DataError
      ? new DataError(`${urlLabel(url)}: ${error.message}`, { hint: error.hint })
      : error;
  }
}

async function asUtf8(body: Buffer, contentType = ''): Promise<Buffer> {
  const charset = /charset="?([\w-]+)/i.exec(contentType)?.[1] ?? 'utf-8';
  if (/^utf-?8$/i.test(charset)) return body.toString('hex', 0, 3) === 'efbbbf' ? body.subarray(3) : body;
  const { default: iconv } = await import('iconv-lite');
  return iconv.encodingExists(charset) ? Buffer.from(iconv.decode(body, charset)) : body;
}

function splitBody(body: Buffer, { records = '$', takesObject }: PageLayout): Omit<Page, 'url' | 'headers'> {
  const start = body.toString('utf8', 0, 20_000).trimStart();
  if (start === '') throw new TransientError('the answer is empty');
  if (!/^[{[]/.test(start)) {
    const what = start.startsWith('<') ? 'an HTML or XML page' : `"${quoteAnswer(start)}"`;
    throw new DataError(`the answer is not JSON but ${what}`, {
      hint: 'It may be a login or error page. Check the address and the login.',
    });
  }
  const envelopes: Envelope[] = [];
  const splitter = new RecordSplitter(records, (envelope) => envelopes.push(envelope));
  let lines: Buffer;
  try {
    lines = splitter.write(body);
  } catch (error) {
    if (error instanceof DataError && /^\{\s*"errors?"/.test(start))
      throw new DataError(`${error.message}; the answer is ${quoteAnswer(start)}`, { hint: error.hint });
    throw error;
  }
  if (splitter.isCutShort) throw new TransientError('the answer was cut short');
  splitter.end();

  const [{ value: envelope, holds }, ...others] = envelopes as [Envelope, ...Envelope[]];
  // Several objects in one answer are JSON lines.
  if (holds === 'object' && !takesObject && others.length === 0) {
    const hint = recordsHint(parseJson(String(lines))).replaceAll('$', () => records);
    throw new DataError(`${records} is an object, not a list of records`, {
      hint: `${hint} If the object is the one record, set records to ${records}, without paginate.`,
    });
  }
  // A GraphQL server reports a failure with status 200, beside whatever data it has.
  const failure = valueAt(envelope, ['errors', 0]) ?? valueAt(envelope, ['error']);
  if (isObject(failure) ? Object.keys(failure).length > 0 : failure && !Array.isArray(failure))
    throw new DataError(`the answer reports an error: ${quoteAnswer(stringifyJson(failure))}`);
  return { lines, count: splitter.startLines.length, envelope };
}
