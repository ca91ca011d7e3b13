import { cpSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { folder, jsonLines, project, ROOT, until } from '../../support/folder.js';
import { hasPostgres, psql, useSharedPostgres } from '../../support/postgres.js';
import { hasS3, hasTemporal, useS3, useTemporal, WORKER_ENV } from '../../support/remote.js';
import { freePort } from '../../support/servers.js';
import { record, schema, state, TAP } from '../../support/singer.js';

describe.skipIf(!hasTemporal || !hasS3)('on Temporal', () => {
  const temporal = useTemporal();
  const s3 = useS3();
  let queues = 0;

  /** A command's folder and workers' folders that hold the same project and share nothing. */
  async function cluster(files, workers = 2, fill = (_place) => {}) {
    const flags = ['--temporal', temporal.address, '--task-queue', `queue-${++queues}`];
    const places = [
      folder(files, s3.env),
      ...Array.from({ length: workers }, () => folder(files, { ...s3.env, ...WORKER_ENV })),
    ];
    places.forEach(fill);
    const started = places
      .slice(1)
      .map((place) => ({ place, ...place.start('worker', ...flags, '--concurrency', '1') }));
    await until(() => started.every(({ output }) => output.stderr.includes('is listening')), 100);
    return { place: places[0], workers: started, flags: [...flags, '--storage', 's3://data/runs'] };
  }

  test('the library example gives what it gives locally, and neither rows nor vars cross Temporal', async () => {
    const copy = (place) => cpSync(join(ROOT, 'examples/library'), place.path(), { recursive: true });
    const { place, flags } = await cluster({}, 2, copy);
    const table = 'from library.notice';
    await place.ok('run', '--var', 'today=2026-02-21', '--warehouse', 'local.duckdb');
    const { stdout, stderr } = await place.ok('run', '--var', 'today=2026-02-21', '--json', ...flags);
    expect(stderr).toContain('Several workers need a PostgreSQL warehouse');
    expect(await place.query(table)).toEqual(await place.query(table, '--warehouse', 'local.duckdb'));

    const { id, steps } = JSON.parse(stdout);
    expect(steps.notices).toMatchObject({ status: 'done', rows: 2 });
    const history = temporal.cli('workflow', 'show', '--workflow-id', `rowsmith-${id}`, '--output', 'json');
    const payloads = [...history.matchAll(/"data": *"([^"]*)"/g)].map(([, data]) => Buffer.from(data, 'base64')).join();
    expect(payloads).toContain('notices');
    expect(history + payloads).not.toMatch(/2026-02-21|Winter Atlas/);
    expect(await s3.keys(`runs/${id}`)).toEqual([]);
  });

  test.each(['district', 'catalog'])('the %s example writes the files that it writes locally', async (example) => {
    const copy = (place) => cpSync(join(ROOT, 'examples', example), place.path(), { recursive: true });
    const { place, workers, flags } = await cluster({}, 2, copy);
    const local = folder();
    copy(local);
    await Promise.all([local.ok('run'), place.ok('run', ...flags)]);
    const written = (...places) =>
      Object.fromEntries(
        places
          .filter(({ has }) => has('out'))
          .flatMap(({ path, read }) =>
            readdirSync(path('out')).map((name) => [
              name,
              read(`out/${name}`).replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, 'TIME'),
            ]),
          ),
      );
    expect(Object.keys(written(local))).not.toEqual([]);
    expect(written(...workers.map((worker) => worker.place))).toEqual(written(local));
  });

  test("a worker loads the project's plugins", async () => {
    const steps = {
      rows: { sql: 'from range(9) as t(n)' },
      few: { top: 2, from: 'rows' },
      out: { write: 'out.csv', from: 'few' },
    };
    const plugin = `import { stepKind, transformer, z } from 'rowsmith';
      export const top = stepKind({ name: 'top', options: z.object({ top: z.int() }), prepare: ({ top }) => transformer((rows) => rows.head(top)) });`;
    const { place, workers, flags } = await cluster(
      { ...project(steps, { plugins: ['./top.ts'] }), 'top.ts': plugin },
      1,
    );
    await place.ok('run', ...flags);
    expect(workers[0].place.read('out.csv')).toBe('n\n0\n1\n');
  });

  test('a worker runs the items and the conditions, and the command calls the hooks', async () => {
    const steps = {
      branches: { sql: "select unnest(['east', 'west']) as branch" },
      loans: { sql: 'select length($branch) as n', for_each: 'branches' },
      out: { write: 'out.csv', from: 'loans', when: '(select count(*) from loans) = 2' },
      none: { sql: 'from loans', when: '(select count(*) from loans) = 0' },
      never: { write: 'never.csv', from: 'none' },
    };
    const hook = `import { appendFileSync } from 'node:fs';
      export default ({ event, status }) => appendFileSync('told', event + ' ' + status);`;
    const { place, workers, flags } = await cluster(
      { ...project(steps, { on_success: 'tell.ts' }), 'tell.ts': hook },
      1,
    );
    expect(JSON.parse((await place.ok('run', '--json', ...flags)).stdout).steps).toMatchObject({
      loans: { status: 'done', rows: 2 },
      none: { status: 'skipped', skipped: expect.stringContaining('is not true') },
      never: { status: 'skipped', skipped: expect.stringContaining('needs the rows of none') },
    });
    const { read, has } = workers[0].place;
    expect([read('out.csv'), has('never.csv'), has('told')]).toEqual(['branch,n\neast,4\nwest,4\n', false, false]);
    expect(place.read('told')).toBe('success done');
  });

  test('failures keep their policy and their words, rejects come home, and a retry goes on', async () => {
    const { place, workers, flags } = await cluster(
      {
        ...project({
          rows: { read: 'in.csv', columns: { n: 'int' }, on_error: 'reject' },
          checked: { sql: 'from rows', expect: { row_count: 5 }, retry: { attempts: 3, delay: '1ms' } },
          flaky: { code: 'flaky.ts', from: 'rows', retry: { attempts: 2, delay: '1ms' } },
        }),
        'in.csv': 'n\n1\nx\n',
        'flaky.ts': `import { existsSync } from 'node:fs'; import { exporter } from 'rowsmith';
        export default exporter((_rows) => { if (!existsSync('mended')) throw new Error('down'); });`,
      },
      1,
    );
    const starts = (task) => workers[0].output.stderr.split(`${task}: started`).length - 1;
    const failed = await place.run('run', '--json', ...flags);
    const { id, steps } = JSON.parse(failed.stdout);
    expect([failed.code, starts('checked'), starts('flaky')]).toEqual([1, 1, 2]);
    expect(steps.checked.error.message).toContain('row_count: 1 row');
    expect(jsonLines(place.read(`.rowsmith/runs/${id}/rejects/rows.jsonl`))).toMatchObject([{ record: 'x' }]);

    workers[0].place.write({ mended: '' });
    expect(JSON.parse((await place.run('retry', '--json', ...flags)).stdout).steps).toMatchObject({
      rows: { status: 'reused' },
      flaky: { status: 'done' },
    });

    place.write({ 'flaky.ts': `${place.read('flaky.ts')} // edited` });
    expect((await place.run('run', ...flags)).stderr).toContain('its project differs');
  });

  test('Ctrl-C cancels the task on its worker', async () => {
    const { place, workers, flags } = await cluster(
      project({ slow: { sql: 'select sum(hash(range)) from range(1000000000000)' } }),
      1,
    );
    const { child, done } = place.start('run', ...flags);
    await until(() => workers[0].output.stderr.includes('slow: started'));
    child.kill('SIGINT');
    expect(await done).toMatchObject({ code: 130, stderr: expect.stringMatching(/slow +interrupted/) });
  });

  test('a run with more tasks than Temporal takes is refused', async () => {
    const steps = Object.fromEntries(Array.from({ length: 2001 }, (_, n) => [`s${n}`, { sql: 'select 1' }]));
    const { code, stderr } = await folder(project(steps)).run('run', '--temporal', temporal.address);
    expect([code, stderr]).toEqual([2, expect.stringContaining('has 2,001 tasks, and Temporal takes 2,000 tasks')]);
  });

  test('a run that an operator terminates says so', async () => {
    const { place, workers, flags } = await cluster(
      project({ slow: { sql: 'select sum(hash(range)) from range(1000000000000)' } }),
      1,
    );
    const { done } = place.start('run', ...flags);
    await until(() => workers[0].output.stderr.includes('slow: started'));
    const [id] = readdirSync(place.path('.rowsmith/runs'));
    temporal.cli('workflow', 'terminate', '--workflow-id', `rowsmith-${id}`, '--reason', 'too costly');
    expect(await done).toMatchObject({ code: 1, stderr: expect.stringContaining('ended in Temporal: too costly') });
  });

  test('a worker that falls silent is replaced, and when it wakes its append is not repeated', async () => {
    // Long enough for the worker to be stopped before it locks the warehouse.
    const wait = 'select 1 id, sum(hash(range)) > 0 as busy from range(1500000000)';
    const { place, workers, flags } = await cluster(
      project({ rows: { sql: wait }, keep: { load: 's.t', from: 'rows', mode: 'append' } }),
    );
    const { done } = place.start('run', ...flags);
    await until(() => workers.some(({ output }) => output.stderr.includes('keep: started')));
    const first = workers.find(({ output }) => output.stderr.includes('keep: started'));
    first.child.kill('SIGSTOP');
    const { code, stderr } = await done;
    expect(code, stderr).toBe(0);
    first.child.kill('SIGCONT');
    first.child.kill('SIGTERM');
    await first.done;
    expect(await place.query('select id from s.t')).toEqual([{ id: 1 }]);
  });

  test('a namespace that is not there, and a closed port, are named', async () => {
    const place = folder(project({ rows: { sql: 'select 1' } }));
    const unknown = await place.run('run', '--temporal', temporal.address, '--namespace', 'nope');
    expect([unknown.code, unknown.stderr]).toEqual([2, expect.stringContaining('Check --namespace')]);
    const closed = await place.run('worker', '--temporal', `127.0.0.1:${await freePort()}`);
    expect([closed.code, closed.stderr]).toEqual([1, expect.stringContaining('is out of reach')]);
  });

  describe.skipIf(!hasPostgres)('with a PostgreSQL warehouse', () => {
    const server = useSharedPostgres();

    test('the history example keeps the versions that it keeps locally', async () => {
      const [here, there] = [await server.database(), await server.database()];
      const { place, flags } = await cluster({}, 2, ({ path }) =>
        cpSync(join(ROOT, 'examples/history'), path(), { recursive: true }),
      );
      for (const day of ['1-monday', '2-friday']) {
        await place.ok('run', '--var', `day=${day}`, '--warehouse', here);
        const { stderr } = await place.ok('run', '--var', `day=${day}`, '--warehouse', there, ...flags);
        expect(stderr).not.toContain('warning');
      }
      for (const table of ['library.inventory__', 'library.inventory__taglist__', 'report.tag_counts']) {
        const rows = `select to_jsonb(t) - '__id' as row from ${table} t order by 1`;
        expect(await psql(here, rows)).not.toEqual([]);
        expect(await psql(there, rows)).toEqual(await psql(here, rows));
      }
    });

    test("a worker that is killed in mid-sync is replaced, and neither a tap's rows nor its rejects are lost or doubled", async () => {
      const warehouse = await server.database();
      const script = [
        schema(undefined, []),
        record(1),
        { line: 'broken' },
        state(1),
        { waitFor: 'go' },
        record(2),
        state(2),
      ];
      const { place, workers, flags } = await cluster(
        project(
          {
            tap: { singer_tap: TAP, config: { script, resumes: true }, on_error: 'reject' },
            keep: { load: 's', from: 'tap' },
          },
          { warehouse },
        ),
      );
      const { done } = place.start('run', '--json', ...flags);
      const ids = async () => (await psql(warehouse, 'select id::int from s.t order by id')).map(({ id }) => id);
      await until(async () => (await ids()).length === 1);
      const first = workers.find(({ output }) => output.stderr.includes('tap: started'));
      first.child.kill('SIGKILL');
      for (const worker of workers) worker.place.write({ go: '' });
      const { code, stdout, stderr } = await done;
      expect(code, stderr).toBe(0);
      expect(await ids()).toEqual([1, 2]);
      expect(jsonLines(place.read(`.rowsmith/runs/${JSON.parse(stdout).id}/rejects/tap.jsonl`))).toMatchObject([
        { record: 'broken' },
      ]);
    });
  });
});
