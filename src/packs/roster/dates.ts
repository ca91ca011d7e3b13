import { cells, quoteValue } from '../kit.js';

const STRFTIME = new Map(Object.entries({ yyyy: '%Y', yy: '%y', MMMM: '%B', MMM: '%b', MM: '%m', dd: '%d' }));
const TOKEN = /([A-Za-z])\1*/g;

export const DATE_TOKENS = [...STRFTIME.keys()];

export const isDateFormat = (format: string): boolean =>
  (format.match(TOKEN) ?? []).every((token) => STRFTIME.has(token));

/** A trimmed cell's date in a format such as `yyyy-MM-dd`; null if it is no date. */
export function formattedDate(cell: string, format: string, order?: cells.DateOrder): string {
  const spelled = format.replaceAll('%', '%%').replace(TOKEN, (token) => STRFTIME.get(token) ?? token);
  return `strftime(${cells.anyDate(cell, order)}, ${quoteValue(spelled)})`;
}

/** The local date, as YYYY-MM-DD. */
export function localToday(): string {
  const now = new Date();
  return new Date(now.getTime() - now.getTimezoneOffset() * 60_000).toISOString().slice(0, 10);
}
