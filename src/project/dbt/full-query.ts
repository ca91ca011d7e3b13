import { escapeRegExp } from '../../support/messages.js';

const JINJA = /\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}/gs;
const INCREMENTAL_BLOCK =
  /\{%-?\s*if\s+is_incremental\(\)\s*-?%\}(.*?)(?:\{%-?\s*else\s*-?%\}(.*?))?\{%-?\s*endif\s*-?%\}/gs;

/** A pattern for what a piece of Jinja compiles to. `this` is known, and any other expression may be anything. */
function patternOf(source: string, self: string): string {
  const [texts, tags] = [source.trim().split(JINJA), source.match(JINJA) ?? []];
  const tagPattern = (tag: string): string => (/^\{\{-?\s*this\s*-?\}\}$/.test(tag) ? escapeRegExp(self) : '.*?');
  return texts
    .flatMap((text, index) => [
      ...text.split(/\s+/).filter(Boolean).map(escapeRegExp),
      ...(tags[index] ? [tagPattern(tags[index])] : []),
    ])
    .join(String.raw`\s*`);
}

/**
 * An incremental model's query as on its first run, from SQL that may have been compiled for a later one.
 * Undefined if what `is_incremental()` added cannot be told for certain.
 */
export function fullQuery(raw: string, compiled: string, self: string): string | undefined {
  const blocks = [...raw.matchAll(INCREMENTAL_BLOCK)];
  if (blocks.length < raw.split('is_incremental').length - 1) return undefined;
  let sql = compiled;
  for (const [, added = '', otherwise = ''] of blocks) {
    const pattern = patternOf(added, self);
    if (pattern.startsWith('.*?') || pattern.endsWith('.*?') || added.includes('{%')) return undefined;
    const found = pattern ? [...sql.matchAll(new RegExp(pattern, 'gs'))] : [];
    if (found.length === 0) continue;
    if (found.length > 1 || otherwise.search(JINJA) >= 0) return undefined;
    sql = sql.replace(new RegExp(pattern, 's'), () => otherwise.trim());
  }
  return sql.includes(self) ? undefined : sql;
}
