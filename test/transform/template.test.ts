import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { Frame, getYamlQueryTemplatePathMappings, QueryBasedTransformer } from 'rowsmith';
import { runStep } from 'rowsmith/testing';
import { describe, expect, test } from 'vitest';
import { rootedAt } from '../../src/engine/frame/relation.js';
import { parseJson } from '../../src/engine/json/text.js';
import { folder, jsonLines, ROOT } from '../support/folder.js';
import { runs } from '../support/random.js';

const C = 'default/postgres/1700000000';
const vars = {
  connector_name: 'postgres',
  tenant_id: 'default',
  workflow_id: 'wf-1',
  workflow_run_id: 'run-1',
  connection_qualified_name: C,
  connection_name: 'dev',
};

const apply = (yaml, rows) =>
  runStep({ template: 't.yaml' }, [rows], { vars, directory: folder({ 't.yaml': yaml }).path() });
const leaf = (query) => `columns:\n  id: id\n  out:\n    source_query: ${JSON.stringify(query)}\n`;
const outOf = async (query, row = {}) => (await apply(leaf(query), [{ id: 1, ...row }])).rows[0].out;
const builtIn = async (type, rows) => (await runStep({ template: type }, [rows], { vars })).rows;

describe('recorded cases', () => {
  const cases = join(ROOT, 'test/cases/templates');
  test.each(readdirSync(cases))('%s', async (name) => {
    const input = Frame.fromFile(join(cases, name, 'input.jsonl'), { inferTypes: false });
    const { rows } = await runStep({ template: 'template.yaml' }, [input], { vars, directory: join(cases, name) });
    const expected = readFileSync(join(cases, name, 'expected.jsonl'), 'utf8')
      .split('\n')
      .filter(Boolean);
    expect(rows).toStrictEqual(expected.map((line) => parseJson(line)));
  });
});

describe('expressions', () => {
  test('of two columns that differ only by case, a name is the one that it spells', async () => {
    const row = { code: 'a', CODE: 'B' };
    expect([await outOf('CODE', row), await outOf('code || CODE', row)]).toEqual(['B', 'aB']);
  });

  test.each([
    ["concat('é,(', concat(a, ')'), list_extract([1, 2], 2) /* , */, a || 'z')", 'é,(x)2xz'],
    ['concat(id)', '1'],
    ['concat(id, id)', '11'],
    ["'p' || a || 'q'", 'pxq'],
    ['upper(A) -- shout', 'X'],
    ['tenant_id.upper()', 'DEFAULT'],
    ['list_transform([1], lambda id: id + 1)', [2]],
    ['list_transform([1], id -> id + 1)', [2]],
    ["list_reduce(list_filter([1, 2, 3], n -> n > id), (p, q) -> p * q) || 'é'", '6é'],
    ['list_transform([[1]], l -> list_transform(l, n -> n + id))', [[2]]],
    ['[1, 2].list_transform(n -> n + id)', [2, 3]],
    ["split(a, ',').list_filter(part -> part = a or false)", ['x']],
    ["(doc -> 'k')::int", 7],
    ["'it''s'", "it's"],
    ["'it's'", "it's"],
    ['[n * id for n in [1, 2] if n > 1]', [2]],
    ['doc.k', 7],
    ["doc ->> 'k'", '7'],
    ['substring(empty, 1, 3)', null],
    ['coalesce(empty, 0)', 0],
    ['FALSE', false],
    ['a\n', 'x'],
    ['unit price', 2],
    ['"unit price" * 2', 4],
    ["current_date > date '2020-01-01'", true],
  ])('%s', async (query, wanted) => {
    expect(await outOf(query, { a: 'x', empty: null, doc: { k: 7 }, 'unit price': 2 })).toEqual(wanted);
  });

  test("dialect: duckdb keeps DuckDB's concat and regexp_replace", async () => {
    const yaml = "dialect: duckdb\ncolumns:\n  c: concat(a, b)\n  r: regexp_replace(a, 'x', 'y')\n  s: substr(a, 2)";
    expect(await apply(yaml, [{ a: 'xx', b: null }])).toMatchObject({
      rows: [{ c: 'xx', r: 'yx', s: 'x' }],
      warnings: [],
    });
  });

  test.each(['substr(a, 1, 1)', "split(a, ',')[1]", "regexp_replace(a, '(x)', '$1')"])(
    '%s is refused',
    async (query) => {
      await expect(apply(leaf(query), [{ id: 1, a: 'x' }])).rejects.toThrow(/t.yaml:4: .* on daft/);
    },
  );

  test('terms, earlier outputs, anchors and optional columns', async () => {
    const yaml = `
optional_columns: [note]
define: { twice: n * 2, place: row_number() over (order by n) }
columns:
  total: twice + 1
  one: &shared { next: total + 1, note: "coalesce(note, '-')" }
  two: { <<: *shared, place: place }`;
    const { rows } = await apply(yaml, [{ n: 2 }, { n: 1 }]);
    expect(rows.map((row) => row.total)).toEqual([5, 3]);
    expect(rows[0]).toEqual({ total: 5, one: { next: 6, note: '-' }, two: { next: 6, note: '-', place: 2 } });
  });

  test('any text passes through a constant, an attribute and a column unchanged', async () => {
    const project = folder();
    const texts = fc.string({ unit: fc.constantFrom(...`a'"\\$-/*;,()é東 `), minLength: 1 });
    const check = async (text) => {
      project.write({ 't.yaml': leaf(`concat('${text.replaceAll("'", "''")}', tenant_id, v)`) });
      const options = { vars: { tenant_id: text }, directory: project.path() };
      expect((await runStep({ template: 't.yaml' }, [[{ id: 1, v: text }]], options)).rows[0].out).toBe(text.repeat(3));
    };
    await fc.assert(fc.asyncProperty(texts, check), runs(15));
  });
});

