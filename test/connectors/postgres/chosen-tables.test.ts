import { describe, expect, test } from 'vitest';
import { workplace } from '../../support/pipeline.js';
import { hasPostgres, psql, usePostgres } from '../../support/postgres.js';

describe.skipIf(!hasPostgres)('the tables and columns of a feed', () => {
  const source = usePostgres();

  async function following(sql: string, options = {}, load = {}) {
    const url = await source.database(sql);
    const place = workplace();
    const sync = async (change = '', run = {}) => {
      if (change) await psql(url, change);
      const feed = { changes: url, tables: '*', ...options };
      return place.run({ feed, keep: { load: 's', from: 'feed', ...load } }, run);
    };
    const values = async (query: string) => (await place.query(query)).map(Object.values);
    const left = () =>
      psql(
        url,
        'select slot_name from pg_replication_slots where database = current_database() union all select pubname from pg_publication',
      );
    return { sync, values, left };
  }

  const DOC =
    "create table doc (id int primary key, n int, note text); insert into doc values (1, 1, 'a'), (2, 2, 'b');";

  test('a pattern picks up new tables, and a merge keeps just the current rows', async () => {
    const large = "(select string_agg(md5(n::text), '') from generate_series(1, 1000) as n)";
    const { sync, values } = await following(
      `${DOC} create table session (id int)`,
      { except: 'session' },
      { mode: 'merge' },
    );
    await sync(`update doc set note = ${large} where id = 1`);
    await sync(
      'update doc set n = 5; delete from doc where id = 2; create table more (id int primary key); insert into more values (7)',
    );
    expect(await values('select id, n, length(note) from s.doc')).toEqual([[1, 5, 32_000]]);
    await sync('insert into more values (8)');
    expect(await values('from s.more order by id')).toEqual([[7], [8]]);
    await sync('truncate more; delete from doc; insert into doc values (3); alter table doc add extra int default 4');
    expect(await values('select id, extra, (select count(*) from s.more) from s.doc')).toEqual([[3, 4, 0]]);
  });

  test.each(['rename note to remark', 'drop note'])('"%s" stops the feed until it is forced', async (change) => {
    const { sync, values } = await following(DOC);
    await sync();
    await expect(sync(`alter table doc ${change}; update doc set n = 3`)).rejects.toThrow('no longer has "note"');
    expect(await values('select note from s.doc order by id')).toEqual([['a'], ['b']]);
    await sync('', { force: true });
    await sync('update doc set n = 4');
    expect(await values('select n from s.doc')).toEqual([[4], [4]]);
  });

  test.each([
    ['the load', DOC, {}, { mode: 'append' }, 'mode append'],
    ['a key', DOC, {}, { key: 'absent' }, 'absent'],
    [
      'a generated column',
      `${DOC} alter table doc add twice int generated always as (n * 2) stored`,
      {},
      {},
      'doc.twice',
    ],
    [
      'an inheriting table',
      `${DOC} create table heir (primary key (id)) inherits (doc)`,
      { tables: 'doc' },
      {},
      'heir inherits',
    ],
  ])('a first run that is refused for %s leaves nothing on the source', async (_, sql, options, load, message) => {
    const { sync, left } = await following(sql, options, load);
    await expect(sync()).rejects.toThrow(message);
    expect(await left()).toEqual([]);
  });
});
