import { expect, test } from 'vitest';
import { folder, project, until } from '../../support/folder.js';
import { hasKafka, mockKafka } from '../../support/kafka.js';

test.skipIf(!hasKafka)(
  "Debezium topics are read from librdkafka's mock cluster, on from the stored offsets",
  async () => {
    const { broker, send } = await mockKafka();
    const place = folder(
      project({
        feed: { changes: `kafka://${broker}`, topics: 'shop.*', trim_schema_prefix: 'diku_' },
        keep: { load: '*', from: 'feed' },
      }),
    );
    const history = async () =>
      (await place.query('select id, n, __current from users.doc__ order by id, __start')).map(Object.values);

    send(['c', 1, 1], ['c', 2, 1], ['u', 1, 2]);
    await place.ok('run');
    send(['d', 2], [undefined, 2]);
    expect(JSON.parse((await place.ok('run', '--json')).stdout).steps.feed.rows).toBe(1);
    const { child, done } = place.start('run', '--follow');
    send(['u', 1, 3]);
    await until(async () => (await history()).length === 4);
    child.kill('SIGINT');
    await done;
    expect(await history()).toEqual([
      [1, 1, false],
      [1, 2, false],
      [1, 3, true],
      [2, 1, false],
    ]);
  },
);
