import { transformer } from 'rowsmith';
import { describe, expect, test } from 'vitest';
import { workplace } from '../../support/pipeline.js';
import { hasPostgres, psql, useSharedPostgres } from '../../support/postgres.js';
import { record, schema, state, tap } from '../../support/singer.js';

const COLUMN_MAP = {
  impressions: 'field_5627',
  clicks: 'field_5628',
  new_free_signups: 'field_5629',
  new_paid_signups: 'field_5626',
  event_timestamp: 'field_5630',
};
const renaming = transformer((data) => data.rename(COLUMN_MAP).withColumn('trashed', false, { at: 0 }));
const rebuilding = (names) =>
  transformer((data) =>
    data.mapRows((row) => ({
      trashed: false,
      ...Object.fromEntries(Object.entries(row).map(([name, value]) => [names[name] ?? name, value])),
    })),
  );

const propertiesWith = (names) => {
  const number = { type: ['null', 'number'] };
  const plain = {
    id: { type: ['integer'] },
    impressions: number,
    clicks: number,
    new_free_signups: number,
    new_paid_signups: number,
    event_timestamp: { format: 'date-time', type: ['null', 'string'] },
  };
  return Object.fromEntries(
    Object.entries(plain).map(([name, property]) => [name, { ...property, aliases: names[name] && [names[name]] }]),
  );
};

describe.skipIf(!hasPostgres)('a tap loading PostgreSQL', () => {
  const server = useSharedPostgres();
  const stream = 'marketing_data';

  test.each([
    ['Frame.rename, with no aliases', renaming, {}, 'id'],
    ['mapRows, with aliases', rebuilding(COLUMN_MAP), COLUMN_MAP, 'id'],
    ['mapRows that renames the key too', rebuilding({ ...COLUMN_MAP, id: 'ref' }), { ...COLUMN_MAP, id: 'ref' }, 'ref'],
  ])('renamed by %s fills an existing table twice without doubles', async (_, code, aliases, key) => {
    const warehouse = await server.database(`create table marketing (${key} bigint primary key, trashed boolean,
      field_5626 double precision, field_5627 numeric, field_5628 numeric, field_5629 numeric, field_5630 timestamptz)`);
    const entry = {
      tap_stream_id: stream,
      stream,
      replication_method: 'INCREMENTAL',
      key_properties: ['id'],
      schema: { properties: propertiesWith(aliases), type: 'object' },
    };
    const place = workplace({ 'catalog.json': JSON.stringify({ catalog: { streams: [entry] } }) }, { warehouse });
    const rows = [
      { id: 1, impressions: 10, clicks: 0.07, new_free_signups: 1, new_paid_signups: 2, event_timestamp: null },
      {
        id: 2,
        impressions: 20,
        clicks: 1,
        new_free_signups: null,
        new_paid_signups: 0.1,
        event_timestamp: '2023-01-09T20:01:00',
      },
    ];
    const script = [
      schema(propertiesWith({}), ['id'], stream),
      ...rows.map((row) => record(row, { stream })),
      state(1),
    ];
    const steps = {
      tap: tap(script, { catalog: 'catalog.json' }),
      renamed: { code, from: `tap.${stream}` },
      keep: { load: 'public.marketing', from: 'renamed' },
    };
    for (const _time of [1, 2]) await place.run(steps, { strict: true });
    expect(
      await psql(
        warehouse,
        `select ${key}::int as id, trashed, field_5626, field_5628::float8, field_5630 from marketing order by 1`,
      ),
    ).toEqual([
      { id: 1, trashed: false, field_5626: 2, field_5628: 0.07, field_5630: null },
      { id: 2, trashed: false, field_5626: 0.1, field_5628: 1, field_5630: new Date('2023-01-09T20:01:00Z') },
    ]);
  });

  test('streams whose names share their first 63 bytes keep tables of their own', async () => {
    const warehouse = await server.database();
    const script = [1, 2].flatMap((id) => {
      const name = `${'s'.repeat(63)}${id}`;
      return [schema(undefined, undefined, name), record(id, { stream: name })];
    });
    const place = workplace({}, { warehouse });
    for (const _time of [1, 2]) await place.run({ tap: tap(script), keep: { load: 's', from: 'tap' } });
    const tables = await psql(warehouse, "select tablename from pg_tables where schemaname = 's'");
    const rows = await Promise.all(
      tables.map(({ tablename }) => psql(warehouse, `select id::int from s.${tablename}`)),
    );
    expect(rows).toHaveLength(2);
    expect(rows).toEqual(expect.arrayContaining([[{ id: 1 }], [{ id: 2 }]]));
  });

  test('JSON Schema types become exact column types', async () => {
    const warehouse = await server.database();
    const formats = Object.fromEntries(
      ['date-time', 'date', 'uuid'].map((format) => [format, { type: 'string', format }]),
    );
    const kinds = Object.fromEntries(
      ['number', 'boolean', 'string', 'object', 'array'].map((type) => [type, { type }]),
    );
    const script = [schema({ id: { type: 'integer' }, ...kinds, ...formats }), record(1)];
    await workplace({}, { warehouse }).run({ tap: tap(script), keep: { load: 's', from: 'tap' } });
    const columns = await psql(
      warehouse,
      `select udt_name from information_schema.columns where table_name = 't' order by ordinal_position`,
    );
    expect(columns.map(({ udt_name }) => udt_name)).toEqual([
      'int8',
      'numeric',
      'bool',
      'text',
      'jsonb',
      'jsonb',
      'timestamptz',
      'date',
      'uuid',
    ]);
  });
});