describe('mistakes', () => {
  test.each([
    ["(select content from read_text('t.yaml'))", /cannot run a subquery/],
    ["json_serialize_plan('select 1')", /cannot call json_serialize_plan/],
    ['1; select 2', /not one SQL expression/],
    ["id from 't.yaml'", /not one SQL expression/],
    ['id, id + 1', /not one SQL expression/],
    ['columns(*)', /cannot use \*/],
    ['max(id)', /cannot aggregate or unnest/],
    ['unnest([1, 2])', /cannot aggregate or unnest/],
    ['count(*) over ()', /window function/],
    ['uper(id)', /uper\(id\).*does not exist/],
    ["cast('x' || id as int)", /cast\('x' \|\| id as int\).*Could not convert/],
  ])('%s is refused at its line', async (query, message) => {
    const error = await outOf(query).catch((thrown) => thrown);
    expect(error.message).toMatch(/t\.yaml:4: "out"/);
    expect(error.message).toMatch(message);
  });

  test('a misspelt column is suggested', async () => {
    const rows = [{ id: 1, table_name: 't' }];
    expect((await apply(leaf('upper(table_nme)'), rows)).warnings[0]).toMatch(/t.yaml:4: .*skipped.*mean "table_name"/);
    await expect(apply(`${leaf('upper(table_nme)')}    source_columns: [id]`, rows)).rejects.toMatchObject({
      message: expect.stringMatching(/t.yaml:4: .*no column "table_nme"/),
      hint: expect.stringContaining('"table_name"'),
    });
  });

  test.each([
    ['table: T', /needs "columns"/],
    ['columns:\n  a: {source_qury: id}', /t.yaml:2: "a" needs a source_query/],
    ['columns:\n  a: [id', /t.yaml:2/],
    ['columns:\n  a: id\n  A: id', /differ only by case/],
    ['columns:\n  a: nope', /every output is skipped/],
    ['columns: &c\n  a: *c', /holds itself/],
  ])('%j', (yaml, message) => expect(apply(yaml, [{ id: 1 }])).rejects.toThrow(message));

  test('names made from an unset connection are reported', async () => {
    const { warnings } = await runStep({ template: 'DATABASE' }, [[{ database_name: 'd' }]]);
    expect(warnings[0]).toContain('connection_qualified_name is not set');
  });

  test('what gives way is reported', async () => {
    const { rows, warnings } = await apply('columns:\n  a: 1\n  a.b: 2\n  a.b: tenant_id', [{ tenant_id: 'own' }]);
    expect(rows).toEqual([{ a: { b: 'default' } }]);
    expect(warnings.join()).toMatch(/hides.*repeated.*gives way to the group/);
  });
});

