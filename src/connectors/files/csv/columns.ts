import type { Column } from '../../../engine/frame/relation.js';
import { NumberRange } from '../../../engine/inference/numbers.js';
import type { TextProfile, Verdict } from '../../../engine/inference/text-profile.js';
import { isNumeric, TEXT } from '../../../engine/types/rules.js';
import { DataError } from '../../../support/errors.js';
import { distinctNames } from '../../../support/names.js';
import { warn } from '../../../support/scope.js';
import type { ReadOptions } from '../options.js';

/** From what the surveys of several files found, to one type for each column. */

export interface CsvColumn {
  spelling: string;
  isNamed: boolean;
  /** By delimiter: files that differ in that were saved by other rules, and say nothing of each other's values. */
  profiles: Map<string, TextProfile>;
  /** How a sheet stores the column's cells. A CSV file marks text as `="007"`. */
  hasTextCells?: boolean;
  hasValueCells?: boolean;
}

export interface CsvOutput {
  source: CsvColumn;
  column: Column;
  /** SQL from the text in a file with this delimiter to the column's values. */
  sql(text: string, delimiter: string): string;
}

export function outputsOf(known: readonly CsvColumn[], options: ReadOptions, files: number): CsvOutput[] {
  const names = distinctNames(known.map(({ spelling }) => spelling));
  return known.flatMap((source) => {
    const profiles = [...source.profiles.values()];
    const name = names.get(source.spelling) as string;
    // Spreadsheets pad a table with columns that have neither a name nor a value.
    if (!source.isNamed && profiles.every((profile) => profile.isEmpty)) return [];
    const rounded = profiles.find((profile) => profile.roundedId)?.roundedId;
    if (rounded)
      throw new DataError(`column "${name}": ${rounded} among long ids is damaged; a spreadsheet has rounded it`, {
        hint: 'Export the file again without saving it from a spreadsheet. To load it as it is, declare the column text or double.',
      });
    const isDeclared = profiles.some((profile) => profile.declared);
    const verdicts = new Map([...source.profiles].map(([mark, profile]) => [mark, profile.verdict(files > 1)]));
    const filled = [...source.profiles].flatMap(([mark, { isEmpty }]) => (isEmpty ? [] : (verdicts.get(mark) ?? [])));
    const found = jointType(filled.length > 0 ? filled : [...verdicts.values()]);
    const { type, doubt, untyped } = isDeclared ? found : asStored(found, source, options);
    if (doubt && isDeclared) throw new DataError(`column "${name}": ${doubt}`);
    if (doubt) warn(`column "${name}" stays text: ${doubt}`);
    if (name !== source.spelling) warn(`header "${source.spelling}" is column "${name}", since names must differ`);
    const spelling = name === source.spelling ? undefined : source.spelling;
    const sql = (text: string, delimiter: string): string => (verdicts.get(delimiter) as Verdict).sqlAs(text, type);
    return [{ source, sql, column: { name, type, origins: [], spelling, untyped } }];
  });
}

type Finding = Pick<Verdict, 'type' | 'doubt' | 'untyped'>;

function jointType(verdicts: readonly Verdict[]): Finding {
  const doubtful = verdicts.find(({ doubt }) => doubt);
  const types = [...new Set(verdicts.map(({ type }) => type))];
  if (doubtful || types.length === 1) return doubtful ?? (verdicts[0] as Verdict);
  if (types.every((type) => type === 'DATE' || type === 'TIMESTAMP')) return { type: 'TIMESTAMP' };
  if (!types.every(isNumeric)) return { type: TEXT, doubt: 'its files hold values of different kinds' };
  const { type } = NumberRange.covering(verdicts.flatMap(({ range }) => range ?? []));
  return { type, doubt: type === TEXT ? 'no numeric type holds all its digits' : undefined };
}

/** A cell that a sheet stores as text is text, unless an option says how to read it. */
function asStored(found: Finding, column: CsvColumn, { dateFormat, decimal }: ReadOptions): Finding {
  const isAsked = isNumeric(found.type) ? decimal : /^(DATE|TIME)/.test(found.type) && dateFormat;
  if (!column.hasTextCells || isAsked) return found;
  if (!column.hasValueCells) return { type: TEXT };
  if (found.type === TEXT) return found;
  return { type: TEXT, doubt: 'some of its cells are stored as text; declare its type under columns' };
}
