import { chownSync, copyFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { withPostgres } from '../../../src/connectors/postgres/connection.js';
import { folder } from '../../support/folder.js';
import { hasPostgres, psql, usePostgres } from '../../support/postgres.js';
import { hasOpenssl, useCertificates } from '../../support/tls.js';

describe.skipIf(!hasPostgres || !hasOpenssl)('settings that psql knows', () => {
  const certificates = useCertificates();
  const server = usePostgres();
  afterEach(() => vi.unstubAllEnvs());
  beforeAll(async () => {
    await psql(server.url(), "create user ana password 'long phrase'; create user plain password 'long phrase'");
    const data = join(server.folder, 'data');
    const { uid, gid } = statSync(data);
    for (const [name, path] of [
      ['server.crt', certificates.server.cert],
      ['server.key', certificates.server.key],
    ]) {
      copyFileSync(path, join(data, name));
      chownSync(join(data, name), uid, gid);
    }
    writeFileSync(join(data, 'postgresql.auto.conf'), 'ssl = on\n');
    const logins = { postgres: 'trust', ana: 'scram-sha-256', plain: 'password' };
    const rules = Object.entries(logins).map(([user, method]) => `host all ${user} 127.0.0.1/32 ${method}\n`);
    writeFileSync(join(data, 'pg_hba.conf'), rules.join(''));
    server.stop('fast');
    server.start();
  });
  const databaseAt = (url: string) =>
    withPostgres(url, async (postgres) => (await postgres.rows('select current_database() as name'))[0].name);
  const logIn = (user: string, parameters: string) =>
    databaseAt(`${server.url('postgres', `${user}:long phrase`)}?${parameters}`);

  test.each([
    ['ana', 'channel_binding=require'],
    ['ana', 'channel_binding=require&sslmode=allow'],
    ['ana', 'require_auth=scram-sha-256'],
    ['plain', 'require_auth=!none,!md5'],
    ['postgres', 'target_session_attrs=read-write&gssencmode=disable'],
  ])('%s gets in with %s', async (user, parameters) => {
    expect(await logIn(user, parameters)).toBe('postgres');
  });

  test.each([
    ['ana', 'channel_binding=require&sslmode=disable', 'does not meet channel_binding'],
    ['plain', 'channel_binding=require', 'does not meet channel_binding'],
    ['postgres', 'channel_binding=require', 'does not meet channel_binding'],
    ['postgres', 'channel_binding=required', 'not supported'],
    ['plain', 'require_auth=scram-sha-256', 'does not meet require_auth'],
    ['postgres', 'require_auth=!none', 'does not meet require_auth'],
    ['postgres', 'target_session_attrs=standby', 'is not standby'],
    ['postgres', 'gssencmode=require', 'not supported'],
  ])('%s is kept out by %s', async (user, parameters, message) => {
    await expect(logIn(user, parameters)).rejects.toThrow(message);
  });

  test('hostaddr is where to connect, and host is what the certificate must name', async () => {
    const named = (host) =>
      logIn('ana', `host=${host}&hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert=${certificates.ca}`);
    expect(await named('server.test')).toBe('postgres');
    await expect(named('localhost')).rejects.toThrow('cannot be reached with TLS as asked');
  });

  test('a service comes after the URL and before the variables', async () => {
    await psql(server.url(), 'create database chosen');
    const place = folder({
      services: `[other]\ndbname=no\n\n[shop]\r\n# Ours\r\ndbname=chosen\r\nport=${server.port}\r\n[last]\nuser=no\n`,
    });
    const variables = { PGSERVICEFILE: place.path('services'), PGSERVICE: 'shop', PGDATABASE: 'template1' };
    for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
    expect(await databaseAt('postgres://postgres@127.0.0.1')).toBe('chosen');
    expect(await databaseAt(server.url())).toBe('postgres');
    await expect(databaseAt(`${server.url()}?service=shoq`)).rejects.toThrow('"shoq" is not defined');
  });
});
