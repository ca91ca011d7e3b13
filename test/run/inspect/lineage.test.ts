import { readdirSync } from 'node:fs';
import { planPipeline, runPipeline, traceLineage } from 'rowsmith';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { kinds } from '../../../src/api/step-kinds.js';
import { traceTarget } from '../../../src/run/inspect/lineage.js';
import { folder } from '../../support/folder.js';
import { hasPostgres, psql, useSharedPostgres } from '../../support/postgres.js';

const FILES = {
  'a.csv': 'id,x,y\n1,p,2\n',
  'b.csv': 'id,z\n1,q\n',
  'd.jsonl': '{"id":1,"doc":{"k":{"n":1},"tags":[{"v":"t"}]}}\n',
};
const SOURCES = { a: { read: 'a.csv' }, b: { read: 'b.csv' }, d: { read: 'd.jsonl' } };

const projectOf = (steps, files = {}) =>
  folder({ ...FILES, ...files, 'rowsmith.yaml': stringify({ name: 'p', steps: { ...SOURCES, ...steps } }) });
const planOf = (project) => planPipeline(project.path(), { sql: true });
const code = (body, role = 'transformer') => `import { ${role} } from 'rowsmith';\nexport default ${role}(${body});`;

/** Each column of a step or output, with the columns at the ends of its trail; `?` is unknown. */
async function endsOf(project, target = 's') {
  const plan = await planOf(project);
  expect(plan.steps.flatMap(({ error }) => error ?? [])).toEqual([]);
  const ends = ({ source, column, path = [], end, next }) =>
    end === 'unknown' ? '?' : end === 'source' ? [source, column, ...path].join('.') : next.flatMap(ends);
  const roots = traceTarget(plan.steps, target, 'upstream');
  return roots.map((root) => `${root.column ?? '*'}=${[...new Set([ends(root)].flat())].sort().join('+')}`).join(' ');
}

describe('through SQL', () => {
  test.each([
    ['select x as w, y + id as n, 1 as one from a', 'w=a.x n=a.id+a.y one='],
    ['from a join b using (id)', 'id=a.id x=a.x y=a.y z=b.z'],
    ['select id from a right join b using (id)', 'id=b.id'],
    ['from a natural full join b', 'id=a.id+b.id x=a.x y=a.y z=b.z'],
    ['select r.*, X from a as l, b as r', 'id=b.id z=b.z x=a.x'],
    ['from a semi join b using (id)', 'id=a.id x=a.x y=a.y'],
    ['select * exclude (x) replace (id * 2 as y) rename (id as k) from a', 'k=a.id y=a.id'],
    ["select columns('x|y') from a", 'x=a.x y=a.y'],
    ['with a as (select z as x from b), c(v) as (from a) from c', 'v=b.z'],
    ['select x from a union all select z from b', 'x=a.x+b.z'],
    ['from a union by name from b', 'id=a.id+b.id x=a.x y=a.y z=b.z'],
    ['select x from a except select z from b', 'x=a.x'],
    ['with recursive r(m, n) as (select id, y from a union select n, m from r) select m from r', 'm=a.id+a.y'],
    ['select (select max(z || x) from b where b.id = a.id) as m from a', 'm=a.x+b.z'],
    ['select exists (select 1 from b where z = x) as e from a', 'e=a.x+b.z'],
    ['select x, sum(y) as t, count(*) as n from a group by all', 'x=a.x t=a.y n='],
    ['select rank() over w as r from a window w as (partition by x order by y)', 'r=a.x+a.y'],
    ['select y + 1 as m, m * 2 as n from a', 'm=a.y n=a.y'],
    ['select list_transform([y], lambda x: x + id) as l from a', 'l=a.id+a.y'],
    ['select e, w from a, unnest([x]) as u(e), lateral (select y as w)', 'e=a.x w=a.y'],
    ["select doc->>'$.k.n' as n, doc->'k'->>'n' as m, doc.k as k from d", 'n=d.doc.k.n m=d.doc.k.n k=d.doc.k'],
    ["with c as (select doc->'k' as k from d) select json_extract(k, '/n') as n from c", 'n=d.doc.k.n'],
    ['select x.upper().lower() as u, a.x.concat(y) as c, [y] as l from a', 'u=a.x c=a.x+a.y l=a.y'],
    ['select a as whole from a', 'whole=a.id+a.x+a.y'],
    ["from a pivot (sum(y) for x in ('p'))", 'id=a.id p=a.x+a.y'],
    [
      "select q_n, p_s from (pivot a on x in ('p', 'q') using sum(y) as s, count(*) as n group by id)",
      'q_n=a.x p_s=a.x+a.y',
    ],
    ["pivot a on x in ('p'), id in (1, 2) using max(y)", 'p_1=a.id+a.x+a.y p_2=a.id+a.x+a.y'],
    ['unpivot a on id, y into name k value v', 'x=a.x k= v=a.id+a.y'],
    ['unpivot a on columns(* exclude x)', 'x=a.x name= value=a.id+a.y'],
    ['from a unpivot ((v, w) for k in ((id, x) as one, (y, x) as two))', 'k= v=a.id+a.y w=a.x'],
    ['select unnest({m: x, n: y}) from a', 'm=? n=?'],
    ["select max(columns('x|y')) from a", 'x=? y=?'],
  ])('%s', async (sql, wanted) => expect(await endsOf(projectOf({ s: { sql } }))).toBe(wanted));
});

