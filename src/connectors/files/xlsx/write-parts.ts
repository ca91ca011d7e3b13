import { ConfigError } from '../../../support/errors.js';

/** The small parts of a written workbook, which list its sheets and styles. */

const SCHEMAS = 'http://schemas.openxmlformats.org';
const RELATIONSHIPS = `${SCHEMAS}/officeDocument/2006/relationships`;
const CONTENT_TYPE = 'application/vnd.openxmlformats-officedocument.spreadsheetml';
const FIRST_CUSTOM_FORMAT = 164;
const BUILT_IN_FORMATS: Partial<Record<string, number>> = { General: 0, '0': 1, '0.00': 2, '@': 49 };
const MAX_NAME_LENGTH = 31;

export const DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n';
export const MAIN = `${SCHEMAS}/spreadsheetml/2006/main`;
export const HEADER_STYLE = 1;
/** A spreadsheet that saves the workbook puts its own name in place of this. */
export const APP_NAME = 'Rowsmith';

const attribute = (text: string): string => text.replace(/[&<"]/g, (mark) => `&#${mark.charCodeAt(0)};`);

export const sheetPath = (index: number): string => `xl/worksheets/sheet${index + 1}.xml`;

/** A style for each number format in use. */
export class Styles {
  readonly #formats: string[] = [];

  of(format: string): number {
    if (!this.#formats.includes(format)) this.#formats.push(format);
    return HEADER_STYLE + 1 + this.#formats.indexOf(format);
  }

  get xml(): string {
    const formats = this.#formats.map((code, index) => ({
      code,
      id: BUILT_IN_FORMATS[code] ?? FIRST_CUSTOM_FORMAT + index,
    }));
    const custom = formats
      .filter(({ id }) => id >= FIRST_CUSTOM_FORMAT)
      .map(({ id, code }) => `<numFmt numFmtId="${id}" formatCode="${attribute(code)}"/>`);
    const list = (name: string, items: readonly string[]): string =>
      items.length > 0 ? `<${name} count="${items.length}">${items.join('')}</${name}>` : '';
    const font = (weight: string): string => `<font>${weight}<sz val="11"/><name val="Calibri"/></font>`;
    const fill = (pattern: string): string => `<fill><patternFill patternType="${pattern}"/></fill>`;
    const style = (format: number, font = 0): string =>
      `<xf numFmtId="${format}" fontId="${font}" fillId="0" borderId="0" xfId="0" applyNumberFormat="1" applyFont="1"/>`;
    return [
      `<styleSheet xmlns="${MAIN}">`,
      list('numFmts', custom),
      list('fonts', [font(''), font('<b/>')]),
      list('fills', [fill('none'), fill('gray125')]),
      list('borders', ['<border><left/><right/><top/><bottom/><diagonal/></border>']),
      list('cellStyleXfs', ['<xf numFmtId="0" fontId="0" fillId="0" borderId="0"/>']),
      list('cellXfs', [style(0), style(0, 1), ...formats.map(({ id }) => style(id))]),
      list('cellStyles', ['<cellStyle name="Normal" xfId="0" builtinId="0"/>']),
      '</styleSheet>',
    ].join('');
  }
}

/** Names that would be the same once they are cut lose their middle instead. */
function shortened(names: readonly string[]): string[] {
  const twinOf = (name: string, cut: (name: string) => string): string | undefined =>
    names.find(
      (other) => other.toLowerCase() !== name.toLowerCase() && cut(other).toLowerCase() === cut(name).toLowerCase(),
    );
  const start = (name: string): string => name.slice(0, MAX_NAME_LENGTH);
  const half = (MAX_NAME_LENGTH - 1) / 2;
  const cut = (name: string): string =>
    name.length > MAX_NAME_LENGTH && twinOf(name, start) ? `${name.slice(0, half)}~${name.slice(-half)}` : start(name);
  const cuts = new Map(names.map((name) => [name, cut(name)]));
  return names.map((name) => {
    const twin = twinOf(name, (one) => cuts.get(one) ?? one);
    if (twin === undefined) return cut(name);
    throw new ConfigError(
      `the sheets "${name}" and "${twin}" would have the same name in ${MAX_NAME_LENGTH} characters`,
      {
        hint: 'Shorten their names, or let them differ at the start or the end.',
      },
    );
  });
}

/** Names that Excel accepts: short, distinct in any letter case, without its reserved marks, and not "History". */
function sheetNames(wanted: readonly string[]): string[] {
  const taken = new Set(['history']);
  return shortened(wanted).map((original) => {
    for (let number = 1; ; number++) {
      const suffix = number > 1 ? ` (${number})` : '';
      const short = original.slice(0, MAX_NAME_LENGTH - suffix.length) || 'Sheet';
      const name = short.replace(/[[\]:*?/\\\p{Cc}\p{Cs}\uFFFE\uFFFF]|^'|'$/gu, '_') + suffix;
      if (taken.has(name.toLowerCase())) continue;
      taken.add(name.toLowerCase());
      return name;
    }
  });
}

function relationships(links: readonly (readonly [type: string, target: string])[]): string {
  const items = links.map(
    ([type, target], index) =>
      `<Relationship Id="rId${index + 1}" Type="${RELATIONSHIPS}/${type}" Target="${target}"/>`,
  );
  return `<Relationships xmlns="${SCHEMAS}/package/2006/relationships">${items.join('')}</Relationships>`;
}

/** Every part but the sheets, by its path. */
export function listingParts(names: readonly string[], styles: Styles): [path: string, xml: string][] {
  const override = (path: string, type: string): string =>
    `<Override PartName="/${path}" ContentType="${CONTENT_TYPE}.${type}+xml"/>`;
  const sheets = sheetNames(names).map(
    (name, index) => `<sheet name="${attribute(name)}" sheetId="${index + 1}" r:id="rId${index + 1}"/>`,
  );
  const parts = {
    '[Content_Types].xml': [
      `<Types xmlns="${SCHEMAS}/package/2006/content-types">`,
      '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>',
      '<Default Extension="xml" ContentType="application/xml"/>',
      override('xl/workbook.xml', 'sheet.main'),
      override('xl/styles.xml', 'styles'),
      ...names.map((_, index) => override(sheetPath(index), 'worksheet')),
      '</Types>',
    ].join(''),
    '_rels/.rels': relationships([['officeDocument', 'xl/workbook.xml']]),
    'xl/workbook.xml': `<workbook xmlns="${MAIN}" xmlns:r="${RELATIONSHIPS}"><fileVersion appName="${APP_NAME}"/><bookViews><workbookView/></bookViews><sheets>${sheets.join('')}</sheets></workbook>`,
    'xl/_rels/workbook.xml.rels': relationships([
      ...names.map((_, index) => ['worksheet', sheetPath(index).replace('xl/', '')] as const),
      ['styles', 'styles.xml'],
    ]),
    'xl/styles.xml': styles.xml,
  };
  return Object.entries(parts).map(([path, xml]) => [path, DECLARATION + xml]);
}
