import type { Relation } from '../../../engine/frame/relation.js';
import type { ReadRequest } from '../options.js';
import { type SourceFile, spool } from '../source.js';
import { CsvGrammar } from './grammar.js';
import { readCsv } from './read.js';

/** A row of text, and the line of its file on which it starts. */
export interface Cells {
  line: number;
  cells: readonly (string | null)[];
}

export interface CellTable {
  source: SourceFile;
  header: readonly string[];
  rows: AsyncIterable<Cells[]>;
}

/** Reads the text cells of another format as a CSV file, so that types and rejects follow one set of rules. */
export async function readCells(tables: readonly CellTable[], request: ReadRequest): Promise<Relation> {
  const grammar = new CsvGrammar(',');
  const files: SourceFile[] = [];
  for (const { source, header, rows } of tables) {
    // By the line of the copy, the line of the original.
    const lines = [0, 1];
    const text = async function* (): AsyncGenerator<string> {
      yield `${grammar.format(header)}\n`;
      for await (const batch of rows) {
        const records = batch.map(({ cells }) => `${grammar.format(cells)}\n`);
        for (const [index, record] of records.entries())
          for (const _ of record.match(/\r\n|\r|\n/g) ?? []) lines.push(batch[index]?.line ?? 0);
        yield records.join('');
      }
    };
    files.push({ ...(await spool(text(), source.label)), name: source.name, lineOf: (line) => lines[line] ?? line });
  }
  const layout = { delimiter: ',', encoding: 'utf-8', quote: '"', header: undefined, headerRow: 1 };
  return readCsv(files, {
    ...request,
    ...layout,
    unitsRow: request.unitsRow ?? 'keep',
    footerRows: request.footerRows ?? (request.format === 'xml' ? 'keep' : undefined),
    emptyRows: request.emptyRows ?? 'keep',
  });
}
