import { createHash } from 'node:crypto';
import type { Dialect } from './dialect.js';
import type { TableName } from './interface.js';

/** Stands for a table in the names of Rowsmith's own tables, and in their rows. */
export function tableId({ schema, name }: TableName, { nameKey }: Pick<Dialect, 'nameKey'>): string {
  return digest([nameKey(schema), nameKey(name)]);
}

export const digest = (value: unknown): string =>
  createHash('sha256').update(JSON.stringify(value)).digest('hex').slice(0, 16);
