import { z } from 'zod';
import type { Login } from '../../connectors/http/client.js';
import type { Paging } from '../../connectors/http/paging.js';
import { parsePath } from '../../engine/json/path.js';
import { declaredType } from '../../engine/types/rules.js';
import { checkedBy, columnName, duration, listOf, text } from '../../project/option-types.js';
import { OptionError } from '../../run/graph/step-kind.js';
import { rejectOptions } from '../shared/rejects.js';

const path = checkedBy(parsePath);
const value = z.union([z.string(), z.number(), z.boolean()]);
const RATE = /^([1-9]\d*) ?\/ ?(s|m|min|h)$/;
const RATE_UNITS: Record<string, number> = { s: 1000, m: 60_000, min: 60_000, h: 3_600_000 };

export const httpOptions = z.object({
  http: text.describe('The URL of a JSON API. With from, {column} stands for a value of each row.'),
  method: z.enum(['GET', 'POST']).optional().describe('POST if there is a body, else GET.'),
  headers: z.record(z.string(), value).optional().describe('Request headers, by name.'),
  params: z
    .record(z.string(), z.union([value, z.array(value)]))
    .optional()
    .describe("Parameters to add to the URL's query string."),
  body: z.record(z.string(), z.unknown()).optional().describe("The request's body, sent as JSON."),
  auth: z
    .object({
      user: text.optional(),
      password: z.string().optional(),
      tokenUrl: text.optional(),
      clientId: text.optional(),
      clientSecret: text.optional(),
      scope: text.optional(),
      audience: text.optional(),
    })
    .optional()
    .describe('The login: { user, password }, or { token_url, client_id, client_secret } for OAuth2.'),
  records: path.optional().describe('Where the rows are in a response, such as $.data.'),
  paginate: z
    .union([
      z.literal('link_header'),
      z.object({
        nextUrl: path.optional(),
        token: path.optional(),
        param: text.optional(),
        page: text.optional(),
        offset: text.optional(),
        limit: text.optional(),
        more: path.optional().describe('A flag that is false on the last page.'),
      }),
    ])
    .optional()
    .describe('How to get the next page: link_header, { next_url }, { token, param }, { page } or { offset, limit }.'),
  cursor: z
    .object({
      column: text,
      param: text,
      overlap: z
        .union([
          z
            .int()
            .nonnegative()
            .transform((amount) => ({ amount })),
          duration.transform((milliseconds) => ({ milliseconds })),
        ])
        .optional(),
    })
    .optional()
    .describe(
      '{ column, param }: each run sends the last value of the column as that parameter, to get only new records.',
    ),
  key: listOf(columnName).optional().describe('The columns that identify a row, for a load to merge by.'),
  include: z.record(z.string(), columnName).optional().describe('Columns to add, each from a column of the input.'),
  concurrency: z
    .int()
    .min(1)
    .max(64)
    .optional()
    .describe("How many of the input's rows are fetched at once; 4 unless set."),
  rate: z
    .string()
    .regex(RATE, 'expected a rate such as 10/s, 100/m or 5000/h')
    .optional()
    .describe('The most requests to send, such as 10/s, 100/m or 5000/h.'),
  requestRetry: z
    .object({ attempts: z.int().min(1).optional(), delay: duration.optional() })
    .optional()
    .describe('{ attempts, delay } for a request that fails; 6 and 500ms unless set. The delay doubles each time.'),
  columns: z.record(z.string(), checkedBy(declaredType)).optional().describe('Declared types, by column.'),
  ...rejectOptions,
});

export type HttpOptions = z.output<typeof httpOptions>;

/** Milliseconds between two requests. */
export function spacingOf(rate = ''): number {
  const [, count = 1, unit = ''] = RATE.exec(rate) ?? [];
  return (RATE_UNITS[unit] ?? 0) / Number(count);
}

export function pagingOf({ paginate }: HttpOptions): Paging | undefined {
  if (typeof paginate !== 'object') return paginate && { linkHeader: true };
  const { more, ...named } = paginate;
  const given = Object.entries(named)
    .flatMap(([name, set]) => (set ? [name] : []))
    .sort()
    .join();
  if (['nextUrl', 'param,token', 'page', 'limit,page', 'offset', 'limit,offset'].includes(given)) return paginate;
  throw new OptionError(['paginate'], 'this is not one way of paging', {
    hint: 'Give next_url; or token and param; or page; or offset and limit.',
  });
}

/** Checks `auth`, and returns what makes a login for one run. */
export function loginOf(
  { auth, requestRetry }: HttpOptions,
  inUrl: { user?: string; password?: string },
): () => Promise<Login | undefined> {
  const { user, password, tokenUrl, clientId, clientSecret, ...more } =
    auth ?? (inUrl as NonNullable<HttpOptions['auth']>);
  const logins = (): Promise<typeof import('../../connectors/http/logins.js')> =>
    import('../../connectors/http/logins.js');
  if (tokenUrl && clientId && clientSecret && !user)
    return async () => new (await logins()).OAuthLogin({ tokenUrl, clientId, clientSecret, ...more }, requestRetry);
  if (user && !tokenUrl && !clientId && !clientSecret) return async () => (await logins()).basicLogin(user, password);
  if (!auth) return async () => undefined;
  throw new OptionError(['auth'], 'this is not one kind of login', {
    hint: 'Give user and password; or token_url, client_id and client_secret.',
  });
}
