import { z } from 'zod';
import { checkPlace } from '../../connectors/http/answer.js';
import { checkFormat } from '../../connectors/http/cursor-format.js';
import type { Paging } from '../../connectors/http/next-page.js';
import { parsePath } from '../../engine/json/path.js';
import { declaredType } from '../../engine/types/rules.js';
import { checkedBy, columnName, duration, listOf, text } from '../../project/option-types.js';
import { OptionError } from '../../run/graph/step-kind.js';
import { checkTimeZone } from '../../support/time-zone.js';
import { accessOptions, parameterValue } from '../shared/http-access.js';
import { rejectOptions } from '../shared/rejects.js';

const place = checkedBy(checkPlace);

export const httpOptions = z.object({
  http: text.describe('The URL of a JSON or XML API. With from, {column} stands for a value of each row.'),
  method: z.enum(['GET', 'POST']).optional().describe('POST if there is a body, else GET.'),
  params: z
    .record(z.string(), z.union([parameterValue, z.array(parameterValue)]))
    .optional()
    .describe("Parameters to add to the URL's query string."),
  body: z.record(z.string(), z.unknown()).optional().describe("The request's body, sent as JSON."),
  ...accessOptions,
  format: z.enum(['json', 'xml']).optional().describe('What to ask the server for; json unless set. Either is read.'),
  records: checkedBy(parsePath)
    .optional()
    .describe('Where the rows are in a response, such as $.data, or their XML element.'),
  lists: listOf(text).optional().describe('XML elements to read as lists even if they never repeat.'),
  paginate: z
    .union([
      z.enum(['link_header', 'none']),
      z.object({
        nextUrl: place.optional(),
        token: place.optional(),
        param: text.optional(),
        header: text.optional().describe('The request header that takes the token, in place of param.'),
        page: text.optional(),
        offset: text.optional(),
        limit: text.optional(),
        more: place.optional().describe('A flag that is false on the last page.'),
        last: place.optional().describe('A flag that is true on the last page.'),
        total: z
          .union([z.literal(false), place])
          .optional()
          .describe('The number of records that must come, or false to ignore it.'),
        maxPages: z.int().min(1).optional().describe('The most pages that a list may have; 50,000 unless set.'),
      }),
    ])
    .optional()
    .describe(
      'How to get the next page: link_header, { next_url }, { token, param }, { page }, { offset, limit } or none. Unless set, next links are followed.',
    ),
  cursor: z
    .object({
      column: text.optional(),
      token: place.optional().describe('In place of column: a token on the last page, which the next run sends.'),
      nextUrl: place.optional().describe('In place of column: an address on the last page, which the next run asks.'),
      param: text.optional(),
      header: text.optional().describe('The request header that takes the value, in place of param.'),
      start: z
        .union([text, z.number().transform(String)])
        .optional()
        .describe('The value for the first run.'),
      format: checkedBy(checkFormat).optional().describe('How a time is sent: iso, date, unix, unix_ms or a pattern.'),
      timezone: checkedBy(checkTimeZone).optional().describe('The zone in which the API reads a time that names none.'),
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
      '{ column, param }: each run sends the last value of the column as that parameter, or in place of {cursor}, to get only new records.',
    ),
  key: listOf(columnName).optional().describe('The columns that identify a row, for a load to merge by.'),
  include: z.record(z.string(), columnName).optional().describe('Columns to add, each from a column of the input.'),
  skip: listOf(
    z
      .int()
      .min(400)
      .max(499)
      .refine((status) => ![408, 429].includes(status), 'this status is retried'),
  )
    .optional()
    .describe("Statuses, such as 404, for which a row's request gives no records instead of failing."),
  concurrency: z
    .int()
    .min(1)
    .max(64)
    .optional()
    .describe("How many of the input's rows are fetched at once; 4 unless set."),
  columns: z.record(z.string(), checkedBy(declaredType)).optional().describe('Declared types, by column.'),
  ...rejectOptions,
});

export type HttpOptions = z.output<typeof httpOptions>;

const WAYS = ['', 'nextUrl', 'param,token', 'header,token', 'page', 'limit,page', 'offset', 'limit,offset'];

export function pagingOf({ paginate = {} }: HttpOptions): Paging {
  if (typeof paginate === 'string') return paginate === 'none' ? { none: true } : { linkHeader: true };
  const { more, last, total, maxPages, ...named } = paginate;
  if (more && last) throw new OptionError(['paginate'], 'give more or last, not both');
  const given = Object.entries(named).flatMap(([name, set]) => (set ? [name] : []));
  if (WAYS.includes(given.sort().join())) return paginate;
  throw new OptionError(['paginate'], 'this is not one way of paging', {
    hint: 'Give next_url; or token, with param or header; or page; or offset and limit.',
  });
}
