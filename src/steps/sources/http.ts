import { readSources } from '../../connectors/files/read.js';
import type { SourceFile } from '../../connectors/files/source.js';
import type { CursorPosition } from '../../connectors/http/cursor.js';
import { asParameter, rankOf } from '../../connectors/http/cursor-value.js';
import type { Listing } from '../../connectors/http/fetch-records.js';
import { isLoginName, parseHttpUrl, urlLabel } from '../../connectors/http/location.js';
import {
  type ApiRequest,
  fillPlaceholders,
  placeholdersIn,
  withParameter,
  withQuery,
} from '../../connectors/http/request.js';
import { columnNamed, combinedExtent, type Extent, type Relation } from '../../engine/frame/relation.js';
import { readRows } from '../../engine/frame/rows.js';
import { stringifyJson } from '../../engine/json/text.js';
import { idents } from '../../engine/sql/quote.js';
import {
  type Action,
  NO_INPUTS,
  ONE_INPUT,
  OptionError,
  type Output,
  type RunContext,
  single,
  stepKind,
} from '../../run/graph/step-kind.js';
import { hashOf } from '../../run/state/fingerprint.js';
import { ConfigError, DataError } from '../../support/errors.js';
import { keepSecret } from '../../support/secrets.js';
import { type HttpOptions, httpOptions, loginOf, pagingOf, spacingOf } from './http-options.js';
import { readAsBefore } from './read-as-before.js';

const DEFAULT_CONCURRENCY = 4;

/** A position for each request, since a row that is new in the input has all its records still to give. */
type Positions = Record<string, CursorPosition>;
/** The name in `Positions` of a step's only request, and of the value from which a request without its own starts. */
const ANY_REQUEST = 'cursor';

export const http = stepKind({
  name: 'http',
  options: httpOptions,
  prepare(options): Action {
    const { url: written, ...inUrl } = parseHttpUrl(options.http);
    const { cursor, records, key = [], params = {}, body, method = body ? 'POST' : 'GET' } = options;
    const url = Object.entries(params).reduce((to, [name, value]) => withQuery(to, name, [value].flat()), written);
    const [label, request, paging, login] = [
      urlLabel(url),
      { url, method, body },
      pagingOf(options),
      loginOf(options, inUrl),
    ];
    const headers = Object.fromEntries(
      Object.entries(options.headers ?? {}).map(([name, value]) => [name.toLowerCase(), String(value).trim()]),
    );
    for (const [name, value] of [...Object.entries(headers), ...url.searchParams])
      if (isLoginName(name)) keepSecret(value.replace(/^(Bearer|Basic|Token) +/i, ''));
    const hasInput = placeholdersIn(url).length > 0;
    checkOptions(options, request, hasInput);

    const fetchAll = async (listings: readonly Listing[], context: RunContext): Promise<SourceFile> => {
      const { fetchRecords } = await import('../../connectors/http/fetch-records.js');
      const client = {
        origin: url.origin,
        headers,
        login: await login(),
        spacing: spacingOf(options.rate),
        retry: options.requestRetry,
      };
      const layout = { records, takesObject: !paging && (hasInput || records !== undefined) };
      const concurrency = options.concurrency ?? DEFAULT_CONCURRENCY;
      return fetchRecords({ label, client, paging, layout, concurrency }, listings, context.progress);
    };
    // Before the first record, only the declared columns are known.
    const hasColumns = ({ rows, columns }: Relation): boolean =>
      rows !== 0 || columns.length > Object.keys(options.columns ?? {}).length;
    const rowsOf = async (file: SourceFile, extent: Extent, context: RunContext): Promise<Relation> => {
      const { columns, onError, maxRejects, include } = options;
      const shaping = { label, records, columns, include };
      const relation = await readAsBefore(context, { columns, onError, maxRejects }, shaping, (reading) =>
        readSources([file], { ...reading, format: 'jsonl' }),
      );
      return {
        ...relation,
        extent,
        key: hasColumns(relation) ? key.map((name) => columnNamed(relation, name).name) : [],
      };
    };

    const inputs = hasInput ? ONE_INPUT : NO_INPUTS;
    if (!cursor) {
      return {
        role: 'compute',
        lazy: false,
        inputs,
        async run(given, context) {
          const file = await fetchAll(await listingsOf(request, given[0], options), context);
          const relation = await rowsOf(file, combinedExtent(given.map(single), 'an http step'), context);
          if (relation.rows === 0 && !hasInput) context.noteEmptyFile(label);
          return relation;
        },
      };
    }
    const queryOf = ({ searchParams }: URL): string[][] =>
      [...searchParams].filter(([name]) => !isLoginName(name)).sort();
    return {
      role: 'stream',
      inputs,
      givesOnlyNewRows: true,
      source: async () => ({
        location: label,
        definition: {
          query: queryOf(url).filter(([name]) => name !== paging?.limit),
          method,
          body,
          records,
          cursor: [cursor.column, cursor.param],
        },
      }),
      positionAt(value) {
        if (Number.isNaN(rankOf(value))) throw new ConfigError(`"${value}" is not a number or a time in ISO 8601`);
        return JSON.stringify({ [ANY_REQUEST]: { value, since: value, seen: [] } } satisfies Positions);
      },
      async *batches({ position, inputs: given = [] }, context) {
        const { CursorTracker } = await import('../../connectors/http/cursor.js');
        const { keepNewRecords } = await import('../../connectors/http/fetch-records.js');
        const stored = JSON.parse(position ?? '{}') as Positions;
        const listings = (await listingsOf(request, given[0], options)).map((listing) => {
          const { url: own } = listing.request;
          const name = hasInput ? hashOf([own.pathname, queryOf(own), listing.included]).slice(0, 16) : ANY_REQUEST;
          const last = stored[name] ?? stored[ANY_REQUEST];
          return {
            ...listing,
            name,
            request: last?.since
              ? withParameter(listing.request, cursor.param, asParameter(last.since))
              : listing.request,
            tracker: new CursorTracker(cursor, last, key, Boolean(paging?.page ?? paging?.offset)),
          };
        });
        const trackers = listings.map(({ tracker }) => tracker);
        const { file, positions } = await keepNewRecords(
          await fetchAll(listings, context),
          trackers,
          position === undefined,
        );
        for (const [index, { name }] of listings.entries()) stored[name] = positions[index] as CursorPosition;
        const rows = await rowsOf(file, 'delta', context);
        // Until the API has given a record there are no columns, and so nothing for the next steps to work on.
        yield { output: hasColumns(rows) ? rows : new Map(), position: JSON.stringify(stored), isLast: true };
      },
    };
  },
});

