import { type TableName, tableSql } from '../interface.js';

/** The rows of `stored` for which `where` is true are to go. */
export type Erasure = [stored: TableName, where: string];

export const goingRows = ([stored, where]: Erasure): string => `from ${tableSql(stored)} as stored where ${where}`;
export const keptRows = ([stored, where]: Erasure): string =>
  `from ${tableSql(stored)} as stored where not coalesce(${where}, false)`;
