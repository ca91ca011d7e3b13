import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { AccessError, ConnectionError } from 'rowsmith';
import {
  childName,
  DuckDbApp,
  ExtractionOutput,
  ExtractionTaskInput,
  Handler,
  MySqlApp,
  PostgresApp,
  readSqlFiles,
  SqliteApp,
} from 'rowsmith/catalog';
import { runStep } from 'rowsmith/testing';
import { describe, expect, test } from 'vitest';
import { mysqlDialect, POSTGRES } from '../../src/connectors/databases/dialect.js';
import { fillFilters, filterRegex } from '../../src/packs/catalog/app/filters.js';
import ManualApp from '../fixtures/postgres-app.js';
import { inDuckdb, inSqlite } from '../support/database-files.js';
import { folder, jsonLines, ROOT } from '../support/folder.js';
import { hasMariadb, useMariadb } from '../support/mariadb.js';
import { hasPostgres, psql, usePostgres } from '../support/postgres.js';
import { freePort } from '../support/servers.js';

const C = 'default/test/1';
const ODD = `it's "a/b" 表`;
const ODD_QUOTED = `"it's ""a/b"" 表"`;

/** Every entity by its qualified name, after checking that none repeats and that every reference resolves. */
function entitiesIn(root, { checksTypes = true } = {}) {
  const files = readdirSync(join(root, 'transformed'), { recursive: true }).filter((file) => file.endsWith('.json'));
  const all = files.flatMap((file) => jsonLines(readFileSync(join(root, 'transformed', file), 'utf8')));
  const byName = new Map(all.map((entity) => [entity.attributes.qualifiedName, entity]));
  expect(byName.size).toBe(all.length);
  for (const [key, value] of all.flatMap((entity) =>
    Object.entries({ ...entity.attributes, ...entity.relationshipAttributes }),
  )) {
    const target = /(?<!connection)QualifiedName$/.test(key) ? value : value?.uniqueAttributes?.qualifiedName;
    if (target) expect(byName.has(target), `${key} ${target}`).toBe(true);
    if (value?.typeName && checksTypes) expect(byName.get(target)?.typeName, `${key} ${target}`).toBe(value.typeName);
  }
  return byName;
}

async function crawl(app, credentials, input = {}, options = {}) {
  const outputPath = folder().path();
  const result = await app.run({ credentials, outputPath, connectionQualifiedName: C, ...input });
  const entities = entitiesIn(outputPath, options);
  const at = (...names) => entities.get(names.reduce(childName, C));
  const named = (typeName) =>
    [...entities.values()].filter((entity) => entity.typeName === typeName).map(({ attributes }) => attributes.name);
  return { result, entities, at, named };
}

describe('filters', () => {
  test.each([
    ['', undefined],
    ['{}', undefined],
    [{ '^db$': ['^a$', 'b'] }, '^db\\.a$|^db\\.b$'],
    ['{"db": []}', '^db\\..*$'],
    [{ db: '*' }, '^db\\..*$'],
    [{ db: ['*'] }, '^db\\..*$'],
    [{ db: { s: { t: [] } } }, '^db\\.s$'],
    [{ db: ['a|b'] }, '^db\\.(a|b)$'],
    [['a'], '^.*\\.a$'],
    ['"A","B"', 'A|B'],
    ['^(?:cdl)', '^(?:cdl)'],
    ['[ab]c', '[ab]c'],
  ])('%j', (filter, regex) => expect(filterRegex(filter)).toBe(regex));

  test('malformed JSON is named as such', () => expect(() => filterRegex('{"db": [')).toThrow(/not valid JSON/));

  test('a value is only ever the content of a string', () => {
    const filters = {
      includeFilter: "a'*/\n{exclude_views}\\",
      excludeFilter: { x: [], y: ['s'] },
      tempTableRegex: "t'",
    };
    const sql =
      "/* {normalized_include_regex} */ '{normalized_include_regex}' {exclude_databases} {other} {temp_table_regex_sql}";
    expect(fillFilters(POSTGRES, sql, filters, "and n !~ '{exclude_table_regex}'")).toBe(
      "/* {normalized_include_regex} */ 'a''*/\n{exclude_views}\\' '^(x)$' {other} and n !~ 't'''\n",
    );
    expect(fillFilters(mysqlDialect(true), "'{normalized_include_regex}'", filters)).toBe(
      "'a''*/\n{exclude_views}\\\\'",
    );
    expect(() => fillFilters(POSTGRES, '$$ {normalized_include_regex} $$', filters)).toThrow(/plain single quotes/);
  });
});

