import { cells } from '../kit.js';

/** Each CEDS grade code, and the other ways in which exports spell it. Anything else is ungraded. */
const SPELLINGS: [code: string, ...others: string[]][] = [
  ['IT', 'INFANT/TODDLER'],
  ['PR', 'PRESCHOOL'],
  ['PK', 'PRE-K', 'PREKINDERGARTEN'],
  ['TK', 'TRANSITIONAL KINDERGARTEN'],
  ['KG', 'K', 'KINDERGARTEN', 'KF', 'EL'],
  ...[1, 2, 3, 4, 5, 6, 7, 8, 9].map((year): [string, string] => [`0${year}`, `${year}`]),
  ['10'],
  ['11'],
  ['12'],
  ['13'],
  ['PS', 'POSTSECONDARY'],
  ['Other'],
  ['UG'],
];

export const GRADE_CODES = SPELLINGS.map(([code]) => code);

export function gradeCode(cell: string): string {
  const table = SPELLINGS.flatMap((texts) => texts.map((text) => [text.toUpperCase(), texts[0]] as const));
  return `coalesce(${cells.lookedUp(`upper(${cells.trimmed(cell)})`, table)}, 'UG')`;
}

/** Whether a cell's grade is one of these codes. */
export function hasGrade(cell: string, codes: readonly string[]): string {
  const spellingsOf = (isWanted: boolean): string[] =>
    SPELLINGS.filter(([code]) => codes.includes(code) === isWanted).flat();
  return codes.includes('UG')
    ? `(not ${cells.isOneOf(cell, spellingsOf(false))})`
    : cells.isOneOf(cell, spellingsOf(true));
}
