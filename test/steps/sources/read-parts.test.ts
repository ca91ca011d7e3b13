import { describe, expect, test } from 'vitest';
import { workplace } from '../../support/pipeline.js';

describe('a read that fans out', () => {
  const read = async (files, more) => {
    const place = workplace(files);
    const run = await place.run({ all: { read: '*.csv', ...more }, out: { write: 'out.jsonl', from: 'all' } });
    return { text: place.read('out.jsonl'), run };
  };

  test.each([
    ['parts that widen', { '1.csv': 'n\n1\n', '2.csv': 'n,m\n2.5,x\n', '10.csv': 'n\n3\n' }],
    ['parts that disagree', { '1.csv': 'n,d\n1.5,01/02/2024\n1.25,\n', '2.csv': 'N,d\n007,25/12/2024\n' }],
  ])('gives what one task would, with %s', async (_, files) => {
    const [whole, parts] = [await read(files, {}), await read(files, { fanOut: 4 })];
    expect(parts.text).toBe(whole.text);
    expect(new Set(Object.values(parts.run.steps).map((step) => step.task)).size).toBe(6);
  });
});