describe('through each kind of step', () => {
  const template = "columns:\n  attributes:\n    name: {source_query: x}\n    size: {source_query: 'y * 2'}\n";
  const mapping = stringify({ mappings: { E: { source_files: ['b.csv'], field_map: { Z: 'z' } } } });
  const event = {
    key: { id: 1 },
    value: { op: 'c', after: { id: 1 }, source: { schema: 'app', table: 't', ts_ms: 1 } },
  };
  const history = '__id= __start= __end= __current= __origin=';
  const cases = [
    ['read', { s: { read: 'b.csv', columns: { id: 'text' } } }, {}, 'id=s.id z=s.z'],
    ['rename', { s: { rename: { z: 'w' }, from: 'b' } }, {}, 'id=b.id w=b.z'],
    ['field_map', { s: { field_map: { f: { format: '{x}{y}' }, c: { value: '' } }, from: 'a' } }, {}, 'f=a.x+a.y c='],
    [
      'template',
      { t: { template: 't.yaml', from: 'a' }, s: { sql: 'select attributes.size, attributes as whole from t' } },
      { 't.yaml': template },
      'size=a.y whole=a.x+a.y whole.name=a.x whole.size=a.y',
    ],
    ['mapping', { m: { mapping: 'm.yaml', input: '.' }, s: { sql: 'from m.E' } }, { 'm.yaml': mapping }, 'Z=b.csv.z'],
    [
      'code',
      { s: { code: 's.ts', from: ['a', 'b'] } },
      {
        's.ts': code("(a, b) => a.join(b, { on: 'id' }).withColumn('n', 'x || z').rename({ y: 'w' }).select('n', 'w')"),
      },
      'n=a.x+b.z w=a.y',
    ],
    ['code', { s: { code: 's.ts', from: 'b' } }, { 's.ts': code('(b) => b.mapRows(() => ({ n: 1 }))') }, '*=?'],
    ['code', { s: { code: 's.ts' } }, { 's.ts': code("() => { throw new Error('ran'); }", 'loader') }, '*=?'],
    ['load', { l: { load: 'm.t', from: 'b' }, s: { sql: 'select z from m.t' } }, {}, 'z=b.z'],
    ['load', { s: { load: 'm.t', from: 'b', mode: 'history', key: 'id' } }, {}, `${history} id=b.id z=b.z`],
    [
      'load',
      { l: { load: 'm.t', from: 'd', normalize: true }, s: { sql: 'select doc__k__n, v from m.t, m.t__doc__tags' } },
      {},
      'doc__k__n=d.doc.k.n v=d.doc.tags.v',
    ],
    ['http', { s: { http: 'http://127.0.0.1:1/rows' } }, {}, '*=?'],
    [
      'model',
      { l: { load: 'm.t', from: 'a' }, s: { model: 'select id + y as n from m.t', into: 'm.u' } },
      {},
      'n=a.id+a.y',
    ],
    [
      'models',
      { l: { load: 'm.t', from: 'b' }, all: { models: 'models' }, s: { sql: 'from r.u' } },
      { 'models/r/u.sql': 'select z as w from m.t' },
      'w=b.z',
    ],
    ['write', { s: { write: 'o.csv', from: 'b' } }, {}, 'id=b.id z=b.z'],
    ['post', { s: { post: 'http://127.0.0.1:1/rows', from: 'b' } }, {}, 'id=b.id z=b.z'],
    [
      'external',
      { e: { external: 'm.t', columns: { id: { type: 'integer' } } }, s: { sql: 'select id as n from m.t' } },
      {},
      'n=m.t.id',
    ],
    ['watch', { l: { load: 'm.t', from: 'b' }, s: { watch: 'm.t', key: 'id' } }, {}, 'id=b.id z=b.z __op='],
    ['singer_target', { s: { singer_target: ['no-such-program'], from: 'b' } }, {}, 'id=b.id z=b.z'],
    ['changes', { s: { changes: 'c.jsonl' } }, { 'c.jsonl': JSON.stringify(event) }, 'id=s.t.id'],
    ['singer_tap', { s: { singer_tap: ['no-such-program'] } }, {}, '*=?'],
    ['extract', { s: { extract: 'select 1', connection: 'gone.sqlite' } }, {}, '*=?'],
    ['crawl', { s: { crawl: 'gone.duckdb' } }, {}, '*=?'],
    ['derive', { s: { derive: 'sql', schema: 'r' } }, { 'sql/t.sql': 'select 1', 'sql/runlist.txt': 't.sql' }, '*=?'],
  ];
  test.each(cases)('%s: %j', async (_, steps, files, wanted) =>
    expect(await endsOf(projectOf(steps, files))).toBe(wanted),
  );

  test('no kind lacks a case', () => {
    // The steps of dbt are models and external tables.
    const covered = new Set([...cases.map(([kind]) => kind.replaceAll('_', '')), 'sql', 'dbt']);
    expect(kinds.map(({ name }) => name.toLowerCase()).filter((name) => !covered.has(name))).toEqual([]);
  });

  test("what a plan cannot run has the last run's columns", async () => {
    const steps = { l: { code: 'l.ts' }, m: { code: 'm.ts', from: 'b' }, s: { sql: 'select n, w from l, m' } };
    const files = {
      'l.ts': code('() => [{ n: 1 }]', 'loader'),
      'm.ts': code('(b) => b.mapRows(({ z }) => ({ w: z }))'),
    };
    const project = projectOf(steps, files);
    await runPipeline(project.path());
    expect(await endsOf(project)).toBe('n=l.n w=?');
  });
});