test('readSqlFiles reads a tree of files', () => {
  const root = folder({ 'sql/fetch_tables.sql': ' select 1\n', 'sql/more/b.sql': 'select 2', 'sql/c.txt': '' }).path(
    'sql',
  );
  expect(Object.fromEntries(readSqlFiles(root))).toEqual({ FETCH_TABLES: 'select 1', B: 'select 2' });
});

describe.skipIf(!hasPostgres)('PostgreSQL', () => {
  const server = usePostgres();
  const SHOP = `
    create schema sales; create schema atlan_dev;
    create table sales.customer (id int primary key, name text);
    create table atlan_dev.tmp_1 (id int);
    create view sales.names as select name from sales.customer;
    create procedure sales.tidy(n int) language sql as 'select 1';
    create procedure sales.tidy(t text) language sql as 'select 2';`;
  const fields = (url, more = {}) => ({
    username: 'postgres',
    host: '127.0.0.1',
    port: server.port,
    database: url.split('/').at(-1),
    ...more,
  });
  const includeFilter = ['sales', 'atlan_dev'];

  test("the manual's app runs, and uploads with checksums", async () => {
    const credentials = fields(await server.database(SHOP));
    const destination = folder();
    const input = { includeFilter, connectionName: 'dev', uploadTo: destination.path() };
    const { result, at, named, entities } = await crawl(new ManualApp(), credentials, input, { checksTypes: false });
    const schemaQn = `${C}/${credentials.database}/sales`;
    expect(result).toMatchObject({
      schemasExtracted: 2,
      tablesExtracted: 3,
      columnsExtracted: 4,
      viewsExtracted: 1,
      filesUploaded: 6,
    });
    expect(at(credentials.database, 'sales', 'customer')).toEqual({
      typeName: 'Table',
      attributes: {
        name: 'customer',
        qualifiedName: `${schemaQn}/customer`,
        connectionName: 'dev',
        databaseName: credentials.database,
        databaseQualifiedName: `${C}/${credentials.database}`,
        schemaName: 'sales',
        schemaQualifiedName: schemaQn,
      },
      relationshipAttributes: {
        atlanSchema: { typeName: 'Schema', qualifiedName: schemaQn, uniqueAttributes: { qualifiedName: schemaQn } },
      },
    });
    expect(named('View')).toEqual(['names']);
    expect(entities.get(`${schemaQn}/_procedures_/tidy#2`).attributes.definition).toBe('select 2');
    const key = 'transformed/column/entities.json';
    expect(destination.read(`${key}.sha256`)).toBe(createHash('sha256').update(destination.read(key)).digest('hex'));
  });

  test('an overridden run pages by schema, and starts afresh each time', async () => {
    class Paged extends ManualApp {
      async run(input) {
        const taskInput = this.buildTaskInput(ExtractionTaskInput, input);
        await this.extractDatabases(taskInput);
        await this.extractSchemas(taskInput);
        for (const schema of input.includeFilter) await this.extractTables({ ...taskInput, includeFilter: [schema] });
        await Promise.all([
          this.transformDatabases(taskInput),
          this.transformSchemas(taskInput),
          this.transformTables(taskInput),
        ]);
        await this.upload(taskInput);
        return new ExtractionOutput({ outputPath: taskInput.outputPath });
      }
    }
    const [app, outputPath, credentials] = [new Paged(), folder().path(), await server.database(SHOP)];
    await app.run({ credentials, output_path: outputPath, metadata: { 'include-filter': includeFilter } });
    expect(entitiesIn(outputPath).size).toBe(6);
    await app.run({ credentials, outputPath, includeFilter: ['atlan_dev'] });
    expect(entitiesIn(outputPath).size).toBe(3);
  });

  test('the ready app', async () => {
    const url = await server.database(`${SHOP}
      create schema "a/b";
      create table "a/b".${ODD_QUOTED} (
        "列/1" int primary key references sales.customer, price numeric(10,2) not null default 0, code varchar(8));
      comment on column "a/b".${ODD_QUOTED}.price is 'Цена';
      create table sales.event (id int, day date, primary key (id, day)) partition by range (day);
      create table "a/b".y24 partition of sales.event for values from ('2024-01-01') to ('2025-01-01') partition by hash (id);
      create table sales.y24a partition of "a/b".y24 for values with (modulus 1, remainder 0);
      create table sales.note (id int, day date, foreign key (id, day) references sales.event);
      create materialized view sales.totals as select count(*) as n from sales.customer;
      create function sales.f(a numeric, b int) returns int language sql as 'select 1';
      create function sales.f() returns table (n int) language sql as 'select 1';
      create function sales.customer() returns int language sql as 'select 1';
      create procedure "a/b".tidy() language sql as 'select 1';
      create view "a/b"._procedures_ as select 1 as tidy;
      insert into sales.customer values (1), (2); analyze sales.customer`);
    const db = url.split('/').at(-1);
    const { at, named } = await crawl(new PostgresApp(), url);
    expect(at(db, 'a/b', ODD, '列/1').attributes).toMatchObject({
      isPrimary: true,
      isForeign: true,
      foreignKeyFrom: { uniqueAttributes: { qualifiedName: `${C}/${db}/sales/customer/id` } },
    });
    expect(at(db, 'a/b', ODD, 'price').attributes).toMatchObject({
      description: 'Цена',
      defaultValue: '0',
      precision: 10,
      numericScale: 2,
      isNullable: false,
    });
    expect(at(db, 'a/b', ODD, 'code').attributes.maxLength).toBe(8);
    expect(at(db, 'sales', 'customer').attributes).toMatchObject({ rowCount: 2, columnCount: 2 });
    expect(at(db, 'sales', 'event').attributes).toMatchObject({
      isPartitioned: true,
      partitionStrategy: 'RANGE',
      partitionCount: 1,
    });
    expect(at(db, 'sales', 'event', 'day').attributes).toMatchObject({ isPartition: true, partitionOrder: 1 });
    expect(at(db, 'sales', 'y24a').attributes.parentTable.typeName).toBe('TablePartition');
    expect(at(db, 'sales', 'note', 'id').customAttributes.references).toBe('sales.event(id)');
    expect(at(db, 'sales', 'totals', 'n').attributes.materialisedView.typeName).toBe('MaterialisedView');
    expect(at(db, 'sales', 'names').attributes.definition).toMatch(/^CREATE OR REPLACE VIEW sales.names AS SELECT/);
    expect(at(db, 'sales', 'f(numeric, integer)').attributes.functionArguments).toEqual(['a numeric', 'b integer']);
    expect([named('Function').length, named('Procedure').length]).toEqual([3, 3]);

    const narrowed = await crawl(new PostgresApp(), url, {
      excludeFilter: { '^dev$': [], [db]: ['sales', "x' or '1'='1"] },
      tempTableRegex: '^tmp_',
    });
    expect(narrowed.named('Schema')).toEqual(['a/b', 'atlan_dev', 'public']);
    expect(narrowed.named('Table')).toEqual([ODD]);
  });

  test('each way of failing to connect has its own message, and a password is tried once', async () => {
    const url = await server.database(`create user reader password 'my pass/word'`);
    const attempt = (credentials) => crawl(new PostgresApp(), credentials).catch((error) => error);
    const login = fields(url, { username: 'reader', password: 'my pass/word' });
    expect((await attempt(login)).result.success).toBe(true);
    await psql(url, `revoke connect on database ${login.database} from public`);
    const errors = [
      await attempt({ ...login, password: 'wrong-one' }),
      await attempt({ ...login, port: await freePort() }),
      await attempt(login),
    ];
    expect(errors.map((error) => error.constructor)).toEqual([AccessError, ConnectionError, AccessError]);
    expect(errors.map(({ message }) => message).join('\n')).toMatch(
      /refused the login.*\n.*out of reach.*\n.*privilege is missing/,
    );
    expect(errors.map(({ message }) => message).join()).not.toMatch(/wrong-one|pass\/word/);
    expect(readFileSync(join(server.folder, 'log'), 'utf8').match(/password authentication failed/g)).toHaveLength(1);
  });

  test('Handler', async () => {
    const credentials = Object.entries(fields(await server.database(SHOP))).map(([key, value]) => ({ key, value }));
    const handler = new Handler({ app: new PostgresApp() });
    const refused = server.url('postgres', 'nobody:not-this');
    expect((await handler.testAuth({ credentials })).status).toBe('success');
    expect((await handler.testAuth({ credentials: refused })).status).toBe('invalid_credentials');
    expect((await handler.preflightCheck({ credentials })).status).toBe('ready');
    expect(
      (await handler.preflightCheck({ credentials, connectionConfig: { 'include-filter': ['public'] } })).status,
    ).toBe('partial');
    expect(await handler.preflightCheck({ credentials: refused })).toMatchObject({
      status: 'not_ready',
      checks: [{ passed: false }],
    });
    expect((await handler.fetchMetadata({ credentials })).map((row) => row.TABLE_SCHEMA)).toEqual([
      'atlan_dev',
      'public',
      'sales',
    ]);
  });

  test("when the tables' transform fails, retry finishes with the database switched off", async () => {
    const project = folder({
      'manual.ts': readFileSync(join(ROOT, 'test/fixtures/postgres-app.ts')),
      'app.ts': `
        import { existsSync } from 'node:fs';
        import Manual from './manual.ts';
        export default class extends Manual {
          retry = { attempts: 1, delay: 0, maxDelay: 0 };
          mapTable(record, qn) {
            if (record.table_name === 'customer' && !existsSync('mended')) throw new Error('no owner');
            return super.mapTable(record, qn);
          }
        }`,
    });
    const url = (await server.database(SHOP)).replace('postgres@', 'postgres:unused-secret@');
    const failed = await project.run(
      'crawl',
      url,
      '--app',
      'app.ts',
      '--output',
      'out',
      '--include-filter',
      '["sales"]',
    );
    expect(failed.code).toBe(1);
    expect(failed.stderr).toMatch(/raw\/table\/records.json:\d: mapTable failed on .*table_name "customer": no owner/);
    const columnsWritten = () => statSync(project.path('out/transformed/column/entities.json')).mtimeMs;
    const before = columnsWritten();
    server.stop();
    try {
      project.write({ mended: '' });
      await project.ok('retry');
    } finally {
      server.start();
    }
    expect(columnsWritten()).toBe(before);
    expect(entitiesIn(project.path('out'), { checksTypes: false }).size).toBe(9);
  });
});

