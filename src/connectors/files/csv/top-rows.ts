import { isPlaceholder } from '../../../engine/inference/stray-values.js';
import { hasNameWord, isCommonName, saysNote, saysStamp, saysTitle } from './wording.js';

/** Tells a header from data, and a row of units from both, by comparing a row with those below it. */

type Cells = readonly (string | null)[];

const NUMBER = /^[-−+(]?\p{Sc}? ?-?\d[\d.,'’ \u00a0\u202f]*([eE][-+]?\d+)?( ?[\p{Sc}%])?[-)]?$/u;
const KINDS = {
  date: /^(\d{1,4}([-/.])\d\d?\2\d{1,4}|\d\d?[- ]\p{L}{3,9}[- ]\d{2,4}|\p{L}{3,9} \d\d?,? \d{4})([T ]\d.*)?$/u,
  time: /^\d\d?:\d\d(:[\d.]+)?( ?[ap]m)?$/i,
  number: NUMBER,
  boolean: /^(true|false)$/i,
  email: /^[^\s@]+@[^\s@]+\.\w+$/,
  url: /^https?:\/\//,
  uuid: /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i,
  code: /^[A-Z]{1,4}[-_/]?\d{3,}$/,
};

const KNOWN_UNIT = [
  '[kmcµμunMGhd]?(m|g|l|L|s|A|V|W|Wh|J|N|Pa|Hz|B|bar|mol|S|t)[23²³]?',
  '°[CFK]?|deg ?[CF]?|K|%|‰|\\p{Sc}|[kM]?(EUR|USD|GBP|CHF|JPY|CAD|AUD)',
  'h|hr|hours?|min|sec|days?|years?|lbs?|oz|ft|in|mi|mph|psi|ppm|ppb|rpm|dB|kcal|pcs|ha|UTC|[Uu]nits?',
].join('|');
/** Such as `kg`, `m/s` or `YYYY-MM-DD`. */
const UNIT = new RegExp(`^((${KNOWN_UNIT})([/ ](${KNOWN_UNIT}))*|[YMDHSymdhs]{2,4}([-/.: ][YMDHSymdhs]{2,4})+)$`, 'u');
const BRACKETED = /^\[(.*)\]$|^\((.*)\)$/;

export const isFilled = (cell: string | null | undefined): cell is string =>
  !!cell?.trim() && !isPlaceholder(cell.trim());
export const filledOf = (cells: Cells): string[] => cells.filter(isFilled).map((cell) => cell.trim());
export const kindOf = (cell: string): string | undefined =>
  cell.length > 80 ? undefined : Object.entries(KINDS).find(([, pattern]) => pattern.test(cell.trim()))?.[0];

export const isYear = (cell: string): boolean => /^\s*(19|20)\d\d\s*$/.test(cell);

/** The kind of value that all these rows have in a column, if there is one. */
function kindBelow(rows: readonly Cells[], column: number): string | undefined {
  let kind: string | undefined;
  for (const cells of rows) {
    const cell = cells[column];
    if (!isFilled(cell)) continue;
    const found = kindOf(cell);
    if (!found || (kind && kind !== found)) return undefined;
    kind = found;
  }
  return kind;
}

/** Whether these rows have values in some column, and values of one kind or none in each. */
export function shareKinds(rows: readonly Cells[]): boolean {
  const columns = (rows[0] ?? []).map((_, column) => filledOf(rows.map((cells) => cells[column] ?? null)).map(kindOf));
  return (
    columns.some((kinds) => kinds.length === rows.length && kinds[0]) &&
    columns.every((kinds) => new Set(kinds).size < 2)
  );
}

/** Whether a row holds the same kinds of value as those below it, and no name stands above a column of values. */
export function readsAsData(first: Cells, below: readonly Cells[]): boolean {
  const filled = [...first.entries()].filter((entry): entry is [number, string] => isFilled(entry[1]));
  const alike = filled.filter(([column, cell]) => {
    const kind = kindOf(cell);
    if (!kind) return false;
    // Years head columns of figures.
    if (isYear(cell)) return below.length > 0 && below.every((cells) => isYear(cells[column] ?? ''));
    return below.length === 0 || kind === kindBelow(below, column);
  });
  return alike.length > 0 && !namesValues(first, below);
}

const NULL_WORD = /^(NULL|null|#?N\/A|n\/a|NA|NaN|nan|None|\\N|-)$/;

/** Whether a first row with no value to compare, or only what may be a year, shows other signs of being data. */
export function hintsAtData(first: Cells, rows: readonly Cells[]): boolean {
  const spelled = (cells: Cells): string => filledOf(cells).join().replaceAll('"', '').toLowerCase();
  const below = rows.filter((cells) => spelled(cells) !== spelled(first));
  const columns = first.map((cell, column) => ({
    name: cell?.trim() ?? '',
    cells: below.map((cells) => cells[column]?.trim() ?? ''),
    kind: kindBelow(below, column),
  }));
  const words = columns.filter(({ name }) => isFilled(name) && !kindOf(name));
  const headsValues = words.some(({ cells }) => 2 * cells.filter(kindOf).length > filledOf(cells).length);
  if (words.length === 0 || headsValues || nameShare(words.map(({ name }) => name)) >= 0.5) return false;
  // A survey's column for a tick box holds its own name or nothing.
  const recurs = words.some(
    ({ name, cells }) =>
      !isCommonName(name) && cells.includes(name) && !(cells.includes('') && new Set(filledOf(cells)).size === 1),
  );
  if (recurs) return true;
  const isStyledApart = [LOWER_CASE, UPPER_CASE].some((style) =>
    words.every(({ name, cells }) => style.test(name) && !cells.some((cell) => style.test(cell))),
  );
  if (isStyledApart || words.some(({ name }) => hasNameWord(name))) return false;
  // An index has no name.
  const lacksValue = columns.some(({ name, kind }, column) => kind && (name ? NULL_WORD.test(name) : column > 0));
  return lacksValue || yearsMayBeAmounts(columns.filter(({ name, kind }) => isYear(name) && kind === 'number'));
}

/** Years that head columns form a series, or are of another order than the figures below them. */
function yearsMayBeAmounts(columns: readonly { name: string; cells: readonly string[] }[]): boolean {
  const years = [...new Set(columns.map(({ name }) => Number(name)))];
  if (years.length > 2 || (years.length === 2 && Math.max(...years) - Math.min(...years) <= 10)) return false;
  const sizeOf = (cell: string): number => Number(cell.replace(/[.,]\d\d?\D*$|\D/g, ''));
  return columns.some(({ cells }) => cells.map(sizeOf).some((size) => size >= 20 && size < 200_000));
}

/** Whether a row has a name above a column of values, as only a header does. */
export function namesValues(first: Cells, below: readonly Cells[]): boolean {
  return first.some((cell, column) => isFilled(cell) && !kindOf(cell) && kindBelow(below, column));
}

/**
 * Whether a row has a value in a column of values, or is as full as a row above and shares a cell with it. Neither a
 * footer nor another table's header is likely to.
 */
export function continuesTable(
  cells: Cells,
  above: readonly Cells[],
  hasType: (column: number) => boolean | undefined,
): boolean {
  const hasValue = cells.some((cell, column) => {
    const kind = isFilled(cell) && kindOf(cell);
    return kind && (hasType(column) || kind === kindBelow(above, column));
  });
  const filled = filledOf(cells).length;
  const isLike = (row: Cells): boolean =>
    filled >= filledOf(row).length && cells.some((cell, column) => isFilled(cell) && cell === row[column]);
  return hasValue || (filled > 1 && nameShare(cells) === 0 && above.some(isLike));
}

/** Whether a row of nothing but words names a column that the row above leaves unnamed. An index has no name. */
export function namesMore(upper: Cells, lower: Cells): boolean {
  const fillsGap = lower.some(
    (cell, column) => column > 0 && column < upper.length && isFilled(cell) && !upper[column]?.trim(),
  );
  return fillsGap && !lower.some((cell) => isFilled(cell) && kindOf(cell) && !isYear(cell));
}

/** The share of a row's filled cells that are common names of columns. */
export function nameShare(cells: Cells): number {
  const filled = cells.filter(isFilled);
  return filled.filter(isCommonName).length / (filled.length || 1);
}

const LOWER_CASE = /^\p{Ll}[\p{Ll}\d_]*$/u;
const UPPER_CASE = /^\p{Lu}[\p{Lu}\d_ ]*$/u;
const hasStyle = (cells: Cells, style: RegExp): boolean => filledOf(cells).every((text) => style.test(text));

/** Whether a row of common names stands below one that reads more like a title. */
function namesBetter(upper: Cells, lower: Cells, below: readonly Cells[]): boolean {
  const [title, share] = [filledOf(upper), nameShare(lower)];
  const others = Math.max(...[upper, ...below].map(nameShare));
  // Single words may well be a header, as of a table that lists columns.
  if (!title.some((text) => /\s/.test(text) || kindOf(text))) return share > 0.5 && others === 0;
  return share > others && (share > 0.5 || title.some((text) => saysTitle(text)));
}

/** Whether a row is a label and its value, a line such as `Exported by Ana`, or one phrase in every cell. */
function readsAsNote(cells: Cells): boolean {
  const texts = filledOf(cells);
  const [first = ''] = texts;
  if (nameShare(cells) > 0.5) return false;
  // A header may have a colon after each name, or a column `Created by`.
  if (first.endsWith(':')) return texts.some((text) => !text.endsWith(':'));
  if (saysNote(first) && first.split(' ').length > 2) return nameShare(cells) === 0 || saysStamp(first);
  return saysStamp(texts.join(' ')) || (/\s/.test(first) && texts.length > 1 && new Set(texts).size === 1);
}

/**
 * Whether `lower` could be the header, and `upper` a title that is as wide. Above nothing but text, only wording and
 * letter case tell. `isSetApart` says that an empty line stands between them, and nowhere below.
 */
export function mayBeTitle(upper: Cells, lower: Cells, below: readonly Cells[], isSetApart: boolean): boolean {
  const names = filledOf(lower).map((name) => name.toLowerCase());
  const isWords = names.every((name) => !kindOf(name) || isYear(name)) && new Set(names).size === names.length;
  const isWide = names.length >= Math.max(2, filledOf(upper).length);
  if (below.length === 0 || !isWide || !isWords || hasStyle(upper, LOWER_CASE)) return false;
  if (namesBetter(upper, lower, below) || readsAsNote(upper)) return true;
  const hasOwnStyle = [LOWER_CASE, UPPER_CASE].some(
    (style) => hasStyle(lower, style) && below.length > 1 && ![upper, ...below].some((cells) => hasStyle(cells, style)),
  );
  return nameShare(upper) === 0 && (hasOwnStyle || isSetApart);
}

/** Whether a lone cell names a column of lists such as `a|b`, and is no title above a table whose header is `next`. */
export function headsLists(first: Cells, [next = [], ...below]: readonly Cells[]): boolean {
  const mayBeHeader = nameShare(next) > 0 || namesValues(next, below) || next.some((cell) => isYear(cell ?? ''));
  if (first.length > 1 || mayBeHeader) return false;
  const recurs = below.some(
    (cells) => cells.join() !== next.join() && filledOf(cells).some((cell) => next.includes(cell)),
  );
  // The last row may be a footer.
  const isRagged = below.slice(0, -1).filter((cells) => cells.length !== next.length).length > 1;
  return recurs || isRagged || hasStyle(first, LOWER_CASE);
}

/** `units` for a row of nothing but units above columns of values, and `unclear` for one of other words. */
export function unitsIn(first: Cells, below: readonly Cells[]): 'units' | 'unclear' | undefined {
  const filled = [...first.entries()].filter((entry): entry is [number, string] => isFilled(entry[1]));
  if (first.length < 2 || filled.some(([, cell]) => kindOf(cell))) return undefined;
  const aboveValues = filled.filter(([column]) => kindBelow(below, column)).map(([, cell]) => cell);
  if (aboveValues.length === 0) return undefined;
  const texts = filled.map(([, cell]) => cell.trim());
  // Anything in brackets is a unit beside a known one. Alone, it may be `[withheld]`.
  const hasKnownUnit = texts.some((text) => UNIT.test(text.replace(BRACKETED, '$1$2')));
  // Bare letters, such as K and A, are as often grades or codes, and `unit,kg` is as often one of a list of settings.
  const mayBeData = texts.every((text) => /^\p{L}$/u.test(text)) || /^units?,[^,]*$/i.test(texts.join());
  const isAllUnits = hasKnownUnit && texts.every((text) => UNIT.test(text) || BRACKETED.test(text));
  if (isAllUnits && !mayBeData) return 'units';
  if (isAllUnits && /^units?$/i.test(texts[0] ?? '')) return 'unclear';
  const isUnlikeData = new Set(aboveValues).size > 1 || aboveValues.length === filled.length;
  return isUnlikeData && below.length > 1 ? 'unclear' : undefined;
}
