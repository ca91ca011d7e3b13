import type { Queryable } from '../../engine/duckdb/session.js';
import { literal } from '../../sql/quote.js';
import { folded } from '../../support/names.js';

const INTO = ' into ';

/** The part of format 3 that files a position's tables under their load's target. Format 1 had `INPUT into TARGET`. */
export async function migratePositionFills(database: Queryable): Promise<void> {
  for (const { source, description } of await database.rows<{ source: string; description: string }>(
    'select source, description from rowsmith.position where description is not null',
  )) {
    const { format1Fills, ...known } = JSON.parse(description) as { format1Fills?: Record<string, string[]> };
    if (!format1Fills) continue;
    const fills: Record<string, string[]> = {};
    for (const [load, tables] of Object.entries(format1Fills)) {
      const target = folded(load.slice(load.indexOf(INTO) + INTO.length));
      fills[target] = [...(fills[target] ?? []), ...tables];
    }
    await database.run(
      `update rowsmith.position set description = ${literal(JSON.stringify({ fills, ...known }))} where source = ${literal(source)}`,
    );
  }
}
