const VALUE = String.raw`'(?:[^']|'')*'|-?\d+(?:\.\d+)?`;
const TERM = new RegExp(
  String.raw`\s*("[^"]+"|[\p{L}_][\p{L}\d_]*)\s*(?:=\s*(${VALUE})|in\s*\((\s*(?:${VALUE})(?:\s*,\s*(?:${VALUE}))*)\s*\))\s*(?:and\b|$)`,
  'giuy',
);

/**
 * The records that a condition such as `shop = 'east' and id in (1, 2)` spells out, each as SQL by column.
 * Undefined for any other condition.
 */
export function recordsNamedBy(condition: string): Map<string, string>[] | undefined {
  const terms = [...condition.matchAll(TERM)];
  if (terms.map(([text]) => text).join('') !== condition || terms.length === 0) return undefined;
  let records = [new Map<string, string>()];
  for (const [, name = '', one, list] of terms) {
    const values = (one ?? list ?? '').match(new RegExp(VALUE, 'g')) ?? [];
    const column = name.replaceAll('"', '');
    records = records.flatMap((record) => values.map((value) => new Map(record).set(column, value)));
  }
  return records;
}

/** The columns that such a condition gives values for, even in any letter case or by a pattern. */
export function columnsNamedBy(condition: string): string[] {
  const exact = condition.replace(/\b(?:(?:lower|upper|trim)\()+([^()]*)\)+/gi, '$1').replace(/\si?like\s/gi, ' = ');
  return [...((recordsNamedBy(condition) ?? recordsNamedBy(exact))?.[0]?.keys() ?? [])];
}
