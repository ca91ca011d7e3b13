import { describe, expect, test } from 'vitest';
import { haveSameBytes } from '../../../src/connectors/http/record-text.js';
import { explain } from '../../../src/support/errors.js';
import { serve } from '../../support/api.js';
import { workplace } from '../../support/pipeline.js';
import { cases, randomFrom, SEED } from '../../support/random.js';

const QUICK = { requestRetry: { attempts: 4, delay: '1ms' } };
const range = (from: number, to: number) => Array.from({ length: to - from }, (_, index) => ({ id: from + index }));
const refuse = (response, status: number) => void response.writeHead(status).end();

async function idsFrom(answer, step = {}) {
  const { origin } = await serve(answer);
  const place = workplace();
  await place.run({ api: { http: origin, ...QUICK, ...step }, keep: { load: 's.t', from: 'api' } });
  return (await place.select('select id from s.t order by id')).map(({ id }) => ({ id }));
}

/** An API whose way of paging and whose habits are drawn at random. */
function drawApi(random) {
  const way = random.pick(['page', 'offset', 'page link', 'offset link', 'keyset']);
  const habits = {
    way,
    base: random.below(2),
    cap: 2 + random.below(5),
    belowBase: random.pick(['first', 'refuse', 'fail', 'empty']),
    pastEnd: random.pick(['empty', 'empty', '404']),
    signs: random.pick(['none', 'total', 'flag']),
    hides: way !== 'keyset' && random.chance(0.25),
    byTime: way !== 'keyset' && random.chance(0.5),
    isExclusive: random.chance(0.5),
    hasKey: random.chance(0.8),
    hasCursor: random.chance(0.5),
  };
  habits.hasCursor &&= habits.hasKey;
  // A page that is all hidden looks like the end, unless something says otherwise.
  if (habits.hides) habits.signs = 'flag';
  const paginate = {
    page: { page: 'n' },
    offset: { offset: 'n', limit: 'size' },
    keyset: { token: '$.after', param: 'n' },
  };
  const step = {
    records: '$.data',
    params: { size: 5 },
    paginate: paginate[way] ?? random.pick(['link_header', undefined]),
    key: habits.hasKey ? 'id' : undefined,
    cursor: habits.hasCursor ? { column: 'at', param: 'since' } : undefined,
  };
  const isVisible = ({ id }) => !habits.hides || id % 3 > 0;
  const answer = (all, { url, query }, response) => {
    const size = Math.min(Number(query.size), habits.cap);
    const list = all
      .filter(({ at }) => (habits.isExclusive ? at > (query.since ?? '') : at >= (query.since ?? '')))
      .sort((a, b) => (habits.byTime && a.at.localeCompare(b.at)) || a.id - b.id);
    const name = way.endsWith('link') ? way.split(' ')[0] : 'n';
    const count = way === 'keyset' ? 0 : Number(query[name] ?? habits.base) - habits.base;
    if (count < 0 && habits.belowBase !== 'first')
      return habits.belowBase === 'empty' ? { data: [] } : refuse(response, habits.belowBase === 'fail' ? 500 : 400);
    const start =
      way === 'keyset'
        ? list.filter(({ id }) => id <= Number(query.n?.slice(1) ?? -1)).length
        : Math.max(count, 0) * (way.startsWith('page') ? size : 1);
    if (start > 0 && start >= list.length && habits.pastEnd === '404' && habits.signs !== 'none' && way !== 'keyset')
      return refuse(response, 404);
    const [data, hasMore] = [list.slice(start, start + size), start + size < list.length];
    const next = new URL(url);
    next.searchParams.set(name, String(habits.base + (way.startsWith('page') ? count + 1 : start + size)));
    if (hasMore && way.endsWith('link')) response.setHeader('link', `<${next}>; rel="next"`);
    return {
      data: data.filter(isVisible),
      ...(way === 'keyset' && { after: hasMore ? `k${data.at(-1).id}` : null }),
      ...{ total: { meta: { total: list.length } }, flag: { has_more: hasMore } }[habits.signs],
    };
  };
  return { habits, step, answer, isVisible };
}

