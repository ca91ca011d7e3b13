/** Round brackets are common in names, as in `report (1).csv`. They are a pattern only as `(a|b)`, `@(a)` or `!(a)`. */
export function withLiteralBrackets(pattern: string): string {
  return pattern.replace(/\\.|[@!]\([^()/]*\)|\([^()/]*\|[^()/]*\)|[()]/g, (found) =>
    found.length === 1 ? `[${found}]` : found,
  );
}

/** A name as a person reads it, to whom letter case and the way that an accent is stored make no difference. */
export const asRead = (name: string): string => name.normalize().toLowerCase();

/** Tests names against a glob, as a person reads both. A name that looks like a glob matches itself. */
export async function globMatcher(glob: string): Promise<(name: string) => boolean> {
  const { default: picomatch } = await import('picomatch');
  const matches = picomatch(withLiteralBrackets(glob.normalize()), { nocase: true });
  return (name) => asRead(name) === asRead(glob) || matches(name.normalize());
}

/** Office keeps `~$name.xlsx` beside a file that is open. Only a pattern that spells the mark means it. */
export const isLockFile = (path: string, pattern: string): boolean =>
  /(^|\/)~\$[^/]*$/.test(path) && !pattern.includes('~$');
