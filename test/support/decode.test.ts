import iconv from 'iconv-lite';
import { expect, test } from 'vitest';
import { decoderFor, decodeText } from '../../src/support/decode.js';
import { readAll, readCsv } from './read.js';

test.each([
  ['utf-8', 'Zoë 😀 \uFFFD'],
  ['utf-16be', 'Zoë 😀 \uFFFD'],
  ['windows-1252', '5 € ’'],
  ['cp850', 'Größe'],
  ['shift_jis', '東京'],
])('%s is decoded, wherever its bytes are cut', (encoding, text) => {
  const decode = decoderFor({ label: 'a', encoding });
  expect([...iconv.encode(text, encoding)].map((byte) => decode(Uint8Array.of(byte))).join('') + decode()).toBe(text);
});

test.each(['utf-8', 'utf-16le', 'utf-16be', 'utf-32le'])('the byte order mark of %s overrules a name', (encoding) => {
  expect(decodeText(iconv.encode('\uFEFFé', encoding), { label: 'a', encoding: 'latin1' })).toBe('é');
});

test.each([
  ['utf-8', '61e9'],
  ['utf-16le', '3dd86100'],
  ['windows-1252', '81'],
  ['shift_jis', '93'],
])('bytes that are not %s name the option', (encoding, hex) => {
  expect(() => decodeText(Buffer.from(hex, 'hex'), { label: 'a', encoding })).toThrow(
    expect.objectContaining({ message: `a is not valid ${encoding}`, hint: expect.stringContaining('encoding') }),
  );
});

test.each([
  ['windows-1251', 'Москва'],
  ['shift_jis', '東京都'],
])('a CSV file in %s needs the option', async (encoding, city) => {
  const bytes = iconv.encode(`city\n${city}\n`, encoding);
  await expect(readCsv(bytes)).rejects.toThrow('not valid UTF-8');
  expect((await readCsv(bytes, { encoding })).rows).toEqual([{ city }]);
});

test.each([
  ['a.jsonl', '{"n":1}\n', {}],
  ['a.txt', '  1\n', { fields: { n: '1-3' } }],
])('%s in UTF-16 without a byte order mark needs the option', async (name, text, options) => {
  const files = { [name]: Buffer.from(text, 'utf16le') };
  await expect(readAll(files, options)).rejects.toThrow('UTF-16 without a byte order mark');
  expect((await readAll(files, { ...options, encoding: 'utf-16le' })).rows).toEqual([{ n: 1 }]);
});
