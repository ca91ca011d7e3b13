/** What a sheet can hold. The writer stores any other value as text, and the reader knows such text by the same rules. */

export const MAX_ROWS = 2 ** 20;
export const MAX_COLUMNS = 2 ** 14;
/** In UTF-16 code units. */
export const MAX_CELL_LENGTH = 32_767;
export const MAX_NUMBER_DIGITS = 15;
/** Spreadsheets disagree about the days before this one. */
export const FIRST_DAY = '1900-03-01';

/** Whether a text is a number or a time that a cell can hold only as text. */
export function fitsOnlyAsText(text: string): boolean {
  if (/^-?(0|[1-9]\d*)(\.\d+)?$/.test(text)) return text.replace(/^[-0.]+|\./g, '').length > MAX_NUMBER_DIGITS;
  return /^\d{4}-\d\d-\d\d(T|$)/.test(text) && (text < FIRST_DAY || /\.\d{4,6}Z?$/.test(text));
}
