import { Matcher } from '../../../engine/inference/matcher.js';
import type { TextProfile } from '../../../engine/inference/text-profile.js';
import { TEXT } from '../../../engine/types/rules.js';
import { warn } from '../../../support/scope.js';
import { smallContent } from '../small-files.js';
import type { CsvOutput } from './columns.js';
import type { CsvFile } from './file.js';
import type { CsvRecord } from './grammar.js';
import { eachRecord } from './search.js';

/** Says when a file's dates or numbers could be read in two ways, and another file's values decide. */

export type SurveyedFile = Pick<CsvFile, 'source' | 'layout' | 'table'> & { leftOut: readonly number[] };

interface Loan {
  column: string;
  setting: string;
  borrower?: string;
  lender?: string;
}

export async function warnOfBorrowedFormats(
  files: readonly SurveyedFile[],
  outputs: readonly CsvOutput[],
): Promise<void> {
  const loans = new Map<TextProfile, Loan>();
  for (const { source, column } of outputs.filter(({ column }) => column.type !== TEXT))
    for (const profile of source.profiles.values()) {
      const setting = profile.inferredSetting;
      if (setting) loans.set(profile, { column: column.name, setting });
    }
  if (files.length < 2 || loans.size === 0) return;
  for (const file of files) {
    const open = file.table.profiles.map((profile) => {
      const loan = loans.get(profile);
      return loan && !(loan.borrower && loan.lender) ? { loan, own: profile.emptyCopy() } : undefined;
    });
    const profiles = open.map((one) => one?.own);
    if (profiles.some(Boolean)) await profileAlone(file, profiles);
    for (const { loan, own } of open.filter((one) => one !== undefined)) {
      if (own.isSettled) loan.lender ??= file.source.label;
      else if (own.isAmbiguous) loan.borrower ??= file.source.label;
    }
  }
  for (const { column, setting, borrower, lender = 'the other files' } of loans.values())
    if (borrower)
      warn(
        `column "${column}" of ${borrower} can be read in more than one way, and is read as in ${lender}; set ${setting} to confirm that, or read the files apart`,
      );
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
