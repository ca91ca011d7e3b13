import type { DbtUnitTest, Manifest } from '../manifest.js';
import { idOfReference, isBlank } from '../manifest.js';
import type { DbtProject } from '../tables.js';

/** One of dbt's unit tests with the keys of ours, or else why it cannot be one. */
export function convertUnitTest(test: DbtUnitTest, manifest: Manifest, { byId }: DbtProject): object | string {
  const subject = byId.get(test.depends_on.nodes[0] ?? '');
  if (subject?.sql === undefined) return 'what it tests is not a model here';
  const { macros, ...settings } = test.overrides ?? {};
  const changesMacros = Object.entries(macros ?? {}).some(([name, value]) => name !== 'is_incremental' || value);
  if (changesMacros || !Object.values(settings).every(isBlank)) return 'its overrides need Jinja';
  if ([...test.given, test.expect].some(({ format }) => format === 'sql')) return 'its rows are written in SQL';

  const given: Record<string, unknown> = {};
  for (const { input, rows } of test.given.filter((one) => one.input.trim() !== 'this')) {
    const table = byId.get(idOfReference(input, manifest) ?? '');
    if (!table) return `its input ${input} is no table`;
    // dbt wants rows even for a table that the SQL does not read, and they would be refused here.
    if (subject.sql.toLowerCase().includes(table.table.name.toLowerCase())) given[table.label] = rows ?? [];
  }
  return { step: subject.label, description: test.description || undefined, given, want: test.expect.rows ?? [] };
}
