/** A PostgreSQL table of the common types. Rows 1 to 4 hold usual values, edge values of both signs, and nulls. */
const COLUMNS = {
  flag: ['boolean', 'true', 'false', 'true'],
  small: ['smallint', '1', '32767', '-32768'],
  whole: ['integer', '2', '2147483647', '-2147483648'],
  big: ['bigint', '9007199254740993', '9223372036854775807', '-9223372036854775808'],
  price: ['numeric(30,10)', '1.50', '12345678901234567890.0123456789', '-0.0000000001'],
  amount: ['numeric', '0', '123456789012345678.901234567', '-1.5'],
  single: ['real', '0.1', '3.4e38', '-1.5'],
  wide: ['double precision', '0.1', '1.7976931348623157e308', '-5e-324'],
  note: ['text', '007', 'é "q", \\ 😀\n\t', ''],
  code: ['varchar(5)', 'a', ' b ', 'NULL'],
  day: ['date', '2024-02-29', '9999-12-31', '0001-01-01'],
  clock: ['time', '01:02:03', '23:59:59.999999', '00:00:00'],
  local: ['timestamp', '2024-03-01 10:00:00.000001', '9999-12-31 23:59:59.999999', '1969-12-31 23:59:59.999999'],
  instant: ['timestamptz', '2024-03-01 10:00:00.000001-05', '9999-12-30 23:59:59.999999+00', '1900-01-01 00:00+00'],
  tag: ['uuid', '0b6f4c1e-5a52-4d0e-9a41-7c3d2e1f0a11', 'ffffffff-ffff-ffff-ffff-ffffffffffff', null],
  doc: ['jsonb', '{"a": [1, null]}', '{"n": 9007199254740993}', '[]'],
  bytes: ['bytea', '\\x00ff', '\\x0a', '\\x'],
  mood: ['mood', 'calm', 'cross', 'calm'],
};

export const EVERY_COLUMN = ['id', ...Object.keys(COLUMNS)];

/** Adds the four rows, with ids after `base`. */
export function everyValue(base = 0) {
  const row = (place: number) => [
    base + place,
    ...Object.values(COLUMNS).map((column) => ((column[place] ?? null) === null ? 'null' : `'${column[place]}'`)),
  ];
  return `insert into item values ${[1, 2, 3, 4].map((place) => `(${row(place)})`)};`;
}

export const EVERY_TYPE = `
  create type mood as enum ('calm', 'cross');
  create table item (id int primary key, ${Object.entries(COLUMNS).map(([name, [type]]) => `${name} ${type}`)});
  ${everyValue()}`;

/** The cells of a warehouse table that differ from those of `expected`, as `id.column: found`. */
export async function differences(place, table: string, expected: string, columns = EVERY_COLUMN) {
  const value = (table: string, name: string) => (name === 'doc' ? `json(${table}.doc)` : `${table}.${name}`);
  const cells = columns.map(
    (name) => `
      select id || '.${name}: ' || coalesce(cast(found.${name} as varchar), 'null') as cell
      from ${table} as found full join ${expected} as wanted using (id)
      where ${value('found', name)} is distinct from ${value('wanted', name)}`,
  );
  return (await place.query(`${cells.join(' union all ')} order by 1`)).map(({ cell }) => cell);
}
