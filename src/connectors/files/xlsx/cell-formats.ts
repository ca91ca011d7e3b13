import type { Tag } from './parts.js';

/** A sheet stores dates, times, durations and codes such as 00420 as numbers. Only a cell's format tells them apart. */

export type CellFormat =
  { kind: 'number' | 'date' | 'instant' | 'clock' | 'duration' } | { kind: 'code'; digits: number };

/** The year from which days are counted. Excel's 1900 has a 29 February, so before it LibreOffice is one day apart. */
export type Calendar = '1899' | '1900' | '1904';

const DAY = 86_400_000;
const DAYS_TO_1970 = 25_569;
const DAYS_TO_1904 = 1462;
const DAYS_TO_MARCH_1900 = 61;
/** A cell that shows only a clock holds a date as well if it is past this, and otherwise a sum of hours. */
const MAX_DAYS_OF_A_SUM = 1000;

/** The format of each of a workbook's styles, by the number that cells know it by. */
export function formatsIn(styles: readonly Tag[]): CellFormat[] {
  const within = (section: string): Tag['attributes'][] =>
    styles.filter(({ parent }) => parent === section).map(({ attributes }) => attributes);
  const codes = new Map(within('numFmts').map(({ numFmtId, formatCode }) => [numFmtId, formatCode]));
  const bases = within('cellStyleXfs');
  return within('cellXfs').map(({ numFmtId, xfId }) => {
    const id = numFmtId ?? bases[Number(xfId)]?.numFmtId;
    const code = codes.get(id);
    return code === undefined ? builtInFormat(Number(id)) : customFormat(code.toLowerCase());
  });
}

function builtInFormat(id: number): CellFormat {
  const within = (first: number, last: number): boolean => id >= first && id <= last;
  if (id === 46 || id === 79) return { kind: 'duration' };
  if (within(18, 21) || within(32, 33) || within(45, 47) || [75, 76, 78, 80].includes(id)) return { kind: 'clock' };
  return { kind: within(14, 22) || within(27, 36) || within(50, 58) || within(71, 81) ? 'date' : 'number' };
}

function customFormat(code: string): CellFormat {
  const digits = /^0(?:(?:\\?[- ])?0)+(?:;@)?$/
    .exec(code.replace(/\[[^\]]*\]|_./g, ''))?.[0]
    .replace(/[^0]/g, '').length;
  if (digits) return { kind: 'code', digits };
  if (/^yyyy.*ss(\.0+)?(\\? )?" ?utc"$/.test(code)) return { kind: 'instant' };
  // Without literal text, colours, conditions and locales, what is left says what is shown.
  const [shown = ''] = code
    .replace(/"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]|general|standard|am\/pm|a\/p/g, '')
    .split(';');
  // A date may spell out a part, as in yyyy-mm-01 or hh:mm:00.
  if (!/yy|h\]?:m/.test(shown) && /[0#?]/.test(shown.replace(/(s\]?)[.,]0+/, '$1'))) return { kind: 'number' };
  if (shown.includes('[')) return { kind: 'duration' };
  if (/[yd]/.test(shown)) return { kind: 'date' };
  if (/[hs]/.test(shown)) return { kind: 'clock' };
  return { kind: /m|\b(e+|a{3,})\b/.test(shown) ? 'date' : 'number' };
}

/** What a stored number stands for; undefined if that is the number itself. */
export function formattedText(stored: string, format: CellFormat, calendar: Calendar): string | undefined {
  if (format.kind === 'number') return undefined;
  const days = Number(stored);
  if (format.kind === 'code')
    return Number.isSafeInteger(days) && days >= 0 ? String(days).padStart(format.digits, '0') : undefined;
  const milliseconds = Math.round(days * DAY);
  if (!Number.isSafeInteger(milliseconds)) return undefined;
  const hasNoDay = format.kind === 'clock' ? days < MAX_DAYS_OF_A_SUM : calendar !== '1904' && days > 0 && days < 1;
  if (format.kind === 'duration' || hasNoDay) return clockText(milliseconds);
  const isEarly = calendar === '1900' && days >= 0 && days < DAYS_TO_MARCH_1900;
  // Excel shows these as 0 January and 29 February 1900, which are no dates.
  if (isEarly && (days === 0 || days >= DAYS_TO_MARCH_1900 - 1)) return undefined;
  const shift = calendar === '1904' ? DAYS_TO_1904 : Number(isEarly);
  const text = dateText(milliseconds + (shift - DAYS_TO_1970) * DAY);
  return text && format.kind === 'instant' ? `${text}${text.includes('T') ? '' : 'T00:00:00'}Z` : text;
}

/** Whole days recur down a column, and spelling one costs more than parsing its cell. */
const spelledDays = new Map<number, string>();
const MAX_SPELLED_DAYS = 50_000;

function dateText(time: number): string | undefined {
  const known = spelledDays.get(time / DAY);
  if (known) return known;
  const date = new Date(time);
  // Such as a phone number in a column of dates.
  if (!(date.getUTCFullYear() >= 1 && date.getUTCFullYear() <= 9999)) return undefined;
  const text = shortIso(date.toISOString());
  if (time % DAY === 0 && spelledDays.size < MAX_SPELLED_DAYS) spelledDays.set(time / DAY, text);
  return text;
}

/** A sheet has no time zones, and gives every date a time. */
export function shortIso(text: string): string {
  return text.replace(/(T00:00:00)?(\.0+)?Z?$/, '');
}

function clockText(milliseconds: number): string {
  const length = Math.abs(milliseconds);
  const hours = String(Math.floor(length / 3_600_000)).padStart(2, '0');
  return `${milliseconds < 0 ? '-' : ''}${hours}${shortIso(new Date(length % DAY).toISOString().slice(13))}`;
}
