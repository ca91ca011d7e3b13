import { MAX_COLUMNS } from '../../../engine/frame/relation.js';
import { Matcher } from '../../../engine/inference/matcher.js';
import { TextProfile } from '../../../engine/inference/text-profile.js';
import { declaredType, TEXT } from '../../../engine/types/rules.js';
import { DataError } from '../../../support/errors.js';
import { counted } from '../../../support/messages.js';
import { folded } from '../../../support/names.js';
import { warn } from '../../../support/scope.js';
import { conventionsOf, type ReadRequest } from '../options.js';
import type { CsvColumn } from './columns.js';
import type { CsvLayout } from './layout.js';

/** What all files with one header, delimiter and line end share. */
export interface CsvTable {
  columns: CsvColumn[];
  profiles: TextProfile[];
  matcher: Matcher;
}

/** Matches the columns of each file with those of the files before it. */
export class CsvTables {
  /** The columns of all files, in order of first appearance. */
  readonly columns: CsvColumn[] = [];
  readonly #request: ReadRequest;
  readonly #byFoldedName = new Map<string, CsvColumn[]>();
  readonly #tables = new Map<string, CsvTable>();

  constructor(request: ReadRequest) {
    this.#request = request;
  }

  tableOf(layout: CsvLayout, file: string): CsvTable {
    const { grammar, header, lineEnd } = layout;
    const key = JSON.stringify([grammar.delimiter, grammar.isSpaced, lineEnd, header]);
    const table = this.#tables.get(key) ?? this.#newTable(layout, file);
    this.#tables.set(key, table);
    return table;
  }

  #newTable({ grammar, header, lineEnd }: CsvLayout, file: string): CsvTable {
    const request = this.#request;
    const { delimiter } = grammar;
    const conventions = conventionsOf({ ...request, delimiter });
    const declared = Object.entries(request.columns ?? {}).map(([key, type]) => ({ key, type, name: folded(key) }));
    const textColumns = new Set(request.textColumns);
    if (header.length > MAX_COLUMNS) throw tooWide(file);
    const spellings = spellingsOf(header, file);
    this.#refuseOtherNames(header, file);
    const columns = new Set<CsvColumn>();
    const profiles = [...spellings].map((spelling, index) => {
      const name = folded(spelling);
      const isSame = (other: string): boolean => other === spelling || !spellings.has(other);
      const alike = this.#byFoldedName.get(name)?.filter((column) => isSame(column.spelling) && !columns.has(column));
      const earlier = alike?.find((column) => column.spelling === spelling) ?? alike?.[0];
      const column = earlier ?? this.#newColumn(spelling, header[index] !== '' || request.header === false);
      const given = declared.find((other) => other.name === name && isSame(other.key))?.type;
      const isText = request.inferTypes === false || textColumns.has(spelling);
      const type = given ? declaredType(given) : isText ? TEXT : undefined;
      const profile = column.profiles.get(delimiter) ?? new TextProfile(conventions, type);
      column.profiles.set(delimiter, profile);
      columns.add(column);
      return profile;
    });
    if (this.columns.length > MAX_COLUMNS) throw tooWide(file);
    const matcher = new Matcher(() =>
      grammar.plan(
        profiles.map((profile) => profile.rule()),
        lineEnd,
      ),
    );
    return { columns: [...columns], profiles, matcher };
  }

  /** Above nothing but text, a file that lacks its header shows only beside one that has it. */
  #refuseOtherNames(names: readonly string[], file: string): void {
    const { header = true, headerRow } = this.#request;
    const isAsWide = [...this.#tables.values()].some(({ columns }) => columns.length === names.length);
    if (header !== true || headerRow || !isAsWide || names.some((name) => this.#byFoldedName.has(folded(name)))) return;
    throw new DataError('its header shares no name with those of the files before it, so one of them may be data', {
      place: { file },
      hint: 'Give each file its header. If they all have one, set header_row.',
    });
  }

  #newColumn(spelling: string, isNamed: boolean): CsvColumn {
    const column = { spelling, isNamed, profiles: new Map() };
    this.columns.push(column);
    this.#byFoldedName.set(folded(spelling), [...(this.#byFoldedName.get(folded(spelling)) ?? []), column]);
    return column;
  }
}

function tooWide(file: string): DataError {
  return new DataError(`the table has more than the limit of ${counted(MAX_COLUMNS, 'column')}`, {
    place: { file },
    hint: 'Check the delimiter, or split the table.',
  });
}

/** A distinct name for each cell of a header. */
function spellingsOf(header: readonly string[], file: string): Set<string> {
  const written = new Set(header);
  const spellings = new Set<string>();
  const lastNumbers = new Map<string, number>();
  for (const [index, cell] of header.entries()) {
    let spelling = cell || `column_${index + 1}`;
    while (spellings.has(spelling) || (spelling !== cell && written.has(spelling))) {
      const number = (lastNumbers.get(cell) ?? 1) + 1;
      lastNumbers.set(cell, number);
      spelling = `${cell || 'column'}_${number}`;
    }
    if (cell && spelling !== cell) warn(`${file}: the header "${cell}" repeats; the later column is "${spelling}"`);
    spellings.add(spelling);
  }
  return spellings;
}
