import { existsSync } from 'node:fs';
import { Connection } from '../../../engine/duckdb/session.js';
import { describe, materialize, type Relation, rootedAt, type StoredRelation } from '../../../engine/frame/relation.js';
import { jsonLinesSql } from '../../../engine/json/output.js';
import { withoutComments } from '../../../sql/lexer.js';
import { GIVES_ROWS } from '../../../sql/split.js';
import { QueryError } from '../../../support/errors.js';
import { currentScope, uninterrupted, warn } from '../../../support/scope.js';
import type { Reader, TableRequest } from '../../interface.js';
import {
  type Console,
  type StatementResult,
  type TableName,
  tableLabel,
  tableSql,
  type Warehouse,
} from '../../interface.js';
import { missingTable } from '../../metadata/managed-tables.js';
import { checkFormat, migrate, WAREHOUSE_FORMAT } from '../../metadata/migrations.js';
import type { BuildSite, QuerySite } from '../../model-site.js';
import { readNeededPart } from '../../needed-part.js';
import { twinGuard } from '../../stored-twins.js';
import type { Transaction } from '../../transaction.js';
import { DUCKDB_DIALECT } from '../dialects.js';
import { ChangeRecorder } from './change-recorder.js';
import type { Attachment } from './lock.js';
import { WarehouseFile } from './lock.js';
import type { AroundCommit } from './model-site.js';
import { buildSiteOn, querySiteOn } from './model-site.js';
import { explainingDialect, JSON_FUNCTIONS } from './postgres-functions.js';
import { explainStorage, forgiveCheckpoint } from './storage.js';
import { columnsOf, transactionOn } from './transaction.js';

export class DuckDbWarehouse implements Warehouse {
  readonly label: string;
  readonly dialect = DUCKDB_DIALECT;
  readonly sharesEngine = true;
  readonly #file: WarehouseFile;

  constructor(path: string) {
    this.label = path;
    this.#file = new WarehouseFile(path);
  }

  get isAbsent(): boolean {
    return !existsSync(this.label);
  }