test('whatever the API, a run that succeeds has every record that stood still, once', async () => {
  let [runs, failures] = [0, 0];
  for (let index = 0; index < cases(15); index++) {
    const random = randomFrom(SEED * 1000 + index);
    const { habits, step, answer, isVisible } = drawApi(random);
    const records = new Map();
    const touched = new Set();
    let [clock, nextId, isBusy] = [0, 1, true];
    // Changes are dated from the server's present on. That stands still, so the seed alone decides their order.
    const present = new Date().toUTCString();
    const stamp = () => new Date(Date.parse(present) + clock).toISOString();
    const put = (id, at = stamp()) => records.set(id, { id, at, note: random.below(1e6) });
    for (let count = 3 + random.below(30); count > 0; count--)
      put(nextId++, `2024-01-01T00:00:${10 + random.below(9)}.000Z`);
    const { origin } = await serve((request, response) => {
      response.setHeader('date', present);
      if (isBusy && random.chance(0.06)) return refuse(response, 503);
      if (isBusy && random.chance(0.15)) {
        const id = random.pick([...records.keys()]);
        const kind = random.pick(['edit', 'delete', 'swap']);
        clock = random.below(2);
        touched.add(id);
        if (kind === 'edit' || records.size < 4) put(id);
        else records.delete(id);
        if (kind === 'swap') touched.add(put(nextId++) && nextId - 1);
      }
      return answer([...records.values()], request, response);
    });
    const place = workplace();
    const run = () => place.run({ api: { http: origin, ...QUICK, ...step }, keep: { load: 's.t', from: 'api' } });
    const stored = () => place.select('select id, note from s.t order by id');
    const wanted = () => [...records.values()].filter(isVisible).map(({ id, note }) => ({ id, note }));
    const context = `case ${index}: ${JSON.stringify(habits)}`;

    runs++;
    const error = await run().then(() => undefined, explain);
    if (error) {
      failures++;
      expect(error, context).toMatch(/4 attempts|keep moving|records came|says that there is more|404/);
    } else {
      const rows = await stored();
      const isStill = ({ id }) => !touched.has(id);
      expect(rows.filter(isStill), context).toEqual(wanted().filter(isStill));
      expect(new Set(rows.map(({ id }) => id)).size, context).toBe(rows.length);
    }
    isBusy = false;
    put(
      nextId++,
      [...records.values()]
        .map(({ at }) => at)
        .sort()
        .at(-1),
    );
    await run().catch((thrown) => expect.fail(`${context}: ${explain(thrown)}`));
    // A cursor sees no deletes.
    const rows = (await stored()).filter(({ id }) => !habits.hasCursor || records.has(id));
    expect(rows, context).toEqual(wanted().sort((a, b) => a.id - b.id));
  }
  expect(failures).toBeLessThan(runs / 5);
});

test('an answer is known again wherever its chunks are cut, and only if it is the same', () => {
  const cut = (text: string) => text.split('|').map((part) => Buffer.from(part));
  const others = ['abcd', 'a|bc|d', 'abc', 'ab|c', 'abcd|e', 'abcde', 'a|bxd'];
  expect(others.filter((other) => haveSameBytes(cut('ab|cd'), cut(other)))).toEqual(['abcd', 'a|bc|d']);
});

describe('without paginate', () => {
  test.each([
    ['next', (link) => ({ next: link })],
    ['OData', (link) => ({ '@odata.nextLink': link })],
    ['Salesforce', (link) => ({ done: !link, totalSize: 6, nextRecordsUrl: link })],
    ['HAL', (link) => ({ _links: { self: { href: '/' }, next: link && { href: link } } })],
    ['FHIR', (link) => ({ link: link ? [{ relation: 'next', url: link }] : [] })],
  ])('a link in the style of %s is followed', async (_, envelope) => {
    const answer = ({ url }) =>
      url.pathname === '/'
        ? { data: range(0, 3), ...envelope('/rest') }
        : { data: range(3, 6), ...envelope(undefined) };
    expect(await idsFrom(answer, { records: '$.data' })).toEqual(range(0, 6));
  });

  test.each([
    [{ has_more: true }, {}, '$.has_more'],
    [{ isLast: false }, {}, '$.isLast'],
    [{ pageInfo: { hasNextPage: true } }, {}, '$.pageInfo.hasNextPage'],
    [{ nextPageToken: 'abc' }, {}, '$.nextPageToken'],
    [{ meta: { pagination: { total: 25 } } }, {}, '$.meta.pagination.total is 25'],
    [{ LastEvaluatedKey: { id: { N: '2' } } }, {}, '$.LastEvaluatedKey'],
    [{ cursor: 'abc' }, {}, '$.cursor'],
    [{ total_pages: 3 }, {}, '$.total_pages is 3'],
    [{ next: 'http://localhost:1/elsewhere' }, {}, '$.next'],
    [{}, { 'x-total-count': '25' }, 'x-total-count is 25'],
    [{}, { 'content-range': 'items 0-2/25' }, 'content-range is 25'],
  ])('%j %j is refused, unless the first answer is all that is wanted', async (envelope, headers, sign) => {
    const answer = (_, response) =>
      void response.writeHead(200, headers).end(JSON.stringify({ data: range(0, 3), ...envelope }));
    expect(await idsFrom(answer, { records: '$.data' }).catch(explain)).toContain(sign);
    expect(await idsFrom(answer, { records: '$.data', paginate: 'none' })).toEqual(range(0, 3));
  });

  test.each([
    { has_more: false, next_cursor: 'abc' },
    { invoice: { total: 900 }, count: 3 },
    { others: { nodes: [{ id: 1 }], pageInfo: { hasNextPage: true } } },
    { nextSyncToken: 'abc' },
    { LastEvaluatedKey: {} },
    { cursor: 'abc', has_more: false },
    { totalRecords: 1000, resultInfo: { totalRecordsEstimated: true } },
  ])('%j is no sign of more', async (envelope) => {
    expect(await idsFrom(() => ({ data: range(0, 3), ...envelope }), { records: '$.data' })).toEqual(range(0, 3));
  });
});