describe.skipIf(!hasMariadb)('MariaDB', () => {
  const server = useMariadb();

  test('the ready app', async () => {
    const db = await server.database(`
      create table customer (id int primary key auto_increment) comment 'Клиенты';
      create table Customer (other int);
      create table \`${ODD}\` (\`列/1\` int primary key, code varchar(8) default 'x' comment 'note', foreign key (\`列/1\`) references customer (ID));
      create table event (id int) partition by hash (id) partitions 3;
      create view ids as select id from customer;
      create procedure tidy() select 1;
      create view _procedures_ as select 1 as tidy;
      create function customer(a decimal(10,2), b int) returns int deterministic return 1`);
    const { at, named } = await crawl(new MySqlApp(), server.url(db));
    expect(at('def', db, ODD, '列/1').attributes).toMatchObject({
      isPrimary: true,
      isForeign: true,
      foreignKeyFrom: { typeName: 'Column' },
    });
    expect(at('def', db, ODD, 'code').attributes).toMatchObject({
      defaultValue: "'x'",
      description: 'note',
      maxLength: 8,
    });
    expect(at('def', db, 'customer').attributes).toMatchObject({ description: 'Клиенты', columnCount: 1 });
    expect(at('def', db, 'event').attributes).toMatchObject({ isPartitioned: true, partitionCount: 3 });
    expect(at('def', db, 'ids').attributes.definition).toContain('select');
    expect([...named('Function'), ...named('Procedure')]).toEqual(['customer', 'tidy']);
    const narrowed = await crawl(new MySqlApp(), server.url(), {
      includeFilter: { def: [db, "\\\\' or 1=1 -- "] },
      tempTableRegex: '^cust|^ev',
    });
    expect(narrowed.named('Table')).toEqual(['Customer', ODD]);
  });

  test('each way of failing to connect has its own message', async () => {
    const db = await server.database("create user reader identified by 'right-one'");
    const messageOf = (url) => crawl(new MySqlApp(), url).catch((error) => error.message);
    expect(await messageOf(server.url(db, 'reader:wrong-one'))).toMatch(/refused the login/);
    expect(await messageOf(server.url(db, 'reader:right-one'))).toMatch(/privilege is missing/);
    expect(await messageOf(`mysql://reader:right-one@127.0.0.1:${await freePort()}`)).toMatch(/out of reach/);
  });
});