describe('built-in templates', () => {
  const table = { table_catalog: 'd', table_schema: 's', table_name: 't' };

  test('tables, views and partitions', async () => {
    const [plain, view, empty] = await builtIn('table', [
      { ...table, table_type: 'BASE TABLE', remarks: ' <b>a</b>\n b ' },
      { ...table, table_type: 'VIEW', view_definition: 'select 1' },
      { ...table, table_type: 'MATERIALIZED VIEW' },
    ]);
    expect(plain).toMatchObject({
      typeName: 'Table',
      attributes: { description: 'a b', atlanSchema: { uniqueAttributes: { qualifiedName: `${C}/d/s` } } },
    });
    expect(view.attributes.definition).toBe('CREATE OR REPLACE VIEW t AS select 1');
    expect(empty).toMatchObject({ typeName: 'MaterialisedView', attributes: { definition: null } });
    const [part] = await builtIn('TABLE', [
      { ...table, table_type: 'TABLE', is_partition: true, parent_table_name: 'p' },
    ]);
    expect(part).toMatchObject({
      typeName: 'TablePartition',
      attributes: {
        atlanSchema: null,
        parentTable: { typeName: 'Table', uniqueAttributes: { qualifiedName: `${C}/d/s/p` } },
      },
    });
  });

  test('a column refers to its one parent', async () => {
    const row = { ...table, column_name: 'c', remarks: null };
    const [own, viewed] = await builtIn('COLUMN', [
      { ...row, table_type: 'TABLE' },
      { ...row, table_type: 'VIEW' },
    ]);
    expect(own.attributes).toMatchObject({
      table: { typeName: 'Table' },
      view: null,
      tablePartition: null,
      description: null,
    });
    expect(viewed.attributes).toMatchObject({ table: null, tableName: null, viewQualifiedName: `${C}/d/s/t` });
  });

  test('slashes and overloads give distinct names, and other names stay', async () => {
    const schemas = await builtIn(
      'SCHEMA',
      ['a/b', 'a%2Fb'].map((schema_name) => ({ catalog_name: 'd', schema_name })),
    );
    expect(schemas.map((row) => row.attributes.qualifiedName)).toEqual([`${C}/d//a%2Fb`, `${C}/d/a%2Fb`]);
    const signatures = [
      ['f', '(a NUMBER(10,2), b TEXT)'],
      ['g', '()'],
      ['f', '()'],
    ];
    const functions = await builtIn(
      'FUNCTION',
      signatures.map(([function_name, argument_signature]) => ({
        function_catalog: 'd',
        function_schema: 's',
        function_name,
        argument_signature,
      })),
    );
    expect(functions.map(({ attributes }) => [attributes.qualifiedName, attributes.functionArguments])).toEqual([
      [`${C}/d/s/f(a NUMBER(10,2), b TEXT)`, ['a NUMBER(10,2)', 'b TEXT']],
      [`${C}/d/s/g`, []],
      [`${C}/d/s/f()`, []],
    ]);
    const [procedure] = await builtIn('EXTRAS-PROCEDURE', [
      { procedure_catalog: 'd', procedure_schema: 's', procedure_name: 'p' },
    ]);
    expect(procedure.attributes.qualifiedName).toBe(`${C}/d/s/_procedures_/p`);
  });
});

test('names that look like numbers stay apart, or are refused', async () => {
  const run = (names) => {
    const directory = folder({ 'a.csv': `database_name\n${names.join('\n')}\n` }).path();
    return runStep({ template: 'DATABASE' }, [Frame.fromFile(join(directory, 'a.csv'))], { vars });
  };
  const { rows } = await run(['01', '1']);
  expect(rows.map(({ attributes }) => attributes.qualifiedName)).toEqual([`${C}/01`, `${C}/1`]);
  await expect(run(['1.5', '1.50'])).rejects.toThrow('--column database_name=text');
});

