import type { Connection } from '../../../engine/duckdb/session.js';
import { namesOf } from '../../../engine/frame/relation.js';
import type { RowWrites } from '../../transaction.js';
import { deleteStatement, insertStatement, updateStatement } from '../statements.js';

export function writesOn(connection: Connection): RowWrites {
  return {
    insert: (table, { sql, columns }) => connection.run(insertStatement(table, namesOf(columns), sql)),
    insertQuery: (table, columns, sql) => connection.run(insertStatement(table, columns, sql)),
    update: (table, values, choice) => connection.run(updateStatement(table, values, choice)),
    delete: (table, choice) => connection.run(deleteStatement(table, choice)),
    noteUnrecordedWrites: async () => {},
  };
}