describe.each([
  ['SQLite', SqliteApp, inSqlite, 'main'],
  ['DuckDB', DuckDbApp, inDuckdb, 'shop'],
])('%s', (_, App, make, db) => {
  test('the ready app', async () => {
    const path = await make(
      folder().path('shop.db'),
      `create table customer (id int primary key, n int not null default 5);
      create table ${ODD_QUOTED} ("列/1" int references CUSTOMER);
      create view ids as select id from customer;
      ${App === DuckDbApp ? 'create macro twice(a) as a * 2, (a, b) as a * b' : ''}`,
    );
    const { at, named } = await crawl(new App(), { database: path }, { includeFilter: `^(?:none)$|^${db}\\.main$` });
    expect(at(db, 'main', ODD, '列/1').attributes.foreignKeyFrom.uniqueAttributes.qualifiedName).toBe(
      `${C}/${db}/main/customer/id`,
    );
    expect(at(db, 'main', 'customer', 'n').attributes).toMatchObject({
      order: 2,
      isNullable: false,
      defaultValue: '5',
    });
    expect(at(db, 'main', 'ids').attributes.definition).toMatch(/^create view ids/i);
    expect(named('Function')).toHaveLength(App === DuckDbApp ? 2 : 0);
    expect((await crawl(new App(), path, { tempTableRegex: '^ids$|tomer' })).named('Table')).toEqual([ODD]);
    expect((await crawl(new App(), path, { excludeFilter: ['main'] })).entities.size).toBe(1);
  });
});

