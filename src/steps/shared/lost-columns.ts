import { findColumn } from '../../engine/frame/match-columns.js';
import { namesOf, type Relation } from '../../engine/frame/relation.js';
import type { RunContext } from '../../run/graph/run-context.js';
import { DataError } from '../../support/errors.js';
import { someOf } from '../../support/messages.js';

/**
 * A table never drops a column by itself, so one that is renamed or dropped at its source would fill with nulls, under
 * whatever reads it. The run stops instead, unless it is forced. `context` must recall what it was last told.
 */
export async function checkLostColumns(output: ReadonlyMap<string, Relation>, context: RunContext): Promise<void> {
  const { tables = {} } = ((await context.recall()) ?? {}) as { tables?: Record<string, string[]> };
  const known = new Map(Object.entries(tables));
  const findings: string[] = [];
  let wasLoaded = false;
  for (const { source, columns } of output.values()) {
    if (!source?.columns) continue;
    const label = `${source.schema}.${source.table}`;
    const before = known.get(label) ?? [];
    const lacking = (names: readonly string[], among: readonly string[]): string[] => {
      const others = among.map((name) => ({ name }));
      return [...new Set(names)].filter((name) => !findColumn(others, name));
    };
    const lost = lacking([...before, ...namesOf(columns)], source.columns);
    const gained = before.length > 0 ? lacking(source.columns, before) : [];
    const quoted = (names: readonly string[]): string => someOf(names.map((name) => `"${name}"`));
    if (lost.length > 0)
      findings.push(
        `${label} no longer has ${quoted(lost)}${gained.length > 0 ? `, and now has ${quoted(gained)}` : ''}`,
      );
    wasLoaded ||= lost.some((name) => before.includes(name));
    known.set(label, [...source.columns]);
  }
  if (wasLoaded && !context.force)
    throw new DataError(`${findings.join('; ')}, so its copy would fill with nulls`, {
      hint: 'Nothing was loaded. Change whatever reads that column, then run once with --force to go on without it.',
    });
  for (const finding of findings) context.log.warn(`${finding}, which is null in the rows loaded from now on`);
  context.remember({ tables: Object.fromEntries(known) });
}
