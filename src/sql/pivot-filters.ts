import { SqlSyntaxError } from './errors.js';
import { offsetOf } from './replace-tables.js';
import { type ParsedSql, partsOfKind } from './syntax.js';

/** For up to this many cells, DuckDB 2.0.0 puts a filter of its own in place of an aggregate's. */
const MAX_FILTERED_CELLS = 20;

export function refuseIgnoredFilters({ text, syntax }: ParsedSql): void {
  for (const { pivots, aggregates } of partsOfKind(syntax, 'pivot')) {
    if (pivots.reduce((cells, { entries }) => cells * entries.length, 1) > MAX_FILTERED_CELLS) continue;
    const calls = aggregates.flatMap(({ value }) => partsOfKind(value, 'call'));
    const filtered = calls.find(({ roles }) => roles?.includes('filter'));
    if (filtered)
      throw new SqlSyntaxError(
        'DuckDB ignores a FILTER in this PIVOT',
        offsetOf(text, filtered.at),
        'Put the condition in the argument, as in sum(case when … then x end).',
      );
  }
}
