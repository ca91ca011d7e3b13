import Database from 'libsql';
import { describe, expect, test } from 'vitest';
import { BaseSqlClient, withClient } from '../../../src/connectors/databases/client.js';
import { positionAt, readSince } from '../../../src/connectors/databases/cursor.js';
import { engine } from '../../../src/engine/duckdb/session.js';
import { withScope } from '../../../src/support/scope.js';
import { useSources } from '../../support/sources.js';

const { SOURCES, available } = useSources();

/** A table whose rows are numbered from 1 as they are added. `read` gives the numbers of those that are new. */
async function table(kind, type = 'varchar(40)') {
  const { connection, change } = await SOURCES[kind](`create table t (id int, seq ${type})`);
  let ids = 0;
  const source = {
    change,
    position: undefined,
    warnings: [],
    /** The rows that the source sent in the last read. */
    fetched: 0,
    add: (...values) => {
      const rows = values.map((value) => `(${++ids}, ${typeof value === 'string' ? `'${value}'` : value})`);
      return change(`insert into t values ${rows.join(', ')}`);
    },
    read({ cursor = 'seq', hasKey = false } = {}) {
      source.warnings = [];
      class Counting extends BaseSqlClient {
        async relation(sql) {
          const relation = await super.relation(sql);
          source.fetched = relation.rows;
          return relation;
        }
      }
      return withScope({ warn: (message) => source.warnings.push(message) }, () =>
        withClient(Counting, connection, async (client) => {
          const { relation, position } = await readSince(client, 'select * from t', cursor, source.position, {
            hasKey,
          });
          source.position = position ?? source.position;
          const rows = await engine.rows(`select id from (${relation.sql}) order by 1`);
          return rows.map(({ id }) => Number(id));
        }),
      );
    },
    /** Adds each batch, and expects just its rows from the next read and none from the one after. */
    async follow(...batches) {
      for (const batch of batches) {
        await source.add(...batch);
        expect(await source.read()).toEqual(batch.map((_, index) => ids - batch.length + index + 1));
      }
      expect(await source.read()).toEqual([]);
    },
  };
  return source;
}

describe.each(available)('%s', (kind) => {
  test.each([
    ['digits', ['8', '9', '10'], ['10', '11', '99'], ['100', null, ''], ['101']],
    ['padded digits', ['0098', '0099'], ['0100'], ['101'], ['10000']],
    ['fractions', ['-2', '-1.5'], ['-1', '9.25', '9.5'], ['9.75'], ['10.125']],
    ['a prefix', ['INV-8', 'INV-9'], ['INV-10'], ['INV-11', 'INV-99'], ['INV-100']],
    ['one width', ['2024-W09', '2024-W10'], ['2024-W10', '2024-W11'], ['2025-W01']],
    [
      'times in any spelling',
      ['2024-01-10T09:00:00+01:00', '2024-10-27T02:30:00+02:00'],
      ['2024-10-27T02:10+01:00'],
      ['2024-10-27 01:10:00', '2024-10-26T20:00:00 -0800'],
      ['2024-10-27T04:00:00Z'],
      ['2024-10-27T04:00:00.000000001Z'],
      ['2024-10-27 04:00:00.5'],
    ],
  ])('text with %s is followed in its true order', async (_, ...batches) => {
    const source = await table(kind);
    await source.follow(...batches);
    expect(source.warnings).toEqual([]);
  });

  test.each([
    ['8', '9', '10', '11'],
    ['0008', '0009', '0010', '0011'],
    ['1700000000.5', '1700000001.25', '1700000002', '1700000003.5'],
    ['A8', 'A9', 'A10', 'A11'],
    ['2024-01-01T00:00Z', '2024-01-02 00:00', '2024-01-03', '2024-01-05T10:00+02:00'],
  ])('old rows such as %s stay at the source', async (...values) => {
    const source = await table(kind);
    await source.follow(values);
    expect(source.fetched).toBe(1);
  });
});

