import { writeFileSync } from 'node:fs';
import fc from 'fast-check';
import { readFiles } from '../../dist/connectors/files/read.js';
import { scratchPath } from '../../dist/engine/duckdb/scratch.js';
import { withScope } from '../../dist/support/scope.js';

const BYTES = 2 ** 16;
const GROWTH = 4;
/** Linear work keeps its time per byte, and quadratic work would multiply it by `GROWTH`. */
const MAX_SLOWDOWN = 2.5;
/** Below this many milliseconds, compiling and collecting garbage hide the work. */
const NOISE = 100;

const CELLS = ['', '""', '1', '"1"', '1.5', '"1,234"', '1e-7', '2024-02-29', '1/2/2024', 'n/a', ' ', 'x', '"a\nb"'];
const VALUES = ['null', '1', '1.5', '1e300', '"x"', '"\\u00e9"', '"2024-02-29"', '[]', '[[1],[2]]', '{"a":{"b":1}}'];
const DAMAGE = ['"', '""', '\\', ',', ' ', '0', '.', '\r', '\n', '{', '[', '"a":', 'é'];

const rowsOf = (values) =>
  fc.array(fc.array(fc.constantFrom(...values), { minLength: 1, maxLength: 4 }), { minLength: 1 });
const inputs = fc.record({
  format: fc.constantFrom('csv', 'jsonl', 'json'),
  width: fc.constantFrom(2, 8, 60, 400),
  cells: rowsOf(CELLS),
  values: rowsOf(VALUES),
  damage: fc.option(fc.tuple(fc.constantFrom(...DAMAGE), fc.boolean()), { freq: 2 }),
});

/** Damage is a piece in every fifth record, or one run of it that grows with the file. */
function textOf({ format, width, cells, values, damage }, bytes) {
  const names = Array.from({ length: width }, (_, column) => `c${column}`);
  const pick = (rows, row, column) => rows[row % rows.length].at(column % rows[row % rows.length].length);
  const [piece, isRun] = damage ?? [''];
  const records = format === 'csv' ? [names.join()] : [];
  for (let row = 0, size = 0; size < bytes; row++) {
    const record =
      format === 'csv'
        ? names.map((_, column) => pick(cells, row, column)).join()
        : `{${names.map((name, column) => `"${name}":${pick(values, row, column)}`)}}`;
    const extra = piece.repeat(isRun ? (row === 5 ? bytes / 2 : 0) : Number(row % 5 === 4));
    records.push(record.slice(0, -1) + extra + record.slice(-1));
    size += record.length + extra.length + 1;
  }
  return format === 'json' ? `[${records.join(',\n')}]` : records.join('\n');
}

function surveyed(input, bytes) {
  return withScope({ warn: () => {} }, async () => {
    const [path, text] = [scratchPath(`.${input.format}`), textOf(input, bytes)];
    writeFileSync(path, text);
    const started = performance.now();
    await readFiles(path, { reject: () => {} }).catch((error) => {
      if (error.name !== 'DataError') throw error;
    });
    const milliseconds = performance.now() - started;
    return { milliseconds, perByte: (milliseconds * 1e6) / text.length };
  });
}

/** Surveys `rows` random inputs, half of them damaged, each at two sizes. */
export default async function survey({ rows: count = 300 }) {
  const found = [];
  for (const input of fc.sample(inputs, { numRuns: count, seed: 1 })) {
    const [small, large] = [await surveyed(input, BYTES), await surveyed(input, GROWTH * BYTES)];
    const slowdown = large.milliseconds > NOISE ? large.perByte / small.perByte : 0;
    found.push({ input, perByte: Math.round(large.perByte), slowdown });
  }
  found.sort((a, b) => b.perByte - a.perByte);
  console.log(`\nsurvey: the slowest of ${count} inputs; the median takes ${found[count >> 1].perByte} ns a byte`);
  console.table(
    found.slice(0, 5).map(({ input: { format, width, damage }, perByte, slowdown }) => ({
      format,
      width,
      damage: JSON.stringify(damage),
      'ns a byte': perByte,
      [`against a file ${GROWTH} times smaller`]: Number(slowdown.toFixed(2)),
    })),
  );
  const worst = found.find(({ slowdown }) => slowdown > MAX_SLOWDOWN);
  if (worst) throw new Error(`time grows faster than the input for ${JSON.stringify(worst.input)}`);
  return [];
}
