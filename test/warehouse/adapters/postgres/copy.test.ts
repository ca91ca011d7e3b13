import { describe, expect, test } from 'vitest';
import { withPostgres } from '../../../../src/connectors/postgres/connection.js';
import { describe as bind } from '../../../../src/engine/frame/relation.js';
import { withScope } from '../../../../src/support/scope.js';
import { BinaryRows, binaryField } from '../../../../src/warehouse/adapters/postgres/binary-rows.js';
import { copyInto } from '../../../../src/warehouse/adapters/postgres/copy.js';
import { hasPostgres, useSharedPostgres } from '../../../support/postgres.js';

const TIMES = ['infinity', '-infinity', '1999-12-31 23:59:59.999999', '0044-03-15 (BC) 01:02:03', '294246-12-31'];
const WHOLE = ['0', '-1', '-4294967296', '4294967296', '9007199254740991', '-9007199254740993'];

/** A column's type, DuckDB's type, and values. */
const CASES: [string, string, string[]][] = [
  ['boolean', 'boolean', ['true', 'false']],
  ['smallint', 'smallint', ['-32768', '32767']],
  ['integer', 'integer', ['-2147483648', '2147483647']],
  ['bigint', 'bigint', [...WHOLE, '-9223372036854775808', '9223372036854775807']],
  ['real', 'float', ['0.1', '-0', '1e-45', '3.4028235e38', '7.038531e-26', 'inf', '-inf', 'nan']],
  ['float8', 'double', ['0.1', '-0', '5e-324', '1.7976931348623157e308', 'inf', '-inf', 'nan', '-nan']],
  ['numeric', 'decimal(18,5)', ['0', '-0.00001', '10000', '1234.5', '-1234567890123.45678']],
  ['numeric', 'decimal(38,38)', ['0', `-0.${'9'.repeat(38)}`, `0.${'0'.repeat(37)}1`]],
  ['numeric', 'hugeint', [...WHOLE, '170141183460469231731687303715884105727']],
  ['numeric(6,1)', 'decimal(4,0)', ['1000']],
  ['date', 'date', [...TIMES, '2000-01-01', '5874897-12-31']],
  ['timestamp', 'timestamp', TIMES],
  ['timestamptz', 'timestamptz', TIMES],
  ['uuid', 'uuid', ['00000000-0000-0000-0000-000000000000', 'f0e1d2c3-b4a5-4697-8879-6a5b4c3d2e1f']],
  ['text', 'varchar', ['', ',', '\n', '\r\n', '"', '\\.', '\\N', '#', '\uFEFF東京😀', ' 1,2\n'.repeat(99), 'a\0b\0']],
  ['jsonb', 'json', ['null', '{"a,": [1.10,\n"\\u0000", "\\\\u0000"]}']],
];

describe.skipIf(!hasPostgres)('copying into PostgreSQL', () => {
  const server = useSharedPostgres();

  test('every value arrives in binary as it does when the server parses it', async () => {
    await withScope({}, async () =>
      withPostgres(await server.database(), async (postgres) => {
        for (const [index, [type, own, values]] of CASES.entries()) {
          const texts = values.map((value) => `decode(unhex('${Buffer.from(value).toString('hex')}'))`);
          const rows = await bind(`select cast(unnest([${texts}, null]) as ${own}) as v`);
          // A domain is sent as text.
          await postgres.run(`create domain d${index} as ${type};
            create table sent${index} (v ${type}); create table parsed${index} (v d${index})`);
          const results = [];
          for (const table of [`sent${index}`, `parsed${index}`])
            results.push([await copyInto(postgres, table, rows), await postgres.rows(`select v::text from ${table}`)]);
          expect(results[0], own).toEqual(results[1]);
          expect(results[0][1]).toHaveLength(values.length + 1);
        }
      }),
    );
  });
});

test('binary rows are the same wherever their input is cut', async () => {
  const input = Buffer.from('3,a\0\n,-12.5\n,,\n0,,7\n');
  const convert = async (...chunks: Buffer[]) => {
    const rows = new BinaryRows([binaryField('VARCHAR', 25), binaryField('DECIMAL(4,1)', 1700)]);
    const parts = [];
    for await (const part of rows.converted(chunks)) parts.push(part);
    return [Buffer.concat(parts).subarray(19).toString('hex'), rows.nuls];
  };
  const expected = [
    '0002 00000005 61e290800a 0000000c 0002 0000 4000 0001 000c 1388',
    '0002 ffffffff ffffffff',
    '0002 00000000 0000000a 0001 0000 0000 0000 0007',
    'ffff',
  ];
  for (let cut = 0; cut <= input.length; cut++)
    expect(await convert(input.subarray(0, cut), input.subarray(cut))).toEqual([
      expected.join('').replaceAll(' ', ''),
      1,
    ]);
});