function checkOptions(options: HttpOptions, { url, method, body }: ApiRequest, hasInput: boolean): void {
  if (/[{}]/.test(url.host))
    throw new OptionError(['http'], 'a {column} cannot be part of the host, since the login would follow it anywhere');
  if (body && method === 'GET') throw new OptionError(['body'], 'a GET request has no body');
  const idle = (['include', 'concurrency'] as const).find((name) => options[name] !== undefined);
  if (idle && !hasInput) throw new OptionError([idle], 'it needs from, and a {column} in the URL');
}

/** One listing for each distinct request that the input's rows make. */
async function listingsOf(
  request: ApiRequest,
  input: Output | undefined,
  { include }: HttpOptions,
): Promise<Listing[]> {
  if (!input) return [{ request }];
  const relation = single(input);
  if (relation.columns.length === 0) return [];
  const names = [...placeholdersIn(request.url), ...Object.values(include ?? {})];
  const columns = [...new Set(names.map((name) => columnNamed(relation, name)))];
  const sql = `select ${idents(columns.map(({ name }) => name))} from (${relation.sql})`;
  const listings = new Map<string, Listing>();
  for await (const rows of readRows({ ...relation, sql, columns })) {
    for (const row of rows) {
      const cell = (name: string): unknown => row[columnNamed(relation, name).name];
      const url = fillPlaceholders(request.url, (name) => {
        const text = String(cell(name) ?? '');
        if (text === '') throw new DataError(`a row has no value for {${name}}`, { hint: 'Filter those rows out.' });
        return text;
      });
      const included =
        include && Object.fromEntries(Object.entries(include).map(([name, column]) => [name, cell(column)]));
      listings.set(stringifyJson(row), { request: { ...request, url }, included });
    }
  }
  return [...listings.values()];
}