describe('QueryBasedTransformer', () => {
  const transformer = new QueryBasedTransformer({ connectorName: 'postgresql-connector', tenantId: 'tenant-123' });
  const options = {
    workflowId: 'extract-tables',
    workflowRunId: 'run-001',
    connectionQualifiedName: 'tenant/postgresql/1',
    connectionName: 'production',
  };
  const row = {
    database_name: 'd',
    table_catalog: 'd',
    table_schema: 's',
    table_name: 't',
    table_type: 'VIEW',
    column_name: 'c',
  };
  const raw = Frame.fromRows([row]);
  const TEMPLATE = `
table: Table
columns:
  attributes:
    name:
      source_query: table_name
    qualifiedName:
      source_query: concat(connection_qualified_name, '/', table_catalog, '/', table_schema, '/', table_name)
      source_columns: [connection_qualified_name, table_catalog, table_schema, table_name]
  customAttributes:
    table_type:
      source_query: table_type
  typeName:
    source_query: |
      CASE
        WHEN table_type = 'VIEW' THEN 'View'
        ELSE 'Table'
      END
    source_columns: [table_type]
  status:
    source_query: "'ACTIVE'"`;
  const entity = {
    attributes: { name: 't', qualifiedName: 'tenant/postgresql/1/d/s/t' },
    customAttributes: { table_type: 'VIEW' },
    typeName: 'View',
    status: 'ACTIVE',
  };

  test.each([
    ['DATABASE', 'Database', 'd'],
    ['TABLE', 'View', 'd/s/t'],
    ['COLUMN', 'Column', 'd/s/t/c'],
  ])('%s by default', async (type, typeName, path) => {
    expect(await (await transformer.transformMetadata(type, raw, options)).toRows()).toMatchObject([
      {
        typeName,
        attributes: {
          qualifiedName: `tenant/postgresql/1/${path}`,
          connectorName: 'postgresql-connector',
          tenantId: 'tenant-123',
          connectionName: 'production',
          lastSyncRun: 'run-001',
        },
      },
    ]);
  });

  test('empty input gives null, and an unknown type an error', async () => {
    expect(await transformer.transformMetadata('TABLE', raw.head(0), options)).toBeNull();
    await expect(transformer.transformMetadata('TABEL', raw, options)).rejects.toMatchObject({
      hint: 'Did you mean "TABLE"?',
    });
  });

  test('a folder of templates must exist, and have one for each type', () => {
    const project = folder({ 'custom/a/table.yaml': TEMPLATE, 'custom/b/table.yml': TEMPLATE });
    const from = (name) => () => getYamlQueryTemplatePathMappings({ customTemplatesPath: project.path(name) });
    expect(from('costum')).toThrow('there is no folder of templates');
    expect(from('custom')).toThrow('are both templates for TABLE');
  });

  test('custom templates serve one call, keep origins, and are read again when edited', async () => {
    const project = folder({ 'custom/deep/table.yaml': TEMPLATE });
    const paths = getYamlQueryTemplatePathMappings({
      customTemplatesPath: project.path('custom'),
      assets: ['TABLE', 'COLUMN'],
    });
    expect(Object.keys(paths).sort()).toEqual(['COLUMN', 'TABLE']);
    const rooted = Frame.of(rootedAt('raw', await raw.relation()));
    const custom = () => transformer.transformMetadata('TABLE', rooted, { ...options, entityClassDefinitions: paths });
    expect(await (await custom()).toRows()).toEqual([entity]);
    const [attributes] = (await (await custom()).relation()).columns;
    expect(attributes.origins.map(({ column }) => column)).toEqual(['table_name', 'table_catalog', 'table_schema']);
    expect(attributes.fields[0]).toEqual({ path: ['name'], origins: [{ source: 'raw', column: 'table_name' }] });
    expect(await (await transformer.transformMetadata('TABLE', raw, options)).toRows()).not.toEqual([entity]);
    project.write({ 'custom/deep/table.yaml': 'columns: {n: nosuch(table_name)}' });
    await expect(custom()).rejects.toThrow(/table.yaml:1: TABLE "n" \(nosuch\(table_name\)\)/);
  });

  test('the stages can be called one by one', async () => {
    const path = folder({ 't.yaml': TEMPLATE }).path('t.yaml');
    const [prepared, sql] = await transformer.prepareTemplateAndAttributes(raw, {
      ...options,
      entitySqlTemplatePath: path,
    });
    expect(await prepared.toRows()).toMatchObject([{ ...row, tenant_id: 'tenant-123', workflow_id: 'extract-tables' }]);
    expect(sql).toContain('as "attributes.name"');
    expect(await transformer.getGroupedDataframeByPrefix(prepared.sql(sql)).toRows()).toEqual([entity]);
    const generated = await transformer.generateSqlQuery(path, raw, {
      connection_qualified_name: 'tenant/postgresql/1',
    });
    expect(generated).toEqual([sql, ['status']]);
    await expect(transformer.generateSqlQuery('gone.yaml', raw, {})).rejects.toThrow(/gone.yaml cannot be read/);
  });
});

