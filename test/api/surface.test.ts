import { spawnSync } from 'node:child_process';
import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { folder, ROOT } from '../support/folder.js';

/** Each of these is promised for good: add to the lists, and never take from them. */
const EXPORTS = {
  rowsmith: `
    AccessError BaseTransformer CodeError ConfigError ConnectionError DataError DefaultTransformer
    DeliveryError ExactNumber Frame InterruptedError ProjectError QueryBasedTransformer QueryError
    RowsmithError RunFailedError TimeoutError TransformContext TransformerRegistry definePipeline
    exporter getYamlQueryTemplatePathMappings loader parseJson source quoteName quoteValue runPipeline sensor
    startPipeline stepContext transformer cells fieldOptions sourceColumn wording stepKind z
    diffTables planPipeline retryRun testPipeline traceLineage verifyModels`,
  'rowsmith/catalog': `
    BaseSqlClient Column Database DatabaseConfig DuckDbApp ExtractionInput ExtractionOutput
    ExtractionTaskInput Handler MaterialisedView MySqlApp PostgresApp Procedure RelatedColumn
    RelatedDatabase RelatedMaterialisedView RelatedSchema RelatedTable RelatedTablePartition
    RelatedView Schema SqlApp SqlFunction SqliteApp Table TablePartition View childName readSqlFiles`,
  'rowsmith/roster': `
    RosterContext rosterRegistry`,
  'rowsmith/testing': `
    runStep runTransformer`,
};

test.each(Object.entries(EXPORTS))('%s exports just what is promised', async (entry, names) => {
  expect(Object.keys(await import(entry)).sort()).toEqual(names.trim().split(/\s+/).sort());
});

test("a user's strict TypeScript compiles against the published types", () => {
  const place = folder({
    'package.json': '{"type": "module"}',
    'use.ts': `import { definePipeline, Frame, runPipeline, stepKind, transformer, z } from 'rowsmith';
      import { PostgresApp } from 'rowsmith/catalog';
      import { runStep } from 'rowsmith/testing';

      const rename = transformer((rows: Frame<{ id: number }>) => rows.rename({ id: 'ref' }));
      export const refs: { ref: number }[] = await Frame.fromRows([{ id: 1 }]).rename({ id: 'ref' }).toRows();
      export const used = [new PostgresApp(), runStep(rename), definePipeline({ steps: { a: { read: 'a.csv', headerRow: 2 }, b: { code: rename, from: 'a' } } })];
      const top = stepKind({ name: 'top', options: z.object({ top: z.int() }), prepare: ({ top }) => transformer((rows) => rows.head(top)) });
      const by = stepKind({ name: 'by', options: z.object({ by: z.string() }), prepare: ({ by }) => transformer((rows) => rows.sort(by)) });
      runPipeline(definePipeline({ plugins: [top, by], steps: { a: { read: 'a.csv' }, b: { top: 1, from: 'a' }, c: { by: 'id', from: 'b' } } }));
      definePipeline({ plugins: ['./top.ts'], steps: { b: { top: 1, from: 'a' } } });
      runStep({ top: 1 }, [[{ id: 1 }]], { plugins: [top] });
      // @ts-expect-error
      definePipeline({ plugins: [top], steps: { b: { top: 'one' } } });
      // @ts-expect-error
      definePipeline({ steps: { b: { top: 1 } } });
      // @ts-expect-error
      Frame.fromRows([{ id: 1 }]).select('nope');
      // @ts-expect-error
      definePipeline({ steps: { a: { load: 's.t', mode: 'scd2' } } });`,
  });
  mkdirSync(place.path('node_modules'));
  symlinkSync(ROOT, place.path('node_modules/rowsmith'));
  const flags = ['--noEmit', '--strict', '--skipLibCheck', '--module', 'nodenext', '--target', 'es2022'];
  const { stdout, status } = spawnSync(
    process.execPath,
    [join(ROOT, 'node_modules/typescript/bin/tsc'), ...flags, 'use.ts'],
    { cwd: place.path() },
  );
  expect([stdout.toString(), status]).toEqual(['', 0]);
});
