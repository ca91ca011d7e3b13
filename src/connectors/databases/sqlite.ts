import { pathToFileURL } from 'node:url';
import Database from 'libsql';
import { describe, type Relation } from '../../engine/frame/relation.js';
import type { Row } from '../../engine/frame/rows.js';
import { writeEachRow } from '../../engine/frame/write-rows.js';
import { ident } from '../../sql/quote.js';
import {
  AccessError,
  ConnectionError,
  codeOf,
  DataError,
  messageOf,
  QueryError,
  RowsmithError,
} from '../../support/errors.js';
import { folded } from '../../support/names.js';
import { warn } from '../../support/scope.js';
import { SQLITE } from './dialect.js';
import { type Driver, refuseRepeats } from './driver.js';
import { databaseFile } from './location.js';

export async function openDriver(location: string): Promise<Driver> {
  const path = databaseFile(location);
  const guarded = async <T>(work: () => T | Promise<T>): Promise<T> => {
    try {
      return await work();
    } catch (error) {
      throw sqliteError(error, path);
    }
  };
  // The driver ignores its own `readonly` option.
  const database = await guarded(() => new Database(`${pathToFileURL(path).href}?mode=ro`, { timeout: 5000 }));
  return {
    kind: 'sqlite',
    dialect: SQLITE,
    snapshot: () => guarded(() => void (database.inTransaction || database.exec('begin'))),
    read: (sql) => guarded(() => read(database, sql)),
    async close() {
      // The driver keeps the file open, with its lock, until its statements are collected.
      if (database.inTransaction) database.exec('rollback');
      database.close();
    },
  };
}

function sqliteError(error: unknown, path: string): unknown {
  const [code, message] = [codeOf(error) ?? '', `${path}: ${messageOf(error)}`];
  if (error instanceof RowsmithError || /^E[A-Z]+$/.test(code)) return error;
  if (/BUSY|LOCKED/.test(code)) return new ConnectionError(message, { cause: error });
  if (/CANTOPEN|PERM/.test(code) || /unable to open/i.test(message)) {
    return new AccessError(message, { hint: 'Check the permissions of the file and its folder.' });
  }
  return new QueryError(message, { cause: error });
}

/** SQLite works out a view's columns when it is first used, and `pragma_table_list` gives up at the first broken one. */
function resolveViews(database: Database.Database): void {
  const lazy = database.prepare("select name from sqlite_schema where type in ('table', 'view') and rootpage = 0");
  for (const { name } of lazy.all() as { name: string }[]) {
    try {
      database.prepare(`select * from ${ident(name)}`);
    } catch (error) {
      warn(`the columns of "${name}" cannot be read: ${messageOf(error)}`);
    }
  }
}

/** Starts a blob's hex. No other string can hold it, since it is not ASCII. */
const BLOB_MARK = '¤';

/** SQLite stores any bytes as text, and a broken letter makes the driver end the process. So all but ASCII comes as bytes. */
function transportable(name: string): string {
  const cell = ident(name);
  const isAscii = `length(${cell}) = octet_length(${cell}) and ${cell} not glob '*[^\t-~]*'`;
  return `case typeof(${cell})
    when 'text' then iif(${isAscii}, ${cell}, cast(${cell} as blob))
    when 'blob' then '${BLOB_MARK}' || hex(${cell})
    else ${cell}
  end`;
}

/** A SQLite column may hold anything, so its values decide its type, as those of a JSON file do. */
async function read(database: Database.Database, sql: string): Promise<Relation> {
  if (sql.includes('pragma_table_list')) resolveViews(database);
  const namesIn = (query: string): string[] =>
    database
      .prepare(query)
      .columns()
      .map(({ name }) => name);
  const names = namesIn(`select * from (\n${sql}\n)`);
  // Nested, the second `id` is already `id:1`.
  refuseRepeats(namesIn(sql).map(folded));
  const statement = database.prepare(`select ${names.map(transportable).join(', ')} from (\n${sql}\n)`);
  const [encoding] = database.prepare('pragma encoding').raw(true).get() as [string];
  const decoder = new TextDecoder(encoding, { fatal: true, ignoreBOM: true });
  const exact = (value: unknown, index: number): unknown => {
    if (value === null) return null;
    if (typeof value === 'string' && value.startsWith(BLOB_MARK)) return Buffer.from(value.slice(1), 'hex');
    try {
      return typeof value === 'object' ? decoder.decode(value as ArrayBuffer) : value;
    } catch {
      throw new DataError(`column "${names[index]}" holds text that is not ${encoding}`, {
        hint: 'Mend it at the source, or cast it to blob in the query.',
      });
    }
  };
  function* rows(): Generator<Row> {
    for (const values of statement.safeIntegers(true).raw(true).iterate() as Iterable<unknown[]>) {
      yield Object.fromEntries(names.map((name, index) => [name, exact(values[index], index)]));
    }
  }
  const stored = await writeEachRow(rows(), [], { doubles: names });
  const relation =
    stored.columns.length > 0
      ? stored
      : {
          ...(await describe(`select ${names.map((name) => `null as ${ident(name)}`).join(', ')} where false`)),
          rows: 0,
        };
  return { ...relation, columns: relation.columns.map((column) => ({ ...column, origins: [] })) };
}
