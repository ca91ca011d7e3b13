import { pathToFileURL } from 'node:url';
import Database from 'libsql';
import {
  AccessError,
  ConnectionError,
  codeOf,
  DataError,
  messageOf,
  QueryError,
  RowsmithError,
} from '../../engine/errors.js';
import { describe, type Relation } from '../../engine/relation.js';
import { inBatches, type Row, writeRows } from '../../engine/rows.js';
import { ident } from '../../engine/sql.js';
import { SQLITE } from './dialect.js';
import type { Driver } from './driver.js';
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
    dialect: SQLITE,
    read: (sql) => guarded(() => read(database, sql)),
    close: async () => void database.close(),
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

/** A SQLite column may hold anything, so its values decide its type, as those of a JSON file do. */
async function read(database: Database.Database, sql: string): Promise<Relation> {
  const statement = database.prepare(`select * from (\n${sql}\n)`).safeIntegers(true).raw(true);
  const names = statement.columns().map(({ name }) => name);
  const holdsBytes: boolean[] = [];
  const exact = (value: unknown, index: number): unknown => {
    if (value === null) return null;
    const isBytes = typeof value === 'object';
    holdsBytes[index] ??= isBytes;
    if (holdsBytes[index] !== isBytes) {
      throw new DataError(`column "${names[index]}" holds both bytes and other values`, {
        hint: 'Cast it to one kind in the query, or select hex() of it.',
      });
    }
    return isBytes ? Buffer.from(value as ArrayBuffer) : value;
  };
  function* rows(): Generator<Row> {
    for (const values of statement.iterate() as Iterable<unknown[]>) {
      yield Object.fromEntries(names.map((name, index) => [name, exact(values[index], index)]));
    }
  }
  const stored = await writeRows(inBatches(rows()));
  const relation =
    stored.columns.length > 0
      ? stored
      : {
          ...(await describe(`select ${names.map((name) => `null as ${ident(name)}`).join(', ')} where false`)),
          rows: 0,
        };
  return { ...relation, columns: relation.columns.map((column) => ({ ...column, origins: [] })) };
}