test('the example says what changed since yesterday', async () => {
  const project = folder();
  await project.ok('init', '--example', 'catalog');
  await project.ok('run');
  inSqlite(
    project.path('data/shop.sqlite'),
    'alter table customer add column phone text; alter table customer drop column fax',
  );
  await project.ok('run');
  expect(project.read('out/changes.csv').trim().split('\n').slice(1)).toEqual([
    'changed,Table,default/sqlite/1/main/main/customer,,',
    'dropped,Column,default/sqlite/1/main/main/customer/fax,TEXT,',
    'added,Column,default/sqlite/1/main/main/customer/phone,,TEXT',
  ]);
});

test('a broken view, or a table whose module is missing, does not stop the crawl of a SQLite file', async () => {
  const project = folder();
  inSqlite(
    project.path('a.db'),
    `create table t (n); create view broken as select * from gone; create view v as select n from t;
     pragma writable_schema = on;
     insert into sqlite_schema values ('table', 'geo', 'geo', 0, 'create virtual table geo using elsewhere (x)')`,
  );
  const { rows } = await runStep({ crawl: 'a.db' }, [], { directory: project.path() });
  const names = rows.map(({ qualifiedName }) => qualifiedName.split('/main/main/')[1]).filter(Boolean);
  expect(names.sort()).toEqual(['broken', 'geo', 't', 't/n', 'v', 'v/n']);
});

test('a filter that matches no schema does not pass in silence', async () => {
  const place = folder();
  await inDuckdb(place.path('a.duckdb'), 'create schema "pay (eu)"; create table "pay (eu)".wages (id integer)');
  const crawling = (filter) => place.run('crawl', 'a.duckdb', '--output', 'out', '--exclude-filter', filter);
  expect(await crawling('["pay (eu)"]')).toMatchObject({ code: 2, stderr: expect.stringContaining('name itself') });
  expect(place.has('out/transformed/table')).toBe(false);
  expect(await crawling('["pey"]')).toMatchObject({ code: 0, stderr: expect.stringContaining('matches no schema') });
});
