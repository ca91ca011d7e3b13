import { ConfigError } from '../../support/errors.js';

/** The values of an API's cursor: numbers and ISO 8601 times, kept as the API spells them. */

/** A length of time, or an amount in the cursor's own units. */
export type Overlap = { milliseconds: number } | { amount: number };

const NUMBER = /^-?\d+(\.\d+)?([eE][-+]?\d+)?$/;
const TIME = /^(\d{4}-\d\d-\d\d)(?:([T ])(\d\d:\d\d(?::\d\d(?:\.\d+)?)?)( ?(?:Z|[+-]\d\d(?::?\d\d)?))?)?$/;
/** No clock is further behind UTC, or further ahead of it. */
export const [WESTMOST, EASTMOST] = [12 * 3_600_000, 14 * 3_600_000];

export const isTime = (text: string): boolean => TIME.test(text);
export const hasZone = (text: string): boolean => Boolean(TIME.exec(text)?.[4]);

/** A number that never falls as the value rises, though close values may share one. NaN if it has no order. */
export function rankOf(text: string): number {
  // The usual spelling needs no rewriting, and this runs for every record.
  if (text[10] === 'T' && text.endsWith('Z') && isTime(text)) return Date.parse(text);
  const [, date, , time = '00:00', zone = 'Z'] = TIME.exec(text) ?? [];
  if (date)
    return Date.parse(
      `${date}T${time}${zone.trim().replace(/^([+-]\d\d):?(\d\d)?$/, (_, hours, minutes = '00') => `${hours}:${minutes}`)}`,
    );
  return NUMBER.test(text) ? Number(text) : Number.NaN;
}

/** An earlier value with the same spelling, rounded down. Unless told, just enough to ask for the value itself again. */
export function stepBack(text: string, given: Overlap | undefined): string {
  const [, date, separator = '', time = '', zone = ''] = TIME.exec(text) ?? [];
  const by = given ?? (date ? { milliseconds: 1000 } : { amount: Number(text) === 0 ? 0 : 1 });
  if (Object.values(by)[0] === 0) return text;
  if (date && 'milliseconds' in by) {
    const earlier = new Date(Date.parse(`${date}T${time || '00:00'}Z`) - Math.ceil(by.milliseconds)).toISOString();
    return (
      earlier.slice(0, 10) + separator + earlier.slice(11, -1).padEnd(time.length, '0').slice(0, time.length) + zone
    );
  }
  if (!date && 'amount' in by)
    return String((/^-?\d+$/.test(text) ? BigInt(text) : BigInt(Math.floor(Number(text)))) - BigInt(by.amount));
  throw new ConfigError(`the cursor is a ${date ? 'time' : 'number'}, and its overlap is not`, {
    hint: date ? 'Write a duration, such as 1h.' : "Write a number in the cursor's own units, such as 3600.",
  });
}

/** The value for a request. A whole number goes into a JSON body as a number. */
export const asParameter = (text: string): string | bigint => (/^(0|-?[1-9]\d*)$/.test(text) ? BigInt(text) : text);
