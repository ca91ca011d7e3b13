import { readSources } from '../../connectors/files/read.js';
import { xmlSteps } from '../../connectors/http/answer.js';
import { rankOf } from '../../connectors/http/cursor-value.js';
import type { FetchedRecords, Listing } from '../../connectors/http/fetch-records.js';
import { parseHttpUrl, urlLabel } from '../../connectors/http/location.js';
import { placeholdersIn } from '../../connectors/http/placeholders.js';
import { type ApiRequest, withQuery } from '../../connectors/http/request.js';
import { columnNamed, combinedExtent, type Extent, type Relation } from '../../engine/frame/relation.js';
import { type Action, NO_INPUTS, ONE_INPUT } from '../../run/graph/action.js';
import { single } from '../../run/graph/output.js';
import type { RunContext } from '../../run/graph/run-context.js';
import { OptionError, stepKind } from '../../run/graph/step-kind.js';
import { ConfigError } from '../../support/errors.js';
import { counted } from '../../support/messages.js';
import { accessTo } from '../shared/http-access.js';
import { lastSchema } from '../shared/schema-drift.js';
import type { Positions } from './http-cursor.js';
import { type HttpOptions, httpOptions, pagingOf } from './http-options.js';
import { ANY_REQUEST, CURSOR, queryOf, requestsFor } from './http-requests.js';
import { readAsBefore } from './read-as-before.js';

const DEFAULT_CONCURRENCY = 4;

