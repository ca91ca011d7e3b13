import { expect, test } from 'vitest';
import { project } from '../../../support/folder.js';
import { message, onBothWarehouses } from '../../../support/warehouses.js';

onBothWarehouses((open) => {
  test('a resync closes just the records that the new snapshot lacks, with their child rows', async () => {
    const { home, url, feed, run, file, map, values } = await open();
    home.write(project({ feed: { changes: 'in.jsonl' }, keep: { load: '*', from: 'feed' } }, { warehouse: url }));
    const snapshot = (second, ids) => ids.map((id) => message('r', second, { id, doc: { tags: [id] } }));
    await map('s.x', { $: 't', '$.tags': 'tags' });
    await feed(snapshot(1, [1, 2, 3, 4, 5, 6]));
    await run({ other: { changes: file(snapshot(1, [9])) }, keep: { load: '*', from: 'other', origin: 'west' } });

    await home.ok('sync', 'feed', 's.x');
    await feed(snapshot(2, [1, 2]));
    expect((await home.run('endsync', 'feed', 's.x')).stderr).toContain('lacks 4 records of 6 open ones');
    await feed([...snapshot(3, [3, 4, 7]), message('u', 3, { id: 5, doc: { tags: [0] } })]);
    expect((await home.ok('endsync', 'feed', 's.x')).stderr).toContain('s.x: closed 1 record');

    const kept = [1, 2, 3, 4, 5, 7, 9];
    expect((await values('select id from s.x order by 1')).flat()).toEqual(kept);
    expect((await values('select __root__id from s.x__tags order by 1')).flat()).toEqual(kept);
    expect(await values('select count(*) from s.x__ where id <= 4')).toEqual([[4]]);
    expect((await home.run('endsync', 'feed', 's.x')).stderr).toContain('no table of feed is being resynced');
    expect(await values('select * from metadb.base_table order by table_name')).toEqual([
      ['s', 'x', 'feed', false, '', ''],
      ['s', 'x__t', 'feed', true, 's', 'x'],
      ['s', 'x__tags', 'feed', true, 's', 'x'],
    ]);

    await run({ other: { changes: file(snapshot(4, [8])) }, keep: { load: '*', from: 'other' } });
    await home.ok('sync', 'feed', 's.x');
    expect((await home.run('endsync', 'feed', 's.x')).stderr).toContain('has records from other too');
    expect((await home.ok('endsync', 'feed', 's.x', '--cancel')).stderr).toContain('closed 0 records');
  });
});
