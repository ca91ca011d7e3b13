/** The words by which a report's notes and a table's column names are known. */

const MADE =
  '(?:(?:report|data|file|list|last) )?(?:exported|generated|printed|created|downloaded|extracted|produced|prepared|retrieved|updated|run|erstellt|exportiert|gedruckt|généré|exporté|imprimé|generado|exportado)';
const DATE = String.raw`(?:\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?[- ]\p{L}{3,9}[- ]\d{4}|\p{L}{3,9} \d\d?,? \d{4})`;
const ROWS = String.raw`(?:rows?|records?|lines|entries|items|results)(?:\(s\))?`;
const START = String.raw`^[-=*#(\[\s]*`;

/** Lowers the text, since a pattern with `\p{L}` that ignores case takes five times as long to compile. */
function worded(start: string, ...choices: string[]): (text: string) => boolean {
  const pattern = new RegExp(`${start}(?:${choices.join('|')})`, 'u');
  return (text) => pattern.test(text.toLowerCase());
}

const PAGE_NUMBER = String.raw`(?:page|seite|p[aá]gina) \d+(?: ?(?:of|von|sur|de|di|van|/) ?\d+)\W*$`;
export const saysPageNumber = worded(START, PAGE_NUMBER);

const STAMPS = [
  PAGE_NUMBER,
  `${MADE}(?::| (?:by|on|at|from|am|von|le|par|el|por):?)? (?:.{0,80} )?${DATE}`,
  String.raw`end of (?:report|file|data|export|list)\W*$`,
  String.raw`\d[\d,.]* ${ROWS}(?:\)| (?:affected|selected|exported|returned|found)\W*)$`,
];

/** What a program prints above or below a table, and hardly any value says. */
export const saysStamp = worded(START, ...STAMPS);

/** A stamp that an entry of a log may say as well. */
export const saysLogEntry = worded(START, '(?:created|updated|run|prepared|produced|retrieved|erstellt)\\b');

/** What a note often says, and a value may. */
export const saysNote = worded(
  START,
  ...STAMPS,
  `${MADE}(?::| (?:by|on|at|from|with|am|von|le|par|el|por)\\b)`,
  '(?:(?:data )?sources?|notes?|filters?|legend|disclaimer|quelle|stand|fuente) ?:',
  String.raw`©|copyright\b|confidential\b|page \d+$|[\p{L} ]{2,30}:(?:\s*$| ${DATE})`,
  String.raw`(?:total:? )?\d[\d,.]* ${ROWS}\W*$|(?:(?:total|number of) ${ROWS}|(?:row|record) count|${ROWS}:):? ?\d`,
);

/** Such as `Staff list` or `Members as of 2024-01-31`, but also `Mailing list`. */
export const saysTitle = worded(
  '',
  String.raw`\b(?:report|list|export|overview|summary|directory|roster|register|statement|as of)\b`,
  String.raw`\p{L}.* (?:19|20)\d\d\b`,
  DATE,
);

const NAME_WORDS = new Set(
  `id key code no nr number ref sku name names first last middle full given family surname firstname lastname username
  title label description desc comment comments note notes text value type kind category class group status state
  email mail phone mobile address street city town county region country zip postcode postal location site url
  team department dept role job position manager owner company organization organisation office school grade subject
  customer client employee student teacher user member contact supplier vendor product item order account project
  date time year month day age gender sex language color colour size amount price cost quantity qty unit currency
  vorname nachname ort stadt land strasse straße plz abteilung datum nummer betrag kunde bezeichnung
  nom prénom ville pays adresse nombre apellido ciudad país dirección fecha naam plaats`.split(/\s+/),
);

/** These head a column of labels beside figures, though they are too often values to count as names elsewhere. */
const LABEL_WORDS = /^(metric|indicator|measure|series|variable|sector|industry|segment|branch|division|area|quarter)$/;

/** Whether a cell ends or starts with such a word, as `Sales region` and `Country or territory` do. */
export function hasNameWord(cell: string): boolean {
  const words = cell.toLowerCase().match(/\p{L}+/gu) ?? [];
  return [words[0], words.at(-1)].some((word = '') => NAME_WORDS.has(word) || LABEL_WORDS.test(word));
}

/** Whether a cell is made of words that columns are commonly named by, as `First name` and `customerId` are. */
export function isCommonName(cell: string): boolean {
  const words = cell.replace(/(\p{Ll})(\p{Lu})/gu, '$1 $2').match(/[\p{L}\d]{2,}|\d/gu);
  return words?.every((word) => NAME_WORDS.has(word.toLowerCase())) ?? false;
}
