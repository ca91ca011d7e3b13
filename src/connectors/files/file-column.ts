import type { Relation } from '../../engine/frame/relation.js';
import { TEXT } from '../../engine/types/rules.js';
import { ident, literal } from '../../sql/quote.js';
import { DataError } from '../../support/errors.js';
import { folded } from '../../support/names.js';
import type { ReadOptions } from './options.js';
import type { SourceFile } from './source.js';

/** The `fileColumn` option. A reader selects each file's name, and passes the whole through `withFileColumn`. */

export function withFileName(select: string, { name, label }: SourceFile, { fileColumn }: ReadOptions): string {
  return fileColumn ? `select *, ${literal(name ?? label)} as ${ident(fileColumn)} from (${select})` : select;
}

export function withFileColumn(relation: Relation, { fileColumn }: ReadOptions): Relation {
  if (!fileColumn || relation.columns.length === 0) return relation;
  if (relation.columns.some(({ name }) => folded(name) === folded(fileColumn)))
    throw new DataError(`the files have a column "${fileColumn}" of their own`, {
      hint: 'Give file_column another name.',
    });
  return { ...relation, columns: [...relation.columns, { name: fileColumn, type: TEXT, origins: [] }] };
}
