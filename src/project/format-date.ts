import { ConfigError } from '../support/errors.js';

const DATE = /^(\d{4})-(\d\d)-(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d)(?:\.\d+)?)?(?:Z|[-+]\d\d(?::?\d\d)?)?)?$/;
const HINT = 'Write it like YYYY-MM-DD or %Y%m%d, from YYYY YY MM DD HH mm ss, or %Y %y %m %d %H %M %S.';

/** A var that holds a date or a time, as in `${vars.start:YYYY/MM}`. A time keeps its own zone. */
export function formatDate(name: string, value: string, format: string): string {
  const [, year, month, day, hour = '00', minute = '00', second = '00'] = DATE.exec(value) ?? [];
  if (!year) throw new ConfigError(`the var ${name} is not a date such as 2024-01-31, so it takes no format`);
  if (/mm|%M/.test(format) && /YY|DD|%[Yyd]/.test(format) && !/HH|%H/.test(format))
    throw new ConfigError(`the date format ${format} has minutes but no hour`, { hint: 'The month is MM or %m.' });
  const short = year.slice(2);
  const fields: Partial<Record<string, string>> = format.includes('%')
    ? { '%Y': year, '%y': short, '%m': month, '%d': day, '%H': hour, '%M': minute, '%S': second }
    : { YYYY: year, YY: short, MM: month, DD: day, HH: hour, mm: minute, ss: second, T: 'T' };
  return format.replace(format.includes('%') ? /%.?/g : /([a-z])\1*/gi, (field) => {
    const text = fields[field];
    if (text === undefined) throw new ConfigError(`a date format cannot hold ${field}`, { hint: HINT });
    return text;
  });
}
