import fc from 'fast-check';
import pg from 'pg';
import { describe, expect, test } from 'vitest';
import { engine } from '../../src/engine/duckdb/session.js';
import { parseSqlFile } from '../../src/models/derive/sql-file.js';
import { codeOnly, DUCKDB_LEXIS, mysqlLexis, POSTGRES_LEXIS, SQLITE_LEXIS, tokensOf } from '../../src/sql/lexer.js';
import { literals } from '../../src/sql/quote.js';
import { splitStatements } from '../../src/sql/split.js';
import { hasPostgres, usePostgres } from '../support/postgres.js';
import { runs } from '../support/random.js';
import { onBothWarehouses } from '../support/warehouses.js';

const INSIDE = [
  ';',
  ';select 2',
  ' ',
  '\n',
  '\r',
  '\u2028x',
  "'",
  "''",
  '"',
  '\\',
  '$$',
  '$a$',
  '--',
  '/*',
  '*/',
  '/',
  '*',
  'e',
];
const inside = fc.array(fc.constantFrom(...INSIDE), { maxLength: 4 }).map((parts) => parts.join(''));
const within = (...pairs: string[][]) =>
  fc.tuple(fc.constantFrom(...pairs), inside).map(([[open, close], text]) => open + text + close);
const comment = within(['/*', '*/'], ['/*/*', '*/*/'], ['/* /* /* */', '*/ ; */'], ['--', '\n'], ['--', '\r']);
const gap = fc.oneof(fc.constant(' '), comment);
const value = fc.oneof(
  within(["'", "'"], ["e'", "'"], ["E'a'\n'", "'"], ['$$', '$$'], ['$a$', '$a$'], ['$é$', '$é$'], ['1 as "n', '"']),
  fc.constantFrom('1 as a$a$', '1 as é$$', "name'\\'"),
);
const statement = fc.tuple(gap, gap, value, gap).map(([a, b, item, c]) => `${a}select ${b}${item}${c}`);

/** Scripts that are about as often sound as broken. The database says which. */
const SCRIPTS = fc.sample(
  fc.array(statement, { minLength: 1, maxLength: 3 }).map((statements) => statements.join(';')),
  runs(2000),
);

/** `read` gives, for each text, what the database makes of each of its statements, or undefined if it refuses it. */
async function expectAgreement(lexis, read: (texts: string[]) => Promise<(unknown[] | undefined)[]>) {
  const wholes = await read(SCRIPTS);
  const sound = SCRIPTS.map((script, index) => ({ script, whole: wholes[index] })).filter(({ whole }) => whole);
  expect(sound.length).toBeGreaterThan(SCRIPTS.length / 5);
  const cut = sound.map(({ script }) => splitStatements(script, lexis).map(({ text }) => text));
  const pieces = await read(cut.flat());
  for (const [index, { script, whole }] of sound.entries()) {
    expect(pieces.splice(0, cut[index].length), JSON.stringify(script)).toEqual(whole.map((one) => [one]));
    expect(tokensOf(script, lexis).map(({ kind }) => kind)).not.toContain('unclosed');
  }
}

test('scripts are cut where DuckDB cuts them', () =>
  expectAgreement(DUCKDB_LEXIS, async (texts) => {
    const rows = await engine.rows(`select json_serialize_sql(unnest([${literals(texts)}]))::varchar as tree`);
    const unplaced = (key, part) => (key.includes('location') ? undefined : part);
    return rows.map(({ tree }) => JSON.parse(tree, unplaced).statements);
  }));

describe.skipIf(!hasPostgres)('PostgreSQL', () => {
  const server = usePostgres({ escape_string_warning: 'off' });

  test('scripts are cut where it cuts them', async () => {
    const client = new pg.Client(server.url());
    await client.connect();
    await expectAgreement(POSTGRES_LEXIS, async (texts) => {
      const read = [];
      for (const text of texts) {
        const results = await client.query(text).catch(() => undefined);
        read.push(
          results &&
            [results]
              .flat()
              .filter(({ command }) => command)
              .map(({ rows }) => rows),
        );
      }
      return read;
    }).finally(() => client.end());
  });
});

test.each([
  [SQLITE_LEXIS, "[a;] `;` '\\'; /* /* */; --\r;", "'''' ''' ''';         ;     "],
  [mysqlLexis(true), '\'\\\';\' "\\";"; 1--1; #;\n/* /* */;', "''''' '''''; 1--1;   \n        ;"],
  [mysqlLexis(false), "'\\'; -- ;", "''';     "],
])('other dialects have quotes and comments of their own: %#', (lexis, sql, code) => {
  expect(codeOnly(sql, lexis)).toBe(code);
});

test('a blank line ends a derived statement only outside comments', () => {
  const sql =
    'create table a as select 1 /* /* */\n\ndrop table b */\n-- note\n\n-- note\ncreate table c as\n-- note\nanalyze';
  expect(parseSqlFile(sql, 'a.sql').statements.map(({ line }) => line)).toEqual([1, 7]);
});

onBothWarehouses((open, isPostgres) => {
  test('a statement inside a comment never runs', async () => {
    const warehouse = await open();
    await warehouse.load([{ id: 1 }, { id: 2 }], 's.t');
    const count = 'select count(*) from s.t';
    expect(await warehouse.values(`/* a /* b /* c */ */ delete from s.t; */ ${count};`)).toEqual([[2]]);
    await expect(warehouse.sql('/* never closed; delete from s.t;')).rejects.toThrow('unterminated /* comment');
    expect(await warehouse.values(count)).toEqual([[2]]);
  });

  if (isPostgres)
    test("a function's atomic body is one statement", async () => {
      const body = 'begin atomic select 1; select case when true then 2 end; end';
      expect(await (await open()).values(`create function two() returns int ${body}; select two()`)).toEqual([[2]]);
    });
});
