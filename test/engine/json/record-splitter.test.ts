import fc from 'fast-check';
import { expect, test } from 'vitest';
import { RecordSplitter } from '../../../src/engine/json/record-splitter.js';
import { parseJson } from '../../../src/engine/json/text.js';
import { cases, SEED } from '../../support/random.js';

function split(text: string, path: string, size = text.length) {
  const envelopes = [];
  const splitter = new RecordSplitter(path, ({ value }) => envelopes.push(value));
  const [bytes, pieces] = [Buffer.from(text), []];
  for (let at = 0; at < bytes.length; at += size) pieces.push(splitter.write(bytes.subarray(at, at + size)));
  splitter.end();
  const lines = Buffer.concat(pieces).toString().split('\n').slice(0, -1);
  return { records: lines.map((line) => parseJson(line)), envelopes };
}

test('gives the records and the rest of any document, wherever its chunks end', () => {
  const tricky = fc.string({ unit: fc.constantFrom(...'"\\,:[]{}\n é') });
  const value = fc.oneof(fc.jsonValue({ maxDepth: 2 }), tricky);
  const records = fc.array(fc.dictionary(tricky, value, { maxKeys: 3 }), { maxLength: 4 });
  fc.assert(
    fc.property(records, value, fc.integer({ min: 1, max: 40 }), fc.nat(2), (rows, other, size, indent) => {
      const text = JSON.stringify({ before: other, a: { 'b "c': rows, after: [other] } }, null, indent);
      const { before, a } = parseJson(text);
      expect(split(text, `$.a['b "c']`, size)).toEqual({
        records: a['b "c'],
        envelopes: [{ before, a: { 'b "c': [], after: a.after } }],
      });
    }),
    { seed: SEED, numRuns: cases(300) },
  );
});

test.each([
  ['{"h":[{"s":{"a":1}},{"s":{"a":2}}]}', '$.h[*].s', [{ a: 1 }, { a: 2 }]],
  ['{"h":[]}', '$.h[*].s', []],
  ['{"d":[{"a":1},{"a":2}]}', '$.d[*]', [{ a: 1 }, { a: 2 }]],
  ['[{"page":1},[{"a":1}]]', '$[1]', [{ a: 1 }]],
  ['{"d":[{"a":1}]}\n{"d":[{"a":2}]}\n', 'd', [{ a: 1 }, { a: 2 }]],
  ['{"d":null}', '$.d', []],
])('%s at %s', (text, path, records) => expect(split(text, path).records).toEqual(records));

test.each(['{"d":[{},]}', '{"d":[,{}]}', '{"d":[{}}', '{"d":[{}]', '{"d":[{}] "e":1}', '{"d":[{}]} x'])(
  'refuses %s',
  (text) => expect(() => split(text, '$.d')).toThrow('not valid JSON'),
);
