import { Matcher } from '../../../engine/inference/matcher.js';
import type { TextProfile } from '../../../engine/inference/text-profile.js';
import { TEXT } from '../../../engine/types/rules.js';
import { DataError } from '../../../support/errors.js';
import { folded } from '../../../support/names.js';
import { warn } from '../../../support/scope.js';
import { unpackedName } from '../content.js';
import { smallContent } from '../small-files.js';
import type { CsvOutput } from './columns.js';
import type { CsvFile } from './file.js';
import type { CsvRecord } from './grammar.js';
import { eachRecord } from './search.js';

/**
 * A file's dates or numbers may be read in two ways, and another file's values decide. That holds only within a series,
 * such as one source's daily files, whose names differ in nothing but digits.
 */

export type SurveyedFile = Pick<CsvFile, 'source' | 'layout' | 'table'> & { leftOut: readonly number[] };

interface Loan {
  column: string;
  setting: string;
  /** The first file of each series that leaves the format open, and that settles it. */
  borrowers: Map<string, string>;
  lenders: Map<string, string>;
}

const seriesOf = (label: string): string => folded(unpackedName(label)).replace(/\d+/g, '0');

export async function judgeBorrowedFormats(
  files: readonly SurveyedFile[],
  outputs: readonly CsvOutput[],
): Promise<void> {
  const loans = new Map<TextProfile, Loan>();
  for (const { source, column } of outputs.filter(({ column }) => column.type !== TEXT))
    for (const profile of source.profiles.values()) {
      const setting = profile.inferredSetting;
      if (setting) loans.set(profile, { column: column.name, setting, borrowers: new Map(), lenders: new Map() });
    }
  if (files.length < 2 || loans.size === 0) return;
  for (const file of files) {
    const { label } = file.source;
    const series = seriesOf(label);
    const open = file.table.profiles.map((profile) => {
      const loan = loans.get(profile);
      return loan && !(loan.borrowers.has(series) && loan.lenders.has(series))
        ? { loan, own: profile.emptyCopy() }
        : undefined;
    });
    const profiles = open.map((one) => one?.own);
    if (profiles.some(Boolean)) await profileAlone(file, profiles);
    for (const { loan, own } of open.filter((one) => one !== undefined)) {
      const firsts = own.isSettled ? loan.lenders : own.isAmbiguous ? loan.borrowers : undefined;
      if (!firsts?.has(series)) firsts?.set(series, label);
    }
  }
  for (const { column, setting, borrowers, lenders } of loans.values())
    for (const [series, borrower] of borrowers) {
      const finding = `column "${column}" of ${borrower} can be read in more than one way`;
      if (!lenders.has(series))
        throw new DataError(finding, {
          hint: `If it is written as the other files are, set ${setting}. Otherwise read the files apart.`,
        });
      warn(
        `${finding}, and is read as in ${lenders.get(series)}; set ${setting} to confirm that, or read the files apart`,
      );
    }
}

/** Reads only until the values have settled each profile, which the first rows mostly do. */
async function profileAlone(file: SurveyedFile, profiles: readonly (TextProfile | undefined)[]): Promise<void> {
  const { grammar, lineEnd } = file.layout;
  const leftOut = new Set(file.leftOut);
  const open = (): (TextProfile | undefined)[] => profiles.map((profile) => (profile?.isSettled ? undefined : profile));
  const onRecord = ({ cells }: CsvRecord, line: number): void => {
    if (!leftOut.has(line)) for (const [index, profile] of open().entries()) profile?.add(cells[index] ?? '');
  };
  const rules = (): ReturnType<TextProfile['rule']>[] => open().map((profile) => profile?.rule());
  const matcher = new Matcher(() => grammar.plan(rules(), lineEnd));
  await eachRecord({ ...file, content: smallContent(file.source) }, onRecord, () => !open().some(Boolean), matcher);
}
