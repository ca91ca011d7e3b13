import type { Lexis } from '../sql/lexer.js';
import { replaceInCode } from '../sql/lexer.js';
import { literal } from '../sql/quote.js';

/** Fixes the clock for a unit test: in SQL by rewriting it, and in code by standing in for `Date`. */

const CLOCK =
  /(?<![\w.$])((now|today|get_current_timestamp|(transaction|statement|clock)_timestamp)\s*\(\s*\)|(current_date|current_timestamp|localtimestamp)\b(\s*\(\s*\d*\s*\))?)/gi;

export function sqlAt(now: Date | undefined, sql: string, lexis?: Lexis): string {
  if (!now) return sql;
  const instant = `cast(${literal(now.toISOString())} as timestamptz)`;
  const fixed = (word: string): string =>
    /^(today|current_date)/i.test(word)
      ? `cast(${instant} as date)`
      : /^local/i.test(word)
        ? `cast(${instant} as timestamp)`
        : instant;
  return replaceInCode(sql, CLOCK, fixed, lexis);
}

export async function codeAt<T>(now: Date | undefined, work: () => Promise<T>): Promise<T> {
  if (!now) return work();
  const real = Date;
  globalThis.Date = new Proxy(real, {
    construct: (target, values, newTarget) => Reflect.construct(target, values.length > 0 ? values : [now], newTarget),
    get: (target, key) => (key === 'now' ? () => now.getTime() : Reflect.get(target, key)),
  });
  try {
    return await work();
  } finally {
    globalThis.Date = real;
  }
}
