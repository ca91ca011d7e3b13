import { ConfigError, DataError } from '../../support/errors.js';
import { excerpt } from '../../support/messages.js';
import { shiftAt } from '../../support/time-zone.js';
import { epochUnit } from '../shared/epoch.js';
import { hasZone, isTime, rankOf, WESTMOST } from './cursor-value.js';

/** A time cursor in the spelling that a request needs. It is always rounded down. */

const NAMED: Record<string, string | undefined> = {
  iso: '%Y-%m-%dT%H:%M:%SZ',
  date: '%Y-%m-%d',
  unix: '%s',
  unix_ms: '%s%g',
};

/** Where each field stands in an ISO time. */
const FIELDS: Record<string, [number, number] | undefined> = {
  Y: [0, 4],
  m: [5, 7],
  d: [8, 10],
  H: [11, 13],
  M: [14, 16],
  S: [17, 19],
  g: [20, 23],
};

export function checkFormat(format: string): void {
  if (NAMED[format] || (format.includes('%') && !/%(?![YmdHMSgfsz])/.test(format))) return;
  throw new ConfigError(`"${format}" is not a format of time`, {
    hint: 'Write iso, date, unix or unix_ms; or a pattern of %Y, %m, %d, %H, %M, %S, %g, %f and %z, such as "%Y-%m-%d %H:%M".',
  });
}

export function formatCursor(text: string, format: string, timeZone: string | undefined): string {
  const instant = isTime(text)
    ? rankOf(text)
    : Math.floor(Number(text) * (epochUnit(text) ?? (Number(text) ? Number.NaN : 0)));
  if (Number.isNaN(instant))
    throw new DataError(`the cursor is ${excerpt(text)}, and format needs a time`, { hint: 'Leave format out.' });
  const pattern = NAMED[format] ?? format;
  // The server reads a time without a zone by a clock of its own. If that is not known, the earliest misses nothing.
  const isLocal = !/%[sz]|Z|[+-]00:?00|UTC|GMT/.test(pattern) && (hasZone(text) || !isTime(text));
  const local = timeZone ? wallClock(instant, timeZone) : instant - WESTMOST;
  const iso = new Date(Math.max(isLocal ? local : instant, Math.min(instant, 0))).toISOString();
  const others: Record<string, string> = {
    s: `${Math.floor(instant / 1000)}`,
    f: `${iso.slice(20, 23)}000`,
    z: '+0000',
  };
  return pattern.replace(/%(.)/g, (_, field: string) => others[field] ?? iso.slice(...(FIELDS[field] ?? [])));
}

/** What a zone's clocks show, as if it were UTC. Around a change of clocks, the earlier reading. */
function wallClock(instant: number, timeZone: string): number {
  return instant + Math.min(...[-3_600_000, 0, 3_600_000].map((away) => shiftAt(instant + away, timeZone)));
}
