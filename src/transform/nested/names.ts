/** Separates the keys of a path in a column's `spelling`. */
const SEPARATOR = '\u001f';

export const spellingOf = (path: readonly string[]): string => path.join(SEPARATOR);

/** The first key of a spelling: the input column that a flattened one came from. */
export const firstKeyOf = (spelling: string): string => spelling.split(SEPARATOR)[0] as string;

/** A key as Metadb names its column: `HTTPServer` is `http_server`, `Mixed_Case` is `mixed__case`. */
export function metadbName(key: string): string {
  return key
    .replace(/^#?@?/, '')
    .replace(/(?<=\P{Lu})(?=\p{Lu})|(?<=.)(?=\p{Lu}\P{Lu})/gsu, '_')
    .toLowerCase();
}

/** A key in snake_case, which needs no quotes: `Order No.` and `orderNo` are both `order_no`. */
export function snakeName(key: string): string {
  const words = key.replace(/(?<=[\p{Ll}\p{N}])(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})/gu, ' ');
  return (words.match(/[\p{L}\p{M}\p{N}_]+/gu) ?? []).join('_').toLowerCase() || '_';
}

/** A path as users write it: `$.tags.tagList`. */
export const pathLabel = (path: readonly string[]): string => ['$', ...path].join('.');
