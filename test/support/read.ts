import { readFiles } from '../../src/connectors/files/read.js';
import { readTexts } from '../../src/engine/frame/rows.js';
import { jsonLinesSql } from '../../src/engine/json/output.js';
import { withScope } from '../../src/support/scope.js';
import { folder } from './folder.js';

/** Reads files made on the spot. `lines` is the exact JSON of each row; `rows` is that parsed. */
export async function readAll(files: Record<string, string | Buffer>, options = {}, pattern = '*') {
  const warnings: string[] = [];
  return withScope({ warn: (message) => warnings.push(message), directory: folder(files).path() }, async () => {
    const relation = await readFiles(pattern, options);
    const lines: string[] = [];
    for await (const chunk of readTexts(await jsonLinesSql(relation.sql))) lines.push(...chunk);
    if (lines.length !== relation.rows) throw new Error(`${lines.length} rows were read and ${relation.rows} counted`);
    const types = Object.fromEntries(relation.columns.map(({ name, type }) => [name, type]));
    return { lines, rows: lines.map((line) => JSON.parse(line)), types, warnings: warnings.join('\n') };
  });
}

export const readCsv = (text: string | Buffer, options = {}) => readAll({ 'in.csv': text }, options);
export const readJsonl = (text: string | Buffer, options = {}) => readAll({ 'in.jsonl': text }, options);
