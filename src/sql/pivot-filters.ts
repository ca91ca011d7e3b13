import { SqlSyntaxError } from './errors.js';
import { codeOnly, tokensOf } from './lexer.js';

/**
 * Finds the FILTER that DuckDB would ignore in a PIVOT. It goes by the text, since DuckDB gives a tree only of a
 * SELECT whose pivots list their values.
 */

/** For up to this many cells, DuckDB 2.0.0 puts a filter of its own in place of an aggregate's. */
const MAX_FILTERED_CELLS = 20;

/** `PIVOT (aggregates FOR lists)`, within the parentheses. */
const STANDARD = /^(?<aggregates>.*?)\bfor\b(?<lists>.*)/dis;
/** `PIVOT source ON lists USING aggregates`. A join in the source may have an ON and a USING too. */
const SIMPLIFIED =
  /\bon\b(?<lists>(?:(?!\b(?:on|join)\b).)*?)\busing\b(?<aggregates>.*?)(?=\b(?<!\.|\bas\s+)(?:on|join|where|group|order|having|qualify|limit|union|except|intersect)\b|$)/dgis;

/** The code from `start` to the end of its statement or its brackets, with all that is in further brackets blanked. */
function levelFrom(code: string, start: number): string {
  let [level, depth] = ['', 0];
  for (let at = start; at < code.length && code[at] !== ';'; at++) {
    const character = code.charAt(at);
    if (')]}'.includes(character) && --depth < 0) break;
    level += depth > 0 ? ' ' : character;
    if ('([{'.includes(character)) depth++;
  }
  return level;
}

/** The fewest cells that these lists give. Values that come from the data may be few, and an IN in a CASE is no list. */
function cellsIn(lists: string): number {
  const level = levelFrom(lists, 0);
  if (/\bcase\b/i.test(level)) return 1;
  return [...level.matchAll(/\bin\s*\(/gi)]
    .map(({ 0: opening, index }) => levelFrom(lists, index + opening.length).match(/,(?=\s*\S)/g)?.length ?? 0)
    .reduce((cells, commas) => cells * (commas + 1), 1);
}

/** For the PIVOT whose keyword ends at `start`. */
function ignoredAfter(code: string, start: number): number | undefined {
  const inside = start + (/^\s*\(/.exec(code.slice(start))?.[0].length ?? 0);
  const standard = inside > start ? STANDARD.exec(levelFrom(code, inside)) : null;
  const [from, forms] = standard ? [inside, [standard]] : [start, levelFrom(code, start).matchAll(SIMPLIFIED)];
  for (const { indices } of forms) {
    const { aggregates, lists } = (indices as RegExpIndicesArray).groups as Record<
      'aggregates' | 'lists',
      [number, number]
    >;
    const textOf = ([first, end]: [number, number]): string => code.slice(from + first, from + end);
    const at = textOf(aggregates).search(/\b(?<=\)\s*)filter\s*\(/i);
    if (at >= 0 && cellsIn(textOf(lists)) <= MAX_FILTERED_CELLS) return from + aggregates[0] + at;
  }
  return undefined;
}

function ignoredIn(sql: string): number | undefined {
  if (!/pivot/i.test(sql)) return undefined;
  const code = codeOnly(sql);
  for (const { 0: keyword, index } of code.matchAll(/\bpivot(?:_wider)?\b/gi)) {
    const at = ignoredAfter(code, index + keyword.length);
    if (at !== undefined) return at;
  }
  // The function query() runs a string.
  const runs = new Set([...code.matchAll(/\bquery\s*\(\s*/gi)].map(({ 0: call, index }) => index + call.length));
  const unquoted = (text: string): string => text.replace(/^(?:e?'|\$\w*\$)|'$/gi, '').replaceAll("''", "'");
  return tokensOf(sql).find(
    ({ kind, text, index }) => kind === 'quoted' && runs.has(index) && ignoredIn(unquoted(text)) !== undefined,
  )?.index;
}

/** `sql` is any statements. `owner` names the view or the macro that they define. */
export function refuseIgnoredFilters(sql: string, owner?: string): void {
  const at = ignoredIn(sql);
  if (at === undefined) return;
  throw new SqlSyntaxError(
    `DuckDB ignores a FILTER in ${owner ? `the PIVOT of ${owner}` : 'this PIVOT'}`,
    owner ? 0 : at,
    'Put the condition in the argument, as in sum(case when … then x end).',
  );
}
