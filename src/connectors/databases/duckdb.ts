import { writeDatabaseFile } from '../../engine/duckdb/database-file.js';
import { scratchPath } from '../../engine/duckdb/scratch.js';
import { Connection, countRows } from '../../engine/duckdb/session.js';
import { describe } from '../../engine/frame/relation.js';
import { fileLiteral, ident, literal } from '../../sql/quote.js';
import { ConnectionError, messageOf, QueryError } from '../../support/errors.js';
import { folded } from '../../support/names.js';
import { DUCKDB } from './dialect.js';
import { type Driver, refuseRepeats } from './driver.js';
import { databaseFile } from './location.js';

/** The file gets a session of its own, in which its names mean what they do to its owner. */
export async function openDriver(location: string): Promise<Driver> {
  const path = databaseFile(location);
  const connection = await Connection.openApart();
  try {
    await connection.run(`attach ${literal(path)} (type duckdb, read_only)`);
    const [source] = await connection.rows<{ name: string }>(
      'select database_name as name from duckdb_databases() where path is not null',
    );
    await connection.run(`use ${ident(source?.name ?? '')}`);
  } catch (error) {
    connection.close();
    if (!(error instanceof QueryError) || !/lock/i.test(error.message)) throw error;
    throw new ConnectionError(`${path} is being written by another process`, { cause: new Error(messageOf(error)) });
  }
  return {
    kind: 'duckdb',
    dialect: DUCKDB,
    // No other process can write to the file while it is open.
    snapshot: async () => {},
    async read(sql) {
      const described = await connection.rows<{ column_name: string }>(`describe (\n${sql}\n)`);
      refuseRepeats(described.map(({ column_name: name }) => folded(name)));
      const copy = scratchPath('.duckdb');
      await writeDatabaseFile(connection, copy, (catalog) =>
        connection.run(`create table ${catalog}.main.copied as select * from (\n${sql}\n)`),
      );
      const relation = await describe(`select * from read_duckdb(${fileLiteral(copy)}, table_name = 'copied')`);
      const columns = relation.columns.map((column) => ({ ...column, origins: [] }));
      return { ...relation, columns, rows: await countRows(relation.sql) };
    },
    close: async () => connection.close(),
  };
}