describe('the command', () => {
  test('a key and a type first seen in the last row are right, and strings stay as they were', async () => {
    const input = `${'{"n":1,"at":"2024-01-02T03:04:05+02:00"}\n'.repeat(30_000)}{"n":1.5,"late":"x"}\n`;
    const project = folder({ 'in.jsonl': input, 't.yaml': 'columns: {v: {n: n, at: at, late: late}}' });
    await project.ok('template', 'in.jsonl', '--file', 't.yaml', '--output', 'out/entities.json');
    const rows = jsonLines(project.read('out/entities.json'));
    expect([rows[0].v, rows.at(-1).v]).toEqual([
      { n: 1, at: '2024-01-02T03:04:05+02:00', late: null },
      { n: 1.5, at: null, late: 'x' },
    ]);
    expect(project.has('.rowsmith')).toBe(false);
  });

  test('reads standard input by type, and refuses an unknown var', async () => {
    const project = folder();
    const args = ['template', '-', '--type', 'database', '--var'];
    const { stdout } = await project.pipe('{"database_name":"d"}', ...args, `connection_qualified_name=${C}`);
    expect(jsonLines(stdout)).toMatchObject([{ attributes: { qualifiedName: `${C}/d`, connectorName: 'postgres' } }]);
    expect(await project.run(...args, 'tenantid=x')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('"tenant_id"'),
    });
  });
});

test('a bare date is a constant, not a subtraction', async () => {
  expect((await apply('columns: {since: 2024-01-02}', [{ id: 1 }])).rows).toEqual([{ since: '2024-01-02' }]);
});

test('a description loses its tags and keeps its comparisons', async () => {
  const [{ attributes }] = await builtIn('DATABASE', [{ database_name: 'd', remarks: '<p>a <= 5, b <> 0, c > 3</p>' }]);
  expect(attributes.description).toBe('a <= 5, b <> 0, c > 3');
});

test('built-in templates take flags as numbers, a scale as text and a type that is null', async () => {
  const table = { table_catalog: 'd', table_schema: 's', table_name: 't' };
  const attributesOf = async (type, row) => (await builtIn(type, [row]))[0].attributes;
  expect(
    await attributesOf('COLUMN', { ...table, column_name: 'c', numeric_scale: '2', is_nullable: 0, is_partition: 1 }),
  ).toMatchObject({ numericScale: 2, isNullable: false, isPartition: true });
  expect(await attributesOf('FUNCTION', { function_name: 'f', is_secure: 1, is_external: 'NO' })).toMatchObject({
    functionIsSecure: true,
    functionIsExternal: false,
  });
  expect(await attributesOf('TABLE', { ...table, table_type: null, view_definition: 'select 1' })).toMatchObject({
    definition: 'select 1',
    isPartitioned: false,
  });
});
