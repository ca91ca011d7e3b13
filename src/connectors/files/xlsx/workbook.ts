import { posix } from 'node:path';
import type { FileEntry } from '@zip.js/zip.js';
import { nameOf } from '../zip.js';
import { type CellFormat, formatsIn } from './cell-formats.js';
import { sharedStringsIn, tagsIn } from './parts.js';

/** A workbook's sheets, and what their cells refer to. */
export interface Workbook {
  /** A chart on a sheet of its own has no part. */
  sheets: { name: string; part?: FileEntry }[];
  strings: readonly string[];
  formats: readonly CellFormat[];
  isFrom1904: boolean;
  /** Whether it asks a spreadsheet to work its formulas out when it is opened. */
  asksForCalculation: boolean;
}

export async function openWorkbook(entries: readonly FileEntry[]): Promise<Workbook> {
  const parts = new Map(entries.map((entry) => [nameOf(entry).toLowerCase(), entry]));
  const partAt = (path: string): FileEntry | undefined => parts.get(posix.resolve('/xl', path).slice(1).toLowerCase());
  if (!partAt('workbook.xml')) throw new Error('it has no xl/workbook.xml');
  const tags = await tagsIn(partAt('workbook.xml'));
  const links = (await tagsIn(partAt('_rels/workbook.xml.rels'))).map(({ attributes }) => attributes);
  const linked = (type: string): FileEntry | undefined =>
    partAt(links.find(({ Type }) => Type?.endsWith(`/${type}`))?.Target ?? `${type}.xml`);
  const isSet = (tag: string, setting: string): boolean =>
    ['1', 'true'].includes(tags.find(({ name }) => name === tag)?.attributes[setting] ?? '');

  const sheets = tags
    .filter(({ name }) => name === 'sheet')
    .map(({ attributes }) => {
      const id = Object.entries(attributes).find(([key]) => key.endsWith(':id'))?.[1];
      const { Type, Target = '' } = links.find(({ Id }) => Id === id) ?? {};
      const [name = '', part] = [attributes.name, partAt(Target)];
      if (!Type?.endsWith('/worksheet')) return { name };
      if (!part) throw new Error(`the sheet "${name}" is missing from it`);
      return { name, part };
    });
  const strings = linked('sharedStrings');
  return {
    sheets,
    strings: strings ? await sharedStringsIn(strings) : [],
    formats: formatsIn(await tagsIn(linked('styles'))),
    isFrom1904: isSet('workbookPr', 'date1904'),
    asksForCalculation: isSet('calcPr', 'fullCalcOnLoad'),
  };
}
