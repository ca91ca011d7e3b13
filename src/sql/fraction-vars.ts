/**
 * A var such as `1.50` is text, which keeps its spelling. But DuckDB casts text to the type beside it, and so takes
 * `3 * '1.50'` for 3 * 2. In arithmetic, and where it is ordered, such a var is therefore written as a number.
 * Elsewhere the types around it decide, so it is marked for `withFractionsTyped`.
 */

const FRACTION = /^[-+]?(?:(?:\d+\.\d*|\.\d+)(?:e[-+]?\d+)?|\d+e-\d+)$/i;
const NUMERIC_OPERATOR = /^(?:[-+*/%^]|\/\/|\*\*|[<>]=?)$/;
/** These bind more tightly, and take text. */
const TEXT_OPERATOR = /^(?:\|\||::|\[|\.)/;
const REACH = 2000;

/** A var that is still text, and its name. */
export const OPEN_FRACTION = /'([-+.\deE]+)' \/\* \$(\w+) \*\//g;

const isFraction = (value: unknown): boolean => typeof value === 'string' && FRACTION.test(value);

/** What to put in place of a var if only the types around it are to decide. */
export const openFraction = (name: string, value: unknown): string | undefined =>
  isFraction(value) ? `'${value}' /* $${name} */` : undefined;

/** What to put in place of the var at `start` in `code`, which is SQL without its strings and comments. */
export function fractionAt(code: string, start: number, name: string, value: unknown): string | undefined {
  if (!isFraction(value)) return undefined;
  const before = code.slice(Math.max(0, start - REACH), start).trimEnd();
  const after = code.slice(start + 1 + name.length).trimStart();
  const [left = ''] = /[-+]$|(?:->>?|[*/%^<>=!|]+)$/.exec(before) ?? [];
  const [right = ''] = /^(?:[-+](?!>)|[*/%^<>=!]+)/.exec(after) ?? [];
  if (TEXT_OPERATOR.test(after) || TEXT_OPERATOR.test(left)) return undefined;
  const isBound = /\bbetween(?:\s+\S+\s+and)?$/i.test(before) || /^(?:not\s+)?between\b/i.test(after);
  if (isBound || NUMERIC_OPERATOR.test(left) || NUMERIC_OPERATOR.test(right)) return `(${value})`;
  return openFraction(name, value);
}
