import { readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { expect, test } from 'vitest';
import { serve } from './api.js';
import { inSqlite } from './database-files.js';
import { project } from './folder.js';
import { record, schema, state } from './singer.js';
import { message, onBothWarehouses } from './warehouses.js';

/** No name here says that it is a secret's, and each value has characters that some quoting changes. */
const NAMES = ['FEED', 'APP', 'TENANT', 'SALT', 'TAP', 'OWN'];
const secretOf = (name) => `hush'${name}"+ 4711`;
const PERSON = /quillon/i;

const guarded = (helper, body) => `
  import { existsSync } from 'node:fs';
  import { ${helper}, stepContext } from 'rowsmith';
  export default ${helper}((${helper === 'exporter' ? 'rows' : ''}) => {
    if (!existsSync('mended')) throw new Error(JSON.stringify([process.env.OWN, stepContext().vars]));
    ${body}
  });`;

const program = (body) => `
  import { existsSync, readFileSync } from 'node:fs';
  const config = readFileSync(process.argv[process.argv.indexOf('--config') + 1], 'utf8');
  if (!existsSync('mended')) { console.error('refused ' + config); process.exit(1); }
  ${body}`;

onBothWarehouses((open) => {
  test('marked secrets, and a marked person once erased, are in nothing that is printed, sent or stored', async () => {
    const { home, url, values, lines } = await open();
    const sent = [];
    const api = await serve(({ url: { pathname, search }, query, headers, body }, response) => {
      if (/^\/(hook|api)/.test(pathname)) sent.push(body);
      else if (home.has('mended')) return query.after ? [] : [{ id: 1 }];
      else response.statusCode = 400;
      return `no ${pathname}${search} ${decodeURIComponent(pathname)} ${JSON.stringify(query)} ${headers.authorization}`;
    });
    const failing = (sql) =>
      `select * from (${sql}) as t where cast(coalesce((select '1' from s.gate), $salt) as int) > 0`;
    const sources = {
      people: { read: 'people.csv' },
      feed: { read: `${api.origin}/\${FEED}/rates.json`, file_column: 'file', only_new: true },
      tickets: { http: `${api.origin}/t`, params: { appid: '${APP}' }, cursor: { column: 'id', param: 'after' } },
      tenants: {
        http: `${api.origin}/\${vars.tenant}`,
        headers: { authorization: 'Bearer ${vars.login}' },
        for_each: [{ tenant: 'east', login: '${TENANT}' }],
      },
      items: { extract: 'select id from item where name <> $salt', connection: 'app.db', cursor: 'id' },
      changed: { changes: 'changes.jsonl' },
      tapped: { singer_tap: [process.execPath, 'tap.mjs'], config: { account: '${TAP}' } },
      coded: { code: 'loader.mjs' },
      catalog: { crawl: 'app.db' },
    };
    const steps = {
      ...sources,
      ...Object.fromEntries(
        Object.keys(sources).map((from) => [`keep_${from}`, { load: `s.${from}`, from, after: 'keep_gate' }]),
      ),
      keep_people: { load: 's.people', from: 'people', mode: 'history', key: 'id', after: 'keep_gate' },
      gate: { sql: 'select 1 as id where $opened' },
      keep_gate: { load: 's.gate', from: 'gate' },
      salted: { sql: failing('select md5(name || $salt) as id from people') },
      renamed: { rename: { id: 'hash' }, from: 'salted' },
      mapped: { field_map: { hash: 'hash' }, from: 'renamed' },
      shaped: { template: 'template.yaml', from: 'mapped' },
      out: { write: 'out/hashes.jsonl', from: 'shaped' },
      roster: { mapping: 'mapping.yaml', input: 'exports', output: 'out/roster' },
      target: { singer_target: [process.execPath, 'target.mjs'], config: { account: '${TAP}' }, from: 'gate' },
      send: { code: 'exporter.mjs', from: 'gate' },
      book: { model: failing('select name, md5(name || $salt) as id, now() as at from s.people'), into: 'r.book' },
      names: { model: 'select name, count(*) as n from s.people group by name', into: 'r.names' },
      derived: { derive: 'derived', schema: 'd', after: 'keep_people' },
    };
    const tapMessages = [schema(), record(1), state(1)].map((one) => JSON.stringify(one)).join('\n');
    home.write({
      ...project(steps, { warehouse: url, vars: { salt: '${SALT}', opened: false }, on_failure: `${api.origin}/hook` }),
      '.env': `${NAMES.map((name) => `${name}=\`${secretOf(name)}\`\n`).join('')}OPENLINEAGE_URL=${api.origin}\n`,
      'people.csv': 'id,name\n1,Quillon\n2,Ben\n',
      'loader.mjs': guarded('loader', 'return [{ id: 1 }];'),
      'exporter.mjs': guarded('exporter', ''),
      'tap.mjs': program(`console.log(${JSON.stringify(tapMessages)});`),
      'target.mjs': program(
        `console.log(JSON.stringify(JSON.parse(readFileSync(0, 'utf8').trim().split('\\n').at(-1)).value));`,
      ),
      'template.yaml': 'columns:\n  hash: { source_query: hash }\n',
      'mapping.yaml': 'mappings:\n  Item:\n    source_files: { item: item.csv }\n    field_map: { id: id }\n',
      'derived/runlist.txt': 'ages.sql\n',
      'derived/ages.sql':
        'drop table if exists ages; create table ages as select cast(name as int) as age from s.people;',
    });
    let printed = '';
    const command = async (...args) => {
      const { code, stdout, stderr } = await home.run(...args);
      printed += stdout + stderr;
      return { code, stdout, stderr };
    };
    const stored = async (marker) => {
      const files = readdirSync(home.path(), { recursive: true }).filter(
        (name) => !['.env', 'people.csv'].includes(name) && statSync(home.path(name)).isFile(),
      );
      const found = files.filter((name) => marker.test(readFileSync(home.path(name), 'latin1')));
      const tables = await values(`
        select '"' || table_schema || '"."' || table_name || '"' from information_schema.tables
        where table_schema in ('s', 'r', 'd', 'rowsmith') or table_name = 'pg_stats'`);
      for (const [table] of tables) if (marker.test((await lines(`select * from ${table}`)).join())) found.push(table);
      return found;
    };

    const broken = await command('run', '--json');
    expect(broken.code, broken.stdout + broken.stderr).toBe(1);
    const { steps: first } = JSON.parse(broken.stdout);
    const failed = Object.keys(first).filter((name) => first[name].status === 'failed');
    expect(failed).toEqual(
      expect.arrayContaining(['feed', 'tickets', 'tenants', 'items', 'changed', 'tapped', 'coded', 'catalog']),
    );
    expect(failed).toEqual(expect.arrayContaining(['salted', 'roster', 'target', 'send', 'book', 'derived']));
    expect(first.feed.error.message).toContain(`${api.origin}/\${FEED}/rates.json`);
    expect(await stored(/hush/i)).toEqual([]);

    inSqlite(home.path('app.db'), "create table item (id integer, name text); insert into item values (1, 'a')");
    home.write({
      mended: '',
      'changes.jsonl': `${JSON.stringify(message('c', 1, { id: 1 }))}\n`,
      'exports/item.csv': 'id\n1\n',
      'derived/ages.sql': 'drop table if exists ages; create table ages as select name from s.people;',
    });
    const second = await command('run', '--var', 'opened=true');
    expect(second.code, second.stderr).toBe(0);
    for (const args of [['plan'], ['lineage', 'r.book'], ['state', '--json'], ['runs'], ['docs', '--output', 'site']])
      expect((await command(...args)).code).toBe(0);
    expect(await values('select * from s.tenants')).toEqual([['east', 1]]);
    expect(sent.length).toBeGreaterThan(2);
    expect((printed + sent).match(/.{0,80}hush.{0,80}/gi)).toBeNull();
    expect(await stored(/hush/i)).toEqual([]);

    expect(await stored(PERSON)).toEqual(expect.arrayContaining(['"r"."book"', '"rowsmith"."log"']));
    rmSync(home.path('site'), { recursive: true });
    await home.ok('erase', 's.people', '--where', 'id = 1', '--yes', '--var', 'opened=true');
    expect(await stored(PERSON)).toEqual([]);
    expect(sent.join()).not.toMatch(PERSON);
  });
});
