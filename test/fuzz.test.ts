import fc from 'fast-check';
import { expect, test } from 'vitest';
import { kinds } from '../src/api/step-kinds.js';
import { readDebezium } from '../src/connectors/debezium/read.js';
import { spool } from '../src/connectors/files/source.js';
import { parseServerUrl } from '../src/connectors/shared/url.js';
import { MessageReader } from '../src/connectors/singer/messages.js';
import { materialize } from '../src/engine/frame/relation.js';
import { parseSqlFile } from '../src/models/derive/sql-file.js';
import { filterRegex } from '../src/packs/catalog/app/filters.js';
import { compileProject, draftOf } from '../src/project/compile.js';
import { selectSteps } from '../src/run/graph/selectors.js';
import { splitStatements } from '../src/sql/split.js';
import { asSeparateCall } from '../src/support/call-state.js';
import { RowsmithError } from '../src/support/errors.js';
import { withScope } from '../src/support/scope.js';
import { commandFor } from '../src/warehouse/console/registry.js';
import { runs } from './support/random.js';
import { readCsv } from './support/read.js';

/** Whatever a parser is given, it gives a result or one of Rowsmith's own errors about the input, and does not hang. */
function survives<T>(input: fc.Arbitrary<T>, usualCases: number, parse: (value: T) => unknown) {
  const property = fc.asyncProperty(input, async (value) => {
    try {
      await withScope({ warn: () => {} }, async () => parse(value));
    } catch (error) {
      if (!(error instanceof RowsmithError) || error.name === 'QueryError') throw error;
    }
  });
  return fc.assert(property, runs(usualCases));
}

const soup = (...words: string[]) =>
  fc.array(fc.constantFrom(...words), { maxLength: 25, size: 'max' }).map((parts) => parts.join(''));

/** A sound message with one value somewhere in it replaced or removed. */
function damaged(message: object) {
  const pathsIn = (value, path = []) =>
    value && typeof value === 'object'
      ? [path, ...Object.keys(value).flatMap((key) => pathsIn(value[key], [...path, key]))]
      : [path];
  const odd = fc.constantFrom(
    undefined,
    null,
    true,
    -1,
    1.5,
    1e300,
    '',
    'x',
    'constructor',
    [],
    [null],
    [[]],
    {},
    { type: 7 },
  );
  return fc.tuple(fc.constantFrom(...pathsIn(message).slice(1)), odd).map(([path, value]) => {
    const copy = structuredClone(message);
    path.slice(0, -1).reduce((parent, key) => parent[key], copy)[path.at(-1)] = value;
    return `${JSON.stringify(copy)}\n`;
  });
}

const SQL = [' ', '\n', '\n\n', ';', "'", '"', '$$', '$a$', '--', '/*', '*/', '(', ')', 'e', '\\', 's.t__', 'select 1'];

test('statements', () =>
  survives(
    soup(
      ...SQL,
      'create data mapping for json from table ',
      ' column c path ',
      "'$'",
      ' to ',
      'alter table ',
      'grant access on ',
    ),
    3000,
    (script) => {
      for (const { text } of splitStatements(script)) {
        expect(script).toContain(text);
        commandFor(text);
      }
    },
  ));

test('directives', () =>
  survives(soup(...SQL, '--metadb:', 'table ', 'require ', 'function ', 'a.b.c ', 'text', '\r\n'), 3000, (text) =>
    parseSqlFile(text, 'a.sql'),
  ));

test('selectors', async () => {
  const pipeline = await compileProject(
    draftOf({ steps: { a: { sql: 'select 1', tags: 'x' }, b: { sql: 'from a' } } }, '.'),
    kinds,
  );
  await survives(soup('a', 'b', '+', '*', '?', '99999999999', 'tag:', 'x', ',', ' ', '(', '\\'), 3000, (selector) =>
    selectSteps(pipeline, { select: [selector] }),
  );
});

test('filters', () =>
  survives(
    fc.oneof(
      soup('{', '}', '[', ']', '"a"', ':', ',', "'", '\\', '^', '$', '*', 'null'),
      fc.jsonValue({ maxDepth: 3 }),
    ),
    3000,
    filterRegex,
  ));

test('URLs', () =>
  survives(
    soup('postgres://', ':', '@', '/', '?', '%', '%zz', '%c3', '[', ']', '5432', 'a', '='),
    3000,
    // Otherwise the passwords would be masked in later tests' messages.
    (url) => asSeparateCall(() => parseServerUrl(url)),
  ));

test('CSV', () =>
  survives(
    soup('a', 'b', '1', ',', ',', ';', '"', '""', '\n', '\n', '\r', '\r\n', ' ', '\t', '\uFEFF', '\0'),
    400,
    (text) => readCsv(text),
  ));

test('Debezium messages', () => {
  const decimal = {
    field: 'n',
    type: 'bytes',
    name: 'org.apache.kafka.connect.data.Decimal',
    parameters: { scale: '2' },
  };
  const fields = [
    { field: 'id', type: 'int32' },
    { field: 'day', type: 'int32', name: 'io.debezium.time.Date' },
    decimal,
  ];
  const message = {
    key: { schema: { fields: fields.slice(0, 1) }, payload: { id: 1 } },
    value: {
      schema: { fields: [{ field: 'after', fields }] },
      payload: { op: 'c', after: { id: 1, day: 5, n: 'BNI=' }, source: { schema: 's', table: 't', ts_ms: 1 } },
    },
  };
  return survives(damaged(message), 600, async (line) => {
    for (const relation of (await readDebezium([await spool([line], 'in')])).values()) await materialize(relation);
  });
});

test('Singer messages', () => {
  const messages = [
    {
      type: 'SCHEMA',
      stream: 't',
      key_properties: ['id'],
      schema: { properties: { id: { type: ['integer'] }, at: { anyOf: [{ type: 'string', format: 'date-time' }] } } },
    },
    { type: 'RECORD', stream: 't', record: { id: 1, at: '2024-01-02T03:04:05Z' }, version: 1 },
    { type: 'BATCH', stream: 't', encoding: { format: 'jsonl' }, manifest: [] },
    { type: 'ACTIVATE_VERSION', stream: 't', version: 1 },
    { type: 'STATE', value: {} },
  ];
  const lines = messages.map((message) => `${JSON.stringify(message)}\n`);
  const syncs = messages.map((message, index) => damaged(message).map((line) => lines.with(index, line).join('')));
  return survives(fc.oneof(...syncs), 800, async (text) => {
    const reader = new MessageReader({ label: 'tap', start: {}, reject: undefined });
    for await (const _ of reader.read(Buffer.from(text), Number.POSITIVE_INFINITY));
    for (const relation of (await reader.take()).output.values()) await materialize(relation);
  });
});