  transaction<T>(work: (transaction: Transaction) => Promise<T>): Promise<T> {
    return this.#writing(false, (connection, _, recorder) => {
      recorder.hasWritten = true;
      return work(transactionOn(connection, recorder));
    });
  }

  build<T>(_: TableName, work: (site: BuildSite) => Promise<T>): Promise<T> {
    return this.#writing(true, (...parts) => work(buildSiteOn(...parts)));
  }

  /** Nobody else can write while the file is held. */
  jointly(_tables: unknown, _inputs: unknown, work: () => Promise<void>): Promise<'done'> {
    return this.#file.held(work).then(() => 'done');
  }

  rehearse<T>(work: (site: QuerySite) => Promise<T>): Promise<T> {
    return this.#connected({ readOnly: true, lingers: true }, async (connection, attachment) => {
      const { memo, modifiedAt } = attachment;
      // A warehouse that is not there yet is an empty one in memory, which gets Rowsmith's functions.
      const isInMemory = modifiedAt === undefined && this.isAbsent;
      if (!memo.has('format')) memo.set('format', isInMemory ? 0 : await checkFormat(connection, this.label));
      if (isInMemory && !memo.has('functions')) memo.set('functions', await connection.run(JSON_FUNCTIONS));
      return work(querySiteOn(connection, attachment, memo.get('format') as number));
    });
  }

  release(): Promise<void> {
    return this.#file.release();
  }

  #writing<T>(
    lingers: boolean,
    work: (
      connection: Connection,
      attachment: Attachment,
      recorder: ChangeRecorder,
      aroundCommit: AroundCommit,
    ) => Promise<T>,
  ): Promise<T> {
    return this.#connected({ readOnly: false, lingers }, async (connection, attachment) => {
      const recorder = new ChangeRecorder(connection, attachment);
      try {
        await connection.run('begin');
        if (attachment.memo.get('format') !== WAREHOUSE_FORMAT) await migrate(connection, this, JSON_FUNCTIONS);
        const aroundCommit: AroundCommit = { before: [], after: [] };
        const result = await work(connection, attachment, recorder, aroundCommit);
        const promisedTime = await recorder.finish();
        // COMMIT after a failed statement would succeed and roll back; this fails instead.
        currentScope().signal.throwIfAborted();
        await uninterrupted(() => connection.run([...aroundCommit.before, 'select 1', 'commit'].join(';'))).catch(
          (error) => forgiveCheckpoint(error, this.label),
        );
        attachment.promisedTime = promisedTime;
        attachment.memo.set('format', WAREHOUSE_FORMAT);
        for (const statement of aroundCommit.after) await connection.run(statement);
        return result;
      } catch (error) {
        attachment.memo.clear();
        throw error;
      }
    });
  }

  read<T>(work: (reader: Reader) => Promise<T>): Promise<T> {
    return this.#connected({ readOnly: true }, async (connection) =>
      work({
        format: await checkFormat(connection, this.label),
        run: (sql) => connection.run(sql),
        rows: (sql) => connection.rows(sql),
        columns: (table) => columnsOf(connection, table),
      }),
    );
  }

  query(tables: readonly TableRequest[], build: (tables: Relation[]) => Promise<Relation>): Promise<StoredRelation> {
    return this.#connected({ readOnly: true }, async (connection, { catalog }) => {
      await checkFormat(connection, this.label);
      const relations: Relation[] = [];
      for (const table of tables) {
        const columns = await columnsOf(connection, table);
        if (!columns) throw await missingTable(connection, table);
        const part = await readNeededPart(`${catalog}.${tableSql(table)}`, columns, table.need, (sql) => describe(sql));
        relations.push(rootedAt(tableLabel(table), part));
      }
      return materialize(await build(relations));
    });
  }

  console<T>(work: (console: Console) => Promise<T>, { readOnly }: { readOnly: boolean }): Promise<T> {
    return this.#connected({ readOnly }, async (connection) => {
      // A warehouse that is not there yet is read as an empty one in memory, which can be set up too.
      if (readOnly && !this.isAbsent) await checkFormat(connection, this.label);
      else {
        await connection.run('begin');
        await migrate(connection, this, JSON_FUNCTIONS);
        await connection.run('commit');
      }
      const guard = await twinGuard(connection);
      const result = await work({
        execute: async (sql) => {
          guard(sql);
          return explainingDialect(sql, (text) => execute(connection, text)).catch((error) => {
            forgiveCheckpoint(error, this.label);
            return { message: 'done' };
          });
        },
      });
      const wasOpen = await connection.run('rollback').then(
        () => true,
        () => false,
      );
      if (wasOpen) warn('a transaction was begun and not committed, so it was rolled back');
      return result;
    });
  }

  #connected<T>(
    use: Parameters<WarehouseFile['use']>[0],
    work: (connection: Connection, attachment: Attachment) => Promise<T>,
  ): Promise<T> {
    return this.#file.use(use, async (attachment) => {
      const { catalog } = attachment;
      const { timeZone } = currentScope();
      const spare = attachment.spareZone === timeZone ? attachment.spare : void attachment.spare?.close();
      const connection = spare ?? (await Connection.open());
      attachment.spareZone = timeZone;
      // Whatever changes the connection's own state takes it off the attachment, so that it is closed.
      attachment.spare = use.lingers ? connection : undefined;
      try {
        if (!spare) await connection.run(`use ${catalog}`);
        return await work(connection, attachment);
      } catch (error) {
        attachment.spare = undefined;
        throw explainStorage(error);
      } finally {
        if (!attachment.spare) connection.close();
      }
    });
  }
}

async function execute(connection: Connection, sql: string): Promise<StatementResult> {
  const text = withoutComments(sql).trim();
  if (GIVES_ROWS.test(text)) {
    const columns = await connection.types(text).catch((error: unknown) => {
      // Not every such statement can be nested, as `with ... delete` cannot.
      if (!(error instanceof QueryError && error.message.startsWith('Parser Error'))) throw error;
    });
    const database = { types: async () => columns ?? [] };
    if (columns)
      return { columns: columns.map(({ name }) => name), lines: connection.texts(await jsonLinesSql(text, database)) };
  }
  const rows = await connection.rows<Record<string, unknown>>(sql);
  const columns = Object.keys(rows[0] ?? {});
  if (columns.length === 0) return { message: 'done' };
  if (columns.join() === 'Count') return { message: `done, rows: ${rows[0]?.Count}` };
  return {
    columns,
    lines: (async function* () {
      yield rows.map((row) => JSON.stringify(row));
    })(),
  };
}
