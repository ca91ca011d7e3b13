import { parseDuration } from '../../support/duration.js';
import { ConfigError } from '../../support/errors.js';
import { checkTimeZone, offsetAt, shiftAt } from '../../support/time-zone.js';

/** The spans of time that backfills and schedules give a run, as the vars `start` and `end`. */

/** Each is a date, or a time in ISO 8601 with its zone's offset. `end` itself is not in it. */
export type Interval = { start: string; end: string };

const MAX_INTERVALS = 100_000;
const DAY = 86_400_000;
const WALL_TIME = /^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?)?Z?$/;

export const localTime = (instant: number, timeZone: string): string =>
  new Date(instant + shiftAt(instant, timeZone)).toISOString().slice(0, 19) + offsetAt(instant, timeZone);

/**
 * `wall` is what the zone's clocks show, as if that were UTC. A time that they show twice is the first, and one that they
 * skip is moved on by the length of the gap.
 */
function instantOf(wall: number, timeZone: string): number {
  const [before, after] = [wall - shiftAt(wall - DAY, timeZone), wall - shiftAt(wall + DAY, timeZone)];
  return [before, after].find((instant) => instant + shiftAt(instant, timeZone) === wall) ?? before;
}

function wallOf(text: string, timeZone: string): number {
  const wall = WALL_TIME.test(text)
    ? Date.parse(text.length > 10 ? `${text.replace(' ', 'T').replace('Z', '')}Z` : text)
    : Number.NaN;
  if (Number.isNaN(wall) || !new Date(wall).toISOString().startsWith(text.slice(0, 10)))
    throw new ConfigError(`"${text}" is not a date or time`, { hint: 'Write it as 2024-01-31, or 2024-01-31T06:00.' });
  return text.endsWith('Z') ? wall + shiftAt(wall, timeZone) : wall;
}

/** Days and months follow the zone's calendar, and so may be an hour longer or shorter. The last interval ends at `to`. */
export function intervalsOf(from: string, to: string, every: string, timeZone?: string): Interval[] {
  const { amount: count = 0, unit = 's', milliseconds = 0 } = parseDuration(every) ?? {};
  if (count < 1 || !Number.isInteger(count) || unit === 's' || unit === 'ms')
    throw new ConfigError(`"${every}" is not the length of an interval`, {
      hint: 'Write it as 30min, 6h, 1d, 1w, 1mo or 1y.',
    });
  if (unit === 'm' && count <= 12 && (from + to).length === 20)
    throw new ConfigError(`"${every}" could mean months or minutes`, { hint: `Write ${count}mo or ${count}min.` });
  const isByClock = ['m', 'min', 'h'].includes(unit);
  const zone = timeZone ?? 'UTC';
  checkTimeZone(zone);
  const [first, last] = [wallOf(from, zone), instantOf(wallOf(to, zone), zone)];
  const boundary = (index: number): number => {
    const [steps, date] = [index * count, new Date(first)];
    if (isByClock) return instantOf(first, zone) + index * milliseconds;
    if (unit === 'd' || unit === 'w') date.setUTCDate(date.getUTCDate() + steps * (unit === 'w' ? 7 : 1));
    else {
      date.setUTCMonth(date.getUTCMonth() + steps * (unit === 'y' ? 12 : 1));
      // A month that lacks the day ends on its last.
      if (date.getUTCDate() !== new Date(first).getUTCDate()) date.setUTCDate(0);
    }
    // Many long intervals pass the last date that JavaScript has.
    return Number.isNaN(date.getTime()) ? Number.POSITIVE_INFINITY : instantOf(date.getTime(), zone);
  };
  if (boundary(0) >= last)
    throw new ConfigError('--to must be after --from', { hint: 'The last interval ends just before --to.' });
  if (boundary(MAX_INTERVALS) < last) throw new ConfigError(`a backfill takes up to ${MAX_INTERVALS} intervals`);
  const areDates = !timeZone && !isByClock && (from + to).length === 20;
  const written = (instant: number): string => localTime(instant, zone).slice(0, areDates ? 10 : undefined);
  const intervals = [];
  for (let index = 0; boundary(index) < last; index++)
    // A zone may skip a whole day.
    if (boundary(index) < boundary(index + 1))
      intervals.push({ start: written(boundary(index)), end: written(Math.min(boundary(index + 1), last)) });
  return intervals;
}