// DuckDB is asked in the same SQL as PostgreSQL, and its files are slow to open.
describe.each(available.filter((kind) => kind !== 'duckdb'))('%s', (kind) => {
  test.each([
    ['day-first dates', 3, ['30/01/2024', '31/01/2024'], ['01/02/2024']],
    ['versions', 2, ['v1.8', 'v1.9'], ['v1.10'], ['v1.11']],
    ['a new format', 2, ['2024-01-31'], ['01/02/2024', '2024-02-01'], ['1706832000']],
    ['words among numbers', 1, ['1000', '1001'], ['n/a'], ['1002']],
  ])('%s cannot be ordered, yet each row comes once', async (_, unordered, ...batches) => {
    const source = await table(kind);
    await source.follow(...batches);
    expect(source.warnings).toEqual([expect.stringContaining(`cannot be put in order in ${unordered} row`)]);
  });

  test('a source that has gone backwards stops, or is read again if it has a key', async () => {
    const source = await table(kind, 'int');
    await source.follow([1, 2, 3]);
    await source.change('delete from t where seq > 1');
    await source.add(2);
    await expect(source.read()).rejects.toThrow('has gone back to below the position, 3');
    const { position } = source;
    expect(await source.read({ hasKey: true })).toEqual([1, 4]);
    await source.follow([3]);
    await source.change('delete from t where seq > 2');
    source.position = position;
    source.position = positionAt('seq', '2', source.position);
    expect(await source.read()).toEqual([4]);
    expect(source.warnings).toEqual([]);
  });

  test('the cursor may be named in another letter case', async () => {
    const source = await table(kind, 'int');
    await source.add(1);
    expect(await source.read({ cursor: 'SEQ' })).toEqual([1]);
    await source.add(2);
    expect(await source.read({ cursor: 'Seq' })).toEqual([2]);
    await expect(source.read({ cursor: 'id' })).rejects.toThrow('is for the cursor "seq"');
  });

  test.each([
    ['int', 'varchar(40)', [8, 9], ['10', '11']],
    ['varchar(40)', 'int', ['09', '10'], [10, 11]],
    ['timestamp', 'varchar(40)', ['2024-01-01 10:00:00'], ['2024-01-01T09:30:00-01:00']],
    ['varchar(40)', 'timestamp', ['2024-01-01T10:00:00'], ['2024-01-01 10:30:00']],
  ])('a cursor of %s may become one of %s', async (from, to, before, after) => {
    const source = await table(kind, from);
    await source.follow(before);
    const value = kind === 'postgres' ? `cast(seq as ${to})` : 'seq';
    await source.change(`
      create table u (id int, seq ${to}); insert into u select id, ${value} from t;
      drop table t; alter table u rename to t`);
    await source.follow(after);
  });

  test('a cursor that turns from numbers to times is refused until it is moved', async () => {
    const source = await table(kind, 'int');
    await source.follow([1706832000]);
    await source.change('drop table t; create table t (id int, seq timestamp)');
    await source.add('2024-02-02 00:00:00', '2024-02-03 00:00:00');
    await expect(source.read()).rejects.toThrow('cannot be compared with its position, "1706832000"');
    source.position = positionAt('seq', '2024-02-03T01:00+01:00', source.position);
    expect(await source.read()).toEqual([3]);
  });

  test.each([
    ['int', [8, 9, 10, null], '9'],
    ['varchar(40)', ['8', '9', '10', null], '9'],
    ['varchar(40)', ['A8', 'A9', 'A10', null], 'A9'],
    ['varchar(40)', ['a', 'b', 'c', null], 'b'],
    ['date', ['2024-01-01', '2024-01-02', '2024-01-03', null], '2024-01-02'],
  ])('a position in %s %j is moved to a typed value', async (type, values, typed) => {
    const source = await table(kind, type);
    await source.add(...values);
    source.position = positionAt('seq', typed, undefined);
    expect(await source.read()).toEqual([2, 3, 4]);
    source.position = positionAt('SEQ', typed, source.position);
    expect(await source.read()).toEqual([2, 3]);
    expect(await source.read()).toEqual([]);
  });
});

test("SQLite's numbers and text in one column are one order", async () => {
  await (await table('sqlite', '')).follow([7, 8], ['9'], [10], ['11', 11.5], [12]);
  await (await table('sqlite', '')).follow(['8', 9], [10], ['11']);
});

test('a typed value never reaches the source as SQL', async () => {
  const source = await table('sqlite', 'int');
  await source.follow([1]);
  expect(() => positionAt('seq', '0 or true', source.position)).toThrow('cannot be moved to');
  source.position = positionAt('seq', '0 or true', undefined);
  await expect(source.read()).rejects.toThrow('cannot be compared');
});

describe('a position of format 1', () => {
  const stored = async (value, row) => {
    const [{ hash }] = await engine.rows(`select left(md5('${JSON.stringify(row)}'), 20) as hash`);
    const isNumber = typeof value === 'number';
    return JSON.stringify({ value: String(value), isNumber, cursor: 'seq', columns: ['id', 'seq'], seen: hash });
  };

  test.each([
    ['int', [1, 2, 3]],
    ['text', ['8', '9', '90']],
    ['text', ['2024-01-01 10:00:00', '2024-01-01 11:00:00', '2024-01-01 12:00:00']],
    ['text', ['a', 'b', 'c']],
  ])('goes on in %s %j', async (type, values) => {
    const source = await table('sqlite', type);
    await source.add(...values);
    source.position = await stored(values[1], ['2', String(values[1])]);
    expect(await source.read()).toEqual([3]);
    expect(source.warnings).toEqual([]);
    expect(await source.read()).toEqual([]);
  });

  test('reads the rows that it may have passed over, if a key makes that safe', async () => {
    const source = await table('sqlite');
    await source.add('8', '9', '10', '11');
    source.position = await stored('9', ['2', '9']);
    await expect(source.read()).rejects.toThrow('may have passed over 2 rows');
    expect(await source.read({ hasKey: true })).toEqual([3, 4]);
    await source.follow(['12']);
  });
});

test("a client of the user's own follows a cursor of text", async () => {
  const { connection, change } = await SOURCES.sqlite("create table t (seq text); insert into t values ('9'), ('10')");
  class Own extends BaseSqlClient {
    async *runQuery(sql) {
      const database = new Database(connection.replace('sqlite://', ''));
      yield database.prepare(sql).all();
      database.close();
    }
    async connect() {}
  }
  const read = (stored) => withClient(Own, connection, (client) => readSince(client, 'select * from t', 'seq', stored));
  await withScope({}, async () => {
    const { position } = await read(undefined);
    await change("insert into t values ('11')");
    expect(await engine.rows((await read(position)).relation.sql)).toEqual([{ seq: '11' }]);
  });
});
