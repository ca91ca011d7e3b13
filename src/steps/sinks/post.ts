import { createHash } from 'node:crypto';
import { z } from 'zod';
import { parseHttpUrl } from '../../connectors/http/location.js';
import { namesOf, type Relation } from '../../engine/frame/relation.js';
import { type Row, readRows, readTexts } from '../../engine/frame/rows.js';
import { jsonLinesSql } from '../../engine/json/output.js';
import { stringifyJson } from '../../engine/json/text.js';
import { checkedBy, text } from '../../project/option-types.js';
import { ONE_INPUT } from '../../run/graph/action.js';
import { single } from '../../run/graph/output.js';
import type { RunContext } from '../../run/graph/run-context.js';
import { OptionError, stepKind } from '../../run/graph/step-kind.js';
import { idents } from '../../sql/quote.js';
import { DataError } from '../../support/errors.js';
import { counted } from '../../support/messages.js';
import { keepSecret } from '../../support/secrets.js';
import { callUserCode } from '../code/call.js';
import { accessOptions, accessTo } from '../shared/http-access.js';

const DEFAULT_BATCH = 500;

/** As a method's, its parameter may be a narrower kind of row. */
type BodyBuilder = { build(rows: Row[]): unknown }['build'];

export const post = stepKind({
  name: 'post',
  options: z.object({
    post: checkedBy(parseHttpUrl).describe('The URL to send the rows to, as {"rows": [...]}.'),
    batch: z.int().min(1).optional().describe('The most rows in one request; 500 unless set.'),
    body: z
      .union([text, z.custom<BodyBuilder>((value) => typeof value === 'function', 'expected a file or a function')])
      .optional()
      .describe(
        "A .ts or .js file whose function turns a request's rows into its body: text, or a value to send as JSON.",
      ),
    ...accessOptions,
  }),
  async prepare({ post: written, batch = DEFAULT_BATCH, body, ...options }, site) {
    const location = parseHttpUrl(written);
    // A webhook's secret is a long part of its path that is no word.
    for (const part of location.url.pathname.split('/'))
      if (/^(?=.*\d)(?=.*[a-z]).{10,}$/i.test(part)) keepSecret(part);
    const access = accessTo(location, options);
    const module = typeof body === 'string' ? await site.importModule(body) : undefined;
    const build = (module ? module.exports.default : body) as BodyBuilder | undefined;
    if (module && typeof build !== 'function')
      throw new OptionError(['body'], `${body} has no default export that is a function`, {
        hint: 'Write: export default (rows) => ({ documents: rows })',
      });
    return {
      role: 'sink',
      inputs: ONE_INPUT,
      files: () => module?.files ?? [],
      async deliver([input], context) {
        const { withHttpClient, readBody } = await import('../../connectors/http/client.js');
        const rows = sendable(single(input));
        let [sent, requests] = [0, 0];
        await withHttpClient(await access(), async (client) => {
          for await (const { count, content } of bodiesOf(rows, batch, build, context)) {
            const key = idempotencyKey(
              [site.project, site.name, location.url.href, context.deliveryId ?? context.runId, requests++],
              content,
            );
            const headers = { 'content-type': 'application/json', 'idempotency-key': key };
            await client.fetch({ url: location.url, method: 'POST', headers, body: content }, readBody);
            sent += count;
            context.progress(`${counted(sent, 'row')} sent`);
          }
        });
        return { rows: sent, note: `${counted(requests, 'request')} to ${location.url.host}` };
      },
    };
  },
});

/** The changes of a feed have their operation too. */
function sendable(relation: Relation): Relation {
  if (relation.extent !== 'changes') return relation;
  const names = [...namesOf(relation.columns), '__op', '__unavailable'];
  return { ...relation, sql: `select ${idents(names)} from (${relation.sql})` };
}

/** The same only for a repeat of one request. The same rows may rightly be sent again later, after they have changed back. */
const idempotencyKey = (place: unknown[], content: string): string =>
  createHash('sha256').update(JSON.stringify(place)).update(content).digest('hex').slice(0, 32);

async function* bodiesOf(
  rows: Relation,
  size: number,
  build: BodyBuilder | undefined,
  context: RunContext,
): AsyncGenerator<{ count: number; content: string }> {
  if (!build) {
    for await (const lines of regrouped(readTexts(await jsonLinesSql(rows.sql)), size))
      yield { count: lines.length, content: `{"rows":[${lines.join()}]}` };
    return;
  }
  for await (const some of regrouped(readRows(rows), size)) {
    const count = some.length;
    const body = await callUserCode(context, () => build(some));
    if (body === undefined)
      throw new DataError('the function of body returned nothing', {
        hint: 'Return text, or a value to send as JSON.',
      });
    yield { count, content: typeof body === 'string' ? body : stringifyJson(body) };
  }
}

async function* regrouped<T>(chunks: AsyncIterable<T[]>, size: number): AsyncGenerator<T[]> {
  let group: T[] = [];
  for await (const chunk of chunks) {
    for (const item of chunk) {
      if (group.push(item) < size) continue;
      yield group;
      group = [];
    }
  }
  if (group.length > 0) yield group;
}