export const http = stepKind({
  name: 'http',
  traits: { origin: 'api' },
  options: httpOptions,
  prepare(options): Action {
    const { url: written, ...inUrl } = parseHttpUrl(options.http);
    const { cursor, records, columns, include, key = [], params = {}, body, method = body ? 'POST' : 'GET' } = options;
    const url = Object.entries(params).reduce((to, [name, value]) => withQuery(to, name, [value].flat()), written);
    const template: ApiRequest = { url, method, body, format: options.format };
    const [label, paging, access] = [urlLabel(url), pagingOf(options), accessTo({ url, ...inUrl }, options)];
    const fillsCursor = cursor && !cursor.param && !cursor.header && !cursor.nextUrl;
    const namesIn = (request: ApiRequest): string[] =>
      placeholdersIn(request).filter((name) => !fillsCursor || name !== CURSOR);
    const names = namesIn(template);
    checkOptions(options, template, names.length > 0);
    // Without from, braces in a body are just text.
    const inputs = names.length > 0 ? { ...ONE_INPUT, least: Math.min(namesIn({ url, method }).length, 1) } : NO_INPUTS;
    const shaping = { label, records, columns, include, ...(options.lists && { lists: options.lists }) };

    const fetchAll = async (listings: readonly Listing[], context: RunContext): Promise<FetchedRecords> => {
      const { fetchRecords } = await import('../../connectors/http/fetch-records.js');
      const isPaged = Object.values(paging).some(Boolean) && !paging.none;
      const api = {
        label,
        client: await access(),
        paging,
        layout: { records, takesObject: !isPaged && (names.length > 0 || records !== undefined) },
        key: key.filter((name) => !Object.hasOwn(include ?? {}, name)),
        isPathKnown: (await lastSchema(context, shaping)).length > Object.keys(columns ?? {}).length,
        concurrency: options.concurrency ?? DEFAULT_CONCURRENCY,
      };
      return fetchRecords(api, listings, context.progress);
    };
    // Before the first record, only the declared columns are known.
    const hasColumns = (relation: Relation): boolean =>
      relation.rows !== 0 || relation.columns.length > Object.keys(columns ?? {}).length;
    const rowsOf = async (fetched: FetchedRecords, extent: Extent, context: RunContext): Promise<Relation> => {
      const { onError, maxRejects, lists } = options;
      const skipped = fetched.received.filter((received) => received.skipped).length;
      if (skipped > 0) context.note(`${counted(skipped, 'request')} skipped`);
      const xml = fetched.isXml && (await import('../../connectors/http/xml-page.js'));
      const file = xml ? await xml.asXmlFile(fetched.file, Object.keys(include ?? {})) : fetched.file;
      const layout = xml
        ? ({ format: 'xml', records: xmlSteps(records as string).at(-1), lists } as const)
        : ({ format: 'jsonl' } as const);
      const relation = await readAsBefore(context, { columns, onError, maxRejects }, shaping, (reading) =>
        readSources([file], { ...reading, ...layout }),
      );
      return {
        ...relation,
        extent,
        key: hasColumns(relation) ? key.map((name) => columnNamed(relation, name).name) : [],
      };
    };

    if (!cursor) {
      return {
        role: 'compute',
        lazy: false,
        inputs,
        async run(given, context) {
          const { keepRecords } = await import('../../connectors/http/keep-records.js');
          const requests = await requestsFor(template, names, given[0], include);
          const listings = requests.map(({ fill, included }) => ({
            request: fill(template),
            included,
            skip: options.skip,
          }));
          const fetched = await fetchAll(listings, context);
          const { file } = await keepRecords(fetched, true);
          const extent = combinedExtent(given.map(single), 'an http step');
          const relation = await rowsOf({ ...fetched, file }, extent, context);
          if (relation.rows === 0 && given.length === 0) context.noteEmptyFile({ label });
          return relation;
        },
      };
    }
    return {
      role: 'stream',
      inputs,
      givesOnlyNewRows: true,
      source: async () => ({
        location: label,
        definition: {
          query: queryOf(url).filter(([name]) => name !== paging.limit),
          method,
          body,
          records,
          cursor: [cursor.column ?? cursor.token ?? cursor.nextUrl, cursor.param ?? cursor.header],
        },
      }),
      positionAt(value) {
        if (cursor.column && Number.isNaN(rankOf(value)))
          throw new ConfigError(`"${value}" is not a number or a time in ISO 8601`);
        return JSON.stringify({
          [ANY_REQUEST]: { since: value, seen: [], ...(cursor.column && { value }) },
        } satisfies Positions);
      },
      async *batches({ position, inputs: given = [] }, context) {
        const { fetchSince } = await import('./http-cursor.js');
        const requests = await requestsFor(template, names, given[0], include);
        const stored = JSON.parse(position ?? '{}') as Positions;
        const fetch = (listings: readonly Listing[]): Promise<FetchedRecords> => fetchAll(listings, context);
        const { fetched, positions } = await fetchSince(template, requests, options, stored, fetch, context);
        const rows = await rowsOf(fetched, 'delta', context);
        // Until the API has given a record there are no columns, and so nothing for the next steps to work on.
        yield { output: hasColumns(rows) ? rows : new Map(), position: JSON.stringify(positions), isLast: true };
      },
    };
  },
});

function checkOptions(options: HttpOptions, template: ApiRequest, hasInput: boolean): void {
  if (/[{}]/.test(template.url.host))
    throw new OptionError(['http'], 'a {column} cannot be part of the host, since the login would follow it anywhere');
  if (template.body && template.method === 'GET') throw new OptionError(['body'], 'a GET request has no body');
  const idle = (['include', 'concurrency', 'skip'] as const).find((name) => options[name] !== undefined);
  if (idle && !hasInput) throw new OptionError([idle], 'it needs from, and a {column} in the URL or the body');
  if (!options.cursor) return;
  const { column, token, nextUrl, param, header, format, overlap, timezone } = options.cursor;
  const count = (...given: unknown[]): number => given.filter(Boolean).length;
  if (count(column, token, nextUrl) !== 1) throw new OptionError(['cursor'], 'give one of column, token and next_url');
  if (
    count(nextUrl, param, header) > 1 ||
    count(nextUrl, param, header, placeholdersIn(template).includes(CURSOR)) === 0
  )
    throw new OptionError(['cursor'], 'say in one way where its value is sent', {
      hint: 'Give param or header, or write {cursor} in the URL, params or body.',
    });
  if (!column && (format || overlap)) throw new OptionError(['cursor'], 'format and overlap need column');
  if (timezone && !format) throw new OptionError(['cursor', 'timezone'], 'it needs format');
}
