import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { serve } from '../../support/api.js';
import { readAll } from '../../support/read.js';
import { zip } from '../../support/zip.js';

/** `id`, 1 and 2 on three lines, from the zstd command. */
const ZSTD = Buffer.from('KLUv/QRYOQAAaWQKMQoyCunNU1c=', 'base64');
const IDS = [{ id: 1 }, { id: 2 }];

test('a zip archive gives its files in order of name, without what macOS adds', async () => {
  const archive = zip({
    'd/10.csv': 'id\n2\n',
    'd/9.csv': 'id\n1\n',
    '__MACOSX/d/._9.csv': '\0\0',
    'd/.DS_Store': 'x',
  });
  expect((await readAll({ export: archive }, { fileColumn: 'file' })).rows).toEqual([
    { id: 1, file: 'export/d/9.csv' },
    { id: 2, file: 'export/d/10.csv' },
  ]);
});

test('files of several kinds need members', async () => {
  const files = { 'a.zip': zip({ 'README.txt': 'Hello', 'data/a.json': JSON.stringify(IDS) }) };
  await expect(readAll(files)).rejects.toThrow('several kinds');
  expect((await readAll(files, { members: '*.json' })).rows).toEqual(IDS);
});

test('zstd is read by its content, in any number of frames', async () => {
  expect((await readAll({ 'a.csv.zst': ZSTD })).rows).toEqual(IDS);
  expect((await readAll({ a: Buffer.concat([ZSTD, ZSTD]) })).rows).toHaveLength(5);
});

const changed = (bytes: Buffer) => Buffer.from(bytes.toString('latin1').replace('1\n2', '1\n3'), 'latin1');
function overstated() {
  const archive = zip({ 'a.csv': 'id\n1\n' });
  archive.writeUInt32LE(2 ** 31, archive.indexOf('PK\x01\x02') + 24);
  return archive;
}

test.each([
  ['a changed zip', changed(zip({ 'a.csv': 'id\n1\n2\n' }, { isStored: true })), 'cannot be unpacked'],
  ['a cut zip', zip({ 'a.csv': 'id\n1\n' }).subarray(0, 50), 'cannot be unpacked'],
  ['a zip in a zip', zip({ 'a.zip': zip({ 'a.csv': 'id' }) }), 'archive inside an archive'],
  ['a zip past the limit', overstated(), 'limit of 1 GiB'],
  ['changed zstd', changed(ZSTD), 'cannot be unpacked'],
  ['cut zstd', ZSTD.subarray(0, -6), 'cannot be unpacked'],
])('%s is refused', (_, bytes, message) => expect(readAll({ a: bytes })).rejects.toThrow(message));

test('a URL is read through redirects and a broken connection, but a web page is not', async () => {
  const { origin, requests } = await serve(({ url }, response) => {
    if (url.pathname === '/page') return '<!DOCTYPE html><p>Sign in';
    if (url.pathname === '/latest') return void response.writeHead(302, { location: '/a.csv' }).end();
    if (requests.length === 2) return void response.write('id\n1\n', () => response.destroy());
    return void response.setHeader('content-encoding', 'gzip').end(gzipSync('id\n1\n2\n'));
  });
  expect((await readAll({}, {}, `${origin}/latest?v=*`)).rows).toEqual(IDS);
  await expect(readAll({}, {}, `${origin}/page`)).rejects.toThrow('is a web page');
});
