import { attributeOf, tagsIn } from './cell-formats.js';

/** What the workbook reader overlooks in a sheet's XML: cells without an address, merged cells and formulas. */

/** Rows and columns count from 0, and both ends are inside. */
export interface CellRange {
  name: string;
  top: number;
  left: number;
  bottom: number;
  right: number;
}

const UNADDRESSED = /<(?:\w+:)?(?:row|c)(?=[\s/>])(?![^>]*\sr\s*=)/;
const ROW_OR_CELL = /<((?:\w+:)?(row|c))(?=[\s/>])([^>]*)>/g;
/** A formula's cell up to its result, and the result if that is not empty. */
const FORMULA =
  /(<(?:\w+:)?c\s[^>]*(?<!\/)>\s*<(?:\w+:)?f\b[^>]*>(?:[^<]*<\/(?:\w+:)?f>)?\s*)(?:<(?:\w+:)?v(?:\s[^>]*)?>([^<]+)<\/(?:\w+:)?v>)?/g;

function placeOf(address: string): { row: number; column: number } {
  const [, letters = '', digits = ''] = /([A-Z]*)\$?(\d*)$/.exec(address) ?? [];
  const column = [...letters].reduce((sum, letter) => sum * 26 + letter.charCodeAt(0) - 64, 0);
  return { row: Number(digits) - 1, column: column - 1 };
}

function lettersOf(column: number): string {
  return (column >= 26 ? lettersOf(Math.floor(column / 26) - 1) : '') + String.fromCharCode(65 + (column % 26));
}

/** A row or cell without an address follows the one before it. */
export function withAddresses(xml: string): string {
  if (!UNADDRESSED.test(xml)) return xml;
  let [row, column] = [-1, -1];
  return xml.replace(ROW_OR_CELL, (tag, name: string, kind: string, attributes: string) => {
    const given = attributeOf(attributes, 'r');
    if (kind === 'row') [row, column] = [given ? placeOf(given).row : row + 1, -1];
    else column = given ? placeOf(given).column : column + 1;
    return given ? tag : `<${name} r="${kind === 'row' ? '' : lettersOf(column)}${row + 1}"${attributes}>`;
  });
}

export function mergedRanges(xml: string): CellRange[] {
  return tagsIn(xml, 'mergeCell').map((tag) => {
    const name = attributeOf(tag, 'ref') ?? '';
    const [first = '', last = first] = name.split(':');
    const [start, end] = [placeOf(first), placeOf(last)];
    return { name, top: start.row, left: start.column, bottom: end.row, right: end.column };
  });
}

/**
 * A library that cannot work formulas out saves no result, or a zero in a workbook that `asksForCalculation`.
 * Such zeros are taken out if no formula has anything else.
 */
export function checkFormulas(xml: string, asksForCalculation: boolean): { xml: string; problem?: string } {
  if (!/[<:]f[\s/>]/.test(xml)) return { xml };
  let [hasMissing, hasZero, hasResult] = [false, false, false];
  for (const [, start = '', result] of xml.matchAll(FORMULA)) {
    if (result === undefined) hasMissing ||= !/^[^>]*\st=["'](str|inlineStr)/.test(start);
    else if (result === '0' && asksForCalculation) hasZero = true;
    else hasResult = true;
  }
  if (hasZero && hasResult) return { xml, problem: 'formulas whose result of 0 may never have been worked out' };
  if (!hasZero && !hasMissing) return { xml };
  return { xml: hasZero ? xml.replace(FORMULA, '$1') : xml, problem: 'formulas without a result, which are null' };
}
