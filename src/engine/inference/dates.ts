import { ConfigError } from '../../support/errors.js';
import { escapeRegExp } from '../../support/messages.js';

/** Regular expressions that match only valid calendar dates, so that a match needs no further check. */

const MONTHS = 'january february march april may june july august september october november december'.split(' ');
const LEAP = '(?:0[48]|[2468][048]|[13579][26])';

/** Which days go with which months. */
const CALENDAR = [
  { days: '0?[1-9]|1\\d|2[0-8]', months: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12], leap: false },
  { days: '29|30', months: [1, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12], leap: false },
  { days: '31', months: [1, 3, 5, 7, 8, 10, 12], leap: false },
  { days: '29', months: [2], leap: true },
];

const CLOCK_FIELDS: Record<string, string> = {
  '%H': '[01]?\\d|2[0-3]',
  '%I': '0?[1-9]|1[0-2]',
  '%M': '[0-5]\\d',
  '%S': '[0-5]\\d',
  '%f': '\\d{1,6}',
  '%p': '[AaPp][Mm]',
  '%z': 'Z|[-+](?:0\\d|1[0-5])(?::?[0-5]\\d)?',
};

export function anyCase(word: string): string {
  return word.replace(/[a-z]/g, (letter) => `[${letter}${letter.toUpperCase()}]`);
}

function monthName(month: number): string {
  const name = MONTHS[month - 1] ?? '';
  return `${anyCase(name.slice(0, 3))}(?:${anyCase(name.slice(3))})?`;
}

/** A pattern for a `strptime` format. `padded` demands two-digit days and months. */
export function formatPattern(format: string, padded = /%[md]%|%[Yy]%/.test(format)): string {
  const variants = CALENDAR.map(({ days, months, leap }) => {
    const fields: Record<string, string | undefined> = {
      ...CLOCK_FIELDS,
      '%Y': leap ? `\\d\\d${LEAP}|${LEAP}00` : '[1-9]\\d{3}|0[1-9]\\d\\d|00[1-9]\\d|000[1-9]',
      '%y': leap ? `${LEAP}|00` : '\\d\\d',
      '%m': months.map((month) => (month < 10 ? `0?${month}` : month)).join('|'),
      '%b': months.map(monthName).join('|'),
      '%B': months.map(monthName).join('|'),
      '%d': days,
    };
    return format.replace(/%.|[^%]+/g, (token) => {
      if (!token.startsWith('%')) return escapeRegExp(token);
      const field = fields[token];
      if (field === undefined) throw new ConfigError(`a date format cannot hold ${token}`, { hint: FORMAT_HINT });
      return `(?:${padded ? field.replaceAll('0?', '0') : field})`;
    });
  });
  return `(?:${variants.join('|')})`;
}

const FORMAT_HINT = 'Write it like %d/%m/%Y or DD/MM/YYYY, from %Y %y %m %b %d %H %I %M %S %f %p %z.';
const WORD_FIELDS: Record<string, string> = {
  YYYY: '%Y',
  YY: '%y',
  MMMM: '%B',
  MMM: '%b',
  MM: '%m',
  M: '%m',
  DD: '%d',
  D: '%d',
};

/** A user's date format as `strptime` spells it. */
export function dateFormat(spelling: string): string {
  const format = spelling.includes('%')
    ? spelling
    : spelling.replace(/Y+|M+|D+/gi, (word) => WORD_FIELDS[word.toUpperCase()] ?? '%?');
  if (
    ![/%[Yy]/, /%[mbB]/, /%d/].every((field) => field.test(format)) ||
    (format !== spelling && /[^%][a-z]/i.test(format))
  ) {
    throw new ConfigError(`"${spelling}" is not a date format`, { hint: FORMAT_HINT });
  }
  formatPattern(format);
  return format;
}

export const ISO_DATE = formatPattern('%Y-%m-%d', true);
export const MINUTES = '(?:[01]\\d|2[0-3]):[0-5]\\d';
/** Digits past the microsecond would be lost, so only zeros may follow. */
export const SECONDS = ':[0-5]\\d(?:\\.\\d{1,6}0{0,3})?';
export const ZONE = `(?:${CLOCK_FIELDS['%z']})`;
