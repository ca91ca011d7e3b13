import { ConfigError } from './errors.js';

export function checkTimeZone(timeZone: string): void {
  try {
    offsetAt(0, timeZone);
  } catch {
    throw new ConfigError(`"${timeZone}" is not a time zone`, { hint: 'Name one such as Europe/Berlin or UTC.' });
  }
}

/** As `+01:00`. */
export function offsetAt(instant: number, timeZone: string): string {
  const text = new Intl.DateTimeFormat('en', { timeZone, timeZoneName: 'longOffset' }).format(instant);
  return /[+-]\d\d:\d\d/.exec(text)?.[0] ?? '+00:00';
}

/** How many milliseconds a zone's clocks are ahead of UTC. */
export const shiftAt = (instant: number, timeZone: string): number =>
  -Date.parse(`1970-01-01T00:00:00${offsetAt(instant, timeZone)}`);