describe('numbered pages', () => {
  const all = range(0, 8);
  const step = { records: '$.data', paginate: { page: 'p' } };
  const pageAt = (number: number) => all.slice((number - 1) * 3, number * 3);

  test.each([
    ['page 0 counts from the end', ({ query }) => ({ data: all.slice((query.p - 1) * 3).slice(0, 3) })],
    ['page 0 is everything', ({ query }) => ({ data: query.p === '0' ? all : pageAt(query.p) })],
    ['the last page comes again', ({ query }) => ({ data: pageAt(Math.min(query.p, 3)) })],
    [
      'a short page is followed by 404',
      ({ query }, response) => (query.p > 3 ? refuse(response, 404) : { data: pageAt(query.p) }),
    ],
  ])('every record comes once if %s', async (_, answer) => {
    expect(await idsFrom(answer, step)).toEqual(all);
  });

  test.each([
    [
      'a 404 after a full page',
      ({ query }, response) => (query.p > 2 ? refuse(response, 404) : { data: pageAt(query.p) }),
      '404',
    ],
    [
      'an API that stops short of its total',
      ({ query }) => ({ total: 8, data: query.p > 2 ? [] : pageAt(query.p) }),
      '$.total is 8, and 6 records came',
    ],
    [
      'an excuse in place of a page',
      ({ query }) => (query.p > 1 ? { message: 'busy' } : { data: pageAt(query.p) }),
      'busy',
    ],
  ])('%s is an error', async (_, answer, message) => {
    expect(await idsFrom(answer, step).catch(explain)).toContain(message);
  });

  test('an endless API is stopped', async () => {
    const answer = ({ query }) => [{ id: Number(query.p) }];
    expect(await idsFrom(answer, { paginate: { page: 'p', maxPages: 5 } }).catch(explain)).toContain('limit of 5');
  });
});

test.each([
  { after: 'k1', before: null },
  { after: 17 },
  { _scroll_id: 'k1' },
  { page_token: 'k1' },
  { meta: { end_cursor: 'k1' } },
])('an answer with %j is not taken for the whole list', async (sign) => {
  await expect(idsFrom(() => ({ data: range(0, 2), ...sign }), { records: '$.data' })).rejects.toThrow('no paginate');
});

test.each([
  { after: null },
  { after: 'asked' },
  { after: 'k1', next: null },
  { after: '2024-01-01', before: '2024-02-01' },
  { _scroll_id: 'k1', total: 2 },
  { page_token: 'k1', has_more: false },
  { paging: { cursors: { before: 'k0', after: 'k1' } } },
])('an answer with %j is the whole list', async (sign) => {
  const step = { records: '$.data', params: { after: 'asked' } };
  expect(await idsFrom(() => ({ data: range(0, 2), ...sign }), step)).toEqual(range(0, 2));
});

test.each([
  [0, 7],
  [1, 7],
  [0, 41],
  [1, 41],
])('an offset that counts pages from %d gives all of %d records', async (base, count) => {
  const answer = ({ query }) => {
    const start = Math.max(Number(query.offset) - base, 0) * 5;
    return range(0, count).slice(start, start + 5);
  };
  expect(await idsFrom(answer, { paginate: { offset: 'offset' } })).toEqual(range(0, count));
});

test.each([
  [{ has_more: true }, '', false],
  [{ next_page_token: 'k1' }, '', false],
  [{ links: { next: '/?cursor=k1' } }, '', false],
  [{ total: 9, limit: 2 }, '', false],
  [{ has_more: true }, '?page=1', true],
  [{ has_more: false }, '', true],
  [{ total: 950 }, '', true],
])('a read of a URL that answers %j to "%s" is whole: %s', async (sign, query, isWhole) => {
  const { origin } = await serve(() => ({ data: range(0, 2), ...sign }));
  const run = workplace().run({
    rows: { read: `${origin}/${query}`, records: '$.data' },
    keep: { load: 's.t', from: 'rows' },
  });
  if (isWhole) expect((await run).steps.keep.rows).toBe(2);
  else await expect(run).rejects.toThrow('only the first page');
});

test('offsets that must be multiples of the page size are read without an overlap', async () => {
  const answer = ({ query }, response) =>
    query.o % 3 > 0 ? refuse(response, 400) : range(0, 9).slice(Number(query.o)).slice(0, 3);
  expect(await idsFrom(answer, { params: { n: 3 }, paginate: { offset: 'o', limit: 'n' } })).toEqual(range(0, 9));
});

test('a flag that is true on the last page goes under last', async () => {
  const answer = ({ query }) => {
    const data = range(0, 6)
      .slice(Number(query.c?.slice(1) ?? 0))
      .slice(0, 2);
    return { data, c: data.length > 0 ? `c${data[1].id + 1}` : null, end_of_stream: !data[1] || data[1].id === 5 };
  };
  const step = (flag) => ({ records: '$.data', paginate: { token: '$.c', param: 'c', [flag]: '$.end_of_stream' } });
  expect(await idsFrom(answer, step('last'))).toEqual(range(0, 6));
  expect(await idsFrom(answer, step('more')).catch(explain)).toContain('goes under last');
});
