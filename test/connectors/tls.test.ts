import { chownSync, copyFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { folder, jsonLines, project, until } from '../support/folder.js';
import { hasMariadb, useMariadb } from '../support/mariadb.js';
import { hasPostgres, psql, usePostgres } from '../support/postgres.js';
import { hasTemporal, useTemporal, WORKER_ENV } from '../support/remote.js';
import { hasOpenssl, tlsGate, useCertificates } from '../support/tls.js';

const certificates = useCertificates();
const { ca, otherCa, server, client } = certificates;

async function extract(url: string, query: string) {
  const place = folder(
    project({ rows: { extract: query, connection: url }, out: { write: 'out.jsonl', from: 'rows' } }),
  );
  const { code, stderr } = await place.run('run');
  return code === 0 ? jsonLines(place.read('out.jsonl')) : stderr;
}

describe.skipIf(!hasOpenssl || !hasPostgres)('PostgreSQL over TLS', () => {
  const postgres = usePostgres();
  beforeAll(async () => {
    await psql(
      postgres.url(),
      'create user ana superuser; create table doc (id int primary key); insert into doc values (1)',
    );
    const data = join(postgres.folder, 'data');
    const { uid, gid } = statSync(data);
    for (const [name, path] of Object.entries({ 'server.crt': server.cert, 'server.key': server.key, 'ca.crt': ca })) {
      copyFileSync(path, join(data, name));
      chownSync(join(data, name), uid, gid);
    }
    writeFileSync(join(data, 'postgresql.auto.conf'), "ssl = on\nssl_ca_file = 'ca.crt'\n");
    writeFileSync(
      join(data, 'pg_hba.conf'),
      'hostssl all postgres 127.0.0.1/32 trust\nhostssl all ana 127.0.0.1/32 cert\n',
    );
    postgres.stop('fast');
    postgres.start();
  });
  const url = (host: string, parameters: string, user = 'postgres') =>
    `postgres://${user}@${host}:${postgres.port}/postgres?${parameters}`;
  const SECURE = 'select ssl from pg_stat_ssl where pid = pg_backend_pid()';

  test.each([
    ['127.0.0.1', 'sslmode=allow'],
    ['127.0.0.1', 'sslmode=require'],
    ['localhost', `sslmode=verify-ca&sslrootcert=${ca}`],
    ['127.0.0.1', `sslmode=verify-full&sslrootcert=${ca}`],
  ])('connects to %s with %s', async (host, parameters) => {
    expect(await extract(url(host, parameters), SECURE)).toEqual([{ ssl: true }]);
  });

  test.each([
    ['localhost', `sslmode=verify-full&sslrootcert=${ca}`],
    ['127.0.0.1', `sslmode=require&sslrootcert=${otherCa}`],
  ])('refuses %s with %s', async (host, parameters) => {
    expect(await extract(url(host, parameters), SECURE)).toContain('cannot be reached with TLS as asked');
  });

  test("a client's certificate logs in to a feed and a warehouse", async () => {
    const ana = url(
      '127.0.0.1',
      `sslmode=verify-full&sslrootcert=${ca}&sslcert=${client.cert}&sslkey=${client.key}`,
      'ana',
    );
    const place = folder(project({ feed: { changes: ana, tables: ['doc'] }, keep: { load: 's', from: 'feed' } }));
    await place.ok('run', '--warehouse', ana);
    await place.ok('sql', 'insert into public.doc values (2)', '--warehouse', ana);
    await place.ok('run', '--warehouse', ana);
    expect(await place.query('select id from s.doc order by id', '--warehouse', ana)).toEqual([{ id: 1 }, { id: 2 }]);
  });
});

describe.skipIf(!hasOpenssl || !hasMariadb)('MariaDB over TLS', () => {
  const mariadb = useMariadb([`--ssl-cert=${server.cert}`, `--ssl-key=${server.key}`]);
  const url = (host: string, parameters: string) => `mysql://root@${host}:${mariadb.port}/mysql?${parameters}`;
  const SECURE = `select variable_value <> '' as tls from information_schema.session_status where variable_name = 'Ssl_cipher'`;

  test.each([
    ['ssl-mode=DISABLED', 0],
    ['ssl-mode=PREFERRED', 1],
    [`ssl-mode=VERIFY_CA&ssl-ca=${ca}`, 1],
  ])('connects with %s', async (parameters, tls) => {
    expect(await extract(url('127.0.0.1', parameters), SECURE)).toEqual([{ tls }]);
  });

  test.each([
    ['localhost', `ssl-mode=VERIFY_IDENTITY&ssl-ca=${ca}`],
    ['127.0.0.1', `ssl-mode=VERIFY_CA&ssl-ca=${otherCa}`],
  ])('refuses %s with %s', async (host, parameters) => {
    expect(await extract(url(host, parameters), SECURE)).toMatch(/cert[\s\S]*ssl-ca/);
  });
});

describe.skipIf(!hasOpenssl || !hasTemporal)('Temporal over TLS', () => {
  const temporal = useTemporal();

  test("a run and a worker log in with a client's certificate, and only to a trusted server", async () => {
    const port = await tlsGate(certificates, Number(temporal.address.split(':')[1]));
    const flags = (authority: string) => [
      ...['--temporal', `127.0.0.1:${port}`, '--tls-server-name', 'server.test', '--tls-ca-path', authority],
      ...['--tls-cert-path', client.cert, '--tls-key-path', client.key],
    ];
    const place = folder(
      project({ rows: { sql: 'select 1 as n' }, out: { write: 'out.jsonl', from: 'rows' } }),
      WORKER_ENV,
    );
    const worker = place.start('worker', ...flags(ca));
    await until(() => worker.output.stderr.includes('is listening'), 100);
    await place.ok('run', ...flags(ca));
    expect(jsonLines(place.read('out.jsonl'))).toEqual([{ n: 1 }]);

    for (const command of ['run', 'worker']) {
      const refused = await place.run(command, ...flags(otherCa));
      expect([refused.code, refused.stderr]).toEqual([1, expect.stringMatching(/out of reach[\s\S]*TLS/)]);
    }
  });
});