describe('the commands', () => {
  const steps = {
    j: { sql: 'select x || z as w, y from a join b using (id)' },
    keep: { load: 'm.t', from: 'j' },
    out: { write: 'o.csv', from: 'j' },
  };

  test('plan writes nothing, and then says what would widen', async () => {
    const project = projectOf(steps);
    const before = readdirSync(project.path());
    const { stdout } = await project.ok('plan', '--sql');
    expect(stdout).toMatch(/j \(sql\)\n {4}w text, y \w+\n.*\(from a\)[\s\S]*\n {2}create m\.t\n$/);
    expect(readdirSync(project.path())).toEqual(before);

    await runPipeline(project.path());
    project.write({ 'a.csv': 'id,x,y\n1,p,two\n' });
    const widened = [{ column: 'y', from: 'BIGINT', to: 'VARCHAR' }];
    expect((await planOf(project)).steps.flatMap(({ tables }) => tables)).toMatchObject([
      { effect: 'replace', widened },
    ]);
  });

  test('plan names the table of a load whose input is unknown', async () => {
    const unknown = { t: { singer_tap: ['no-such-program'] }, l: { load: 'm.t', from: 't' }, s: { sql: 'from m.t' } };
    const { steps: planned } = await planOf(projectOf(unknown));
    expect(planned.flatMap(({ tables, error }) => error ?? tables)).toMatchObject([{ table: 'm.t', effect: 'create' }]);
  });

  test('plan reports every step that cannot bind', async () => {
    const project = projectOf({ s: { sql: 'select nope from a' }, t: { sql: 'from m.gone' }, u: { sql: 'from s' } });
    const { code: exit, stdout } = await project.run('plan', '--json');
    const failed = JSON.parse(stdout).steps.filter(({ error }) => error);
    expect([exit, failed.map(({ name }) => name)]).toEqual([1, ['s', 't']]);
  });

  test('lineage prints a tree or Mermaid, either way', async () => {
    const project = projectOf(steps);
    expect((await project.ok('lineage', 'keep.w')).stdout).toBe(
      'm.t.w\n└─ j.w\n   ├─ a.x (source)\n   └─ b.z (source)\n',
    );
    const { stdout } = await project.ok('lineage', 'b.z', '--downstream', '--format', 'mermaid');
    expect(stdout.match(/".*"|n\d --> n\d/g).sort()).toEqual(
      ['"b.z"', '"j.w"', '"m.t.w"', '"out.w"', 'n0 --> n1', 'n1 --> n2', 'n1 --> n3'].sort(),
    );
    await expect(traceLineage(project.path(), 'j.ww')).rejects.toMatchObject({ hint: 'Did you mean "j.w"?' });
  });
});

test('a step that reads a model by its step is traced through it', async () => {
  const steps = { keep: { load: 'm.a', from: 'a' }, ys: { model: 'select y from m.a', into: 'r.ys' } };
  const [root] = await traceLineage(projectOf({ ...steps, out: { write: 'y.csv', from: 'ys' } }).path(), 'out.y');
  expect(root.next).toMatchObject([{ source: 'r.ys', step: 'ys', next: [{ source: 'm.a' }] }]);
});

describe.skipIf(!hasPostgres)('on a PostgreSQL warehouse', () => {
  const server = useSharedPostgres();

  test('plan reads the columns of its tables and creates nothing', async () => {
    const warehouse = await server.database(
      'create schema m; create table m.old (id bigint); insert into m.old values (1)',
    );
    const project = projectOf({
      s: { sql: 'from m.old' },
      l: { load: 'm.old', from: 'b' },
      n: { load: 'm.new', from: 's' },
    });
    const { steps } = await planPipeline(project.path(), { warehouse });
    expect(steps.flatMap(({ tables, error }) => error ?? tables)).toMatchObject([
      { table: 'm.old', effect: 'replace', added: ['z'] },
      { table: 'm.new', effect: 'create' },
    ]);
    expect(await psql(warehouse, "select 1 from pg_tables where schemaname in ('m', 'rowsmith')")).toHaveLength(1);
  });
});
