/** Quoting. Every name and text that enters a statement passes through here. */

/** A quoted name, or a dotted path of them. */
export function ident(...path: string[]): string {
  return path.map((name) => `"${name.replaceAll('"', '""')}"`).join('.');
}

export function idents(names: readonly string[]): string {
  return names.map((name) => ident(name)).join(', ');
}

/** A value as a SQL literal: `it's` becomes `'it''s'`, and undefined becomes `null`. */
export function literal(value: string | number | bigint | boolean | null | undefined): string {
  if (value === null || value === undefined) return 'null';
  if (typeof value !== 'string') return String(value);
  const quoted = `'${value.replaceAll("'", "''")}'`;
  // A NUL would end the statement's text.
  return value.includes('\0') ? `(${quoted.replaceAll('\0', "' || chr(0) || '")})` : quoted;
}

export function literals(values: readonly string[]): string {
  return values.map(literal).join(', ');
}

/** A path for DuckDB's file readers, which would otherwise take `[`, `*` and `?` as a glob. */
export function withoutGlob(path: string): string {
  return path.replace(/[[*?]/g, '[$&]');
}

export function fileLiteral(path: string): string {
  return literal(withoutGlob(path));
}
