/** Times that are kept as numbers, counted from 1970. */

/** The milliseconds in one unit of a number that could be a time of this age. */
export const epochUnit = (text: string): number | undefined =>
  ({ 10: 1000, 13: 1, 16: 0.001 })[/^(\d*)(\.\d+)?$/.exec(text)?.[1]?.length ?? 0];

/** An id may be as large as such a number, so only a column's name tells them apart. */
export const isTimeName = (name: string): boolean =>
  /[a-z]At$/.test(name) || /time|date|_at$|updated|modified|created|changed|edited|stamp|^(ts|at)$/i.test(name);
