/** Round brackets are common in names, as in `report (1).csv`. They are a pattern only as `(a|b)`, `@(a)` or `!(a)`. */
export function withLiteralBrackets(pattern: string): string {
  return pattern.replace(/\\.|[@!]\([^()/]*\)|\([^()/]*\|[^()/]*\)|[()]/g, (found) =>
    found.length === 1 ? `[${found}]` : found,
  );
}
