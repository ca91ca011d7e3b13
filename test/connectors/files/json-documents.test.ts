import fc from 'fast-check';
import { expect, test } from 'vitest';
import { DocumentSplitter } from '../../../src/connectors/files/json-documents.js';
import { runs } from '../../support/random.js';

test('an array gives its records and their lines, however it is indented and wherever its chunks end', () => {
  const text = fc.string({ unit: fc.constantFrom(...'{}[]",\\\n é') });
  const value = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.dictionary(text, fc.oneof(text, fc.array(text))));
  const layout = fc.tuple(fc.constantFrom(0, 2, '\t'), fc.constantFrom('\n', '\r\n'), fc.integer({ min: 1, max: 400 }));
  fc.assert(
    fc.property(fc.array(value), layout, (values, [indent, lineEnd, size]) => {
      const records = values.map((one) => JSON.stringify(one, null, indent));
      const bytes = Buffer.from(`[${records.join(indent ? ',\n' : ',')}]`.replaceAll('\n', lineEnd));
      const splitter = new DocumentSplitter('a.json');
      const pieces = [];
      for (let at = 0; at < bytes.length; at += size) pieces.push(splitter.write(bytes.subarray(at, at + size)));
      splitter.end();
      const lines = Buffer.concat(pieces).toString().split('\n').slice(0, -1);
      expect(lines.map((line) => JSON.parse(line))).toEqual(records.map((record) => JSON.parse(record)));
      const linesBefore = (index) => (indent && index ? records.slice(0, index).join('\n').split('\n').length : 0);
      expect(splitter.startLines).toEqual(records.map((_, index) => 1 + linesBefore(index)));
    }),
    runs(300),
  );
});
