import { isDeepStrictEqual } from 'node:util';
import type { Connection } from '../../../engine/duckdb/session.js';
import type { Column } from '../../../engine/frame/relation.js';
import { namesOf } from '../../../engine/frame/relation.js';
import { idents, literal } from '../../../engine/sql/quote.js';
import type { TableName } from '../../interface.js';
import { tableSql } from '../../interface.js';
import type { TrackedTable } from '../../metadata/tracked-tables.js';
import {
  afterReset,
  changeLogOf,
  createChangeLog,
  dropChangeLog,
  prune,
  RESET_REASONS,
  readersOf,
  readTracked,
  rowLimitFor,
  trackedStatement,
  untrackStatements,
} from '../../metadata/tracked-tables.js';
import type { ChangeTracking, Rebuilt, TrackingNeed } from '../../model-site.js';
import { tableId } from '../../table-id.js';
import { DUCKDB_DIALECT } from '../dialects.js';
import { addColumnStatements } from '../statements.js';
import { DuckDbCatalog } from './catalog.js';
import type { Attachment } from './lock.js';

/**
 * Change records on DuckDB, which has no triggers: each write records its own rows.
 *
 * Another program's write leaves no record. It shows in the file's time of change, which Rowsmith sets to a value that
 * it has stored. When the two differ a new epoch begins, and each table must prove by its checksum that it is the same.
 */

interface Seal {
  epoch: number;
  /** The sum of the rows' hashes. Null where no live model would gain by it. */
  checksum: string | null;
}

/** A tracked table that this transaction writes to. */
interface Written {
  table: TableName;
  record: TrackedTable;
  /** Unset once its rows are no longer recorded. */
  columns?: string[];
  hasChanged: boolean;
}

const sealOf = ({ seal }: TrackedTable): Seal => JSON.parse(seal ?? '{"epoch":-1,"checksum":null}') as Seal;
const hashOf = (columns: readonly string[]): string => `(cast(hash(row(${idents(columns)})) as hugeint) + 1)`;
const idOf = (table: TableName): string => tableId(table, DUCKDB_DIALECT);

export class ChangeRecorder implements ChangeTracking {
  /** Whether the transaction has changed the file. */
  hasWritten = false;
  readonly #connection: Connection;
  readonly #attachment: Attachment;

  readonly #written = new Map<string, Written>();
  #file: { epoch: number; isStored: boolean; tracksAny: boolean } | undefined;

  constructor(connection: Connection, attachment: Attachment) {
    this.#connection = connection;
    this.#attachment = attachment;
  }

  /** Call last, before the commit. Returns the seal that the file should get once that has succeeded. */
  async finish(): Promise<number | undefined> {
    for (const id of [...this.#written.keys()]) await this.#flush(id);
    if (!this.hasWritten && (this.#file?.isStored ?? true)) return this.#attachment.seal;
    const file = await this.#fileState();
    if (!file.tracksAny || (file.isStored && this.#attachment.seal)) return this.#attachment.seal;
    // It lies in the past, where no later write can land.
    const seal = this.#attachment.seal ?? Date.now() - 50;
    await this.#connection.run(`update rowsmith.file_seal set epoch = ${file.epoch}, modified_at = ${seal}`);
    this.#attachment.memo.delete('seal');
    return seal;
  }

  async beginEpoch(): Promise<void> {
    const file = await this.#fileState();
    this.#file = { ...file, epoch: file.epoch + 1, isStored: false };
  }

  /**
   * Records the rows that a write is about to change. `signed` gives a query of `__sign` and then the table's columns.
   * Returns false if they are not wanted, or too many.
   */
  async record(table: TableName, signed: (columns: readonly string[]) => string): Promise<boolean> {
    const written = await this.#writing(table);
    if (!written?.columns) return false;
    const { record } = written;
    const room = record.rowLimit - record.loggedRows;
    const rows = await this.#connection.run(`
      insert into ${tableSql(changeLogOf(record.id))}
      select ${record.version + 1}, * from (${signed(written.columns)}) limit ${Math.max(0, room) + 1}`);
    record.loggedRows += rows;
    written.hasChanged ||= rows > 0;
    if (rows > room) await this.reset(table, RESET_REASONS.large);
    return rows <= room;
  }

  /** How many more rows of the table would be recorded. */
  async roomIn(table: TableName): Promise<number | undefined> {
    const written = await this.#writing(table);
    return written?.columns && written.record.rowLimit - written.record.loggedRows;
  }

  /** Notes a write whose rows were not recorded. */
  async noteWrite(table: TableName): Promise<void> {
    const written = await this.#writing(table);
    if (written && !written.columns) written.hasChanged = true;
  }

  async reset(table: TableName, reason: string): Promise<void> {
    const record = await this.#recordOf(table);
    if (!record) return;
    this.#written.set(record.id, { table, record: await this.#afterReset(table, record, reason), hasChanged: false });
  }

  async addColumns(table: TableName, definitions: readonly string[]): Promise<void> {
    const written = await this.#writing(table);
    if (!written) return;
    const { record, columns } = written;
    record.seal = JSON.stringify({ ...sealOf(record), checksum: null });
    await this.#save(table, record);
    if (!columns) return;
    await this.#connection.run(addColumnStatements(changeLogOf(record.id), definitions));
    written.columns = namesOf(await this.#columnsOf(changeLogOf(record.id))).slice(2);
  }

  async current(needs: readonly TrackingNeed[]): Promise<(TrackedTable | undefined)[]> {
    if (needs.length === 0) return [];
    const { epoch } = await this.#fileState();

    for (const { object, keepsRows } of needs) {
      let record = await this.#recordOf(object.table);
      if (!record) continue;
      const seal = sealOf(record);
      if (seal.epoch === epoch && (seal.checksum !== null || !keepsRows)) continue;
      const checksum =
        keepsRows || seal.checksum !== null ? (await this.#measure(object.table, object.columns)).checksum : null;
      const isSame = seal.epoch === epoch || (checksum !== null && checksum === seal.checksum);
      if (!isSame) record = await this.#afterReset(object.table, record, RESET_REASONS.unrecorded);
      await this.#save(object.table, { ...record, seal: JSON.stringify({ epoch, checksum }) });
    }
    return Promise.all(needs.map(({ object }) => this.#recordOf(object.table)));
  }

  async start({ object: { table, columns }, keepsRows }: TrackingNeed): Promise<TrackedTable> {
    const earlier = await this.#recordOf(table);
    const record = earlier ?? afterReset(idOf(table), undefined, RESET_REASONS.started);
    const isMeasured = !keepsRows || sealOf(record).checksum !== null;
    const measured = earlier && isMeasured ? undefined : await this.#measure(table, isMeasured ? undefined : columns);
    const checksum = measured?.checksum ?? sealOf(record).checksum;
    const started = {
      ...record,
      resetVersion: record.keepsRows ? record.resetVersion : record.version,
      keepsRows: record.keepsRows || keepsRows,
      rowLimit: measured ? rowLimitFor(measured.rows) : record.rowLimit,
      seal: JSON.stringify({ epoch: (await this.#fileState()).epoch, checksum }),
    };
    await this.#save(table, started);
    return started;
  }

  async noteRebuilt(table: TableName, { isLive, rows, keepsRows }: Rebuilt): Promise<number> {
    const earlier = await this.#recordOf(table);
    const record = earlier
      ? await this.#afterReset(table, earlier, RESET_REASONS.rebuilt, false)
      : { ...afterReset(idOf(table), undefined, RESET_REASONS.rebuilt), keepsRows };
    const object = isLive ? await new DuckDbCatalog(this.#connection, this.#attachment).object(table) : undefined;
    const checksum = object ? (await this.#measure(table, object.columns)).checksum : null;
    const seal = JSON.stringify({ epoch: (await this.#fileState()).epoch, checksum });
    await this.#save(table, { ...record, rowLimit: rowLimitFor(rows), seal });
    return record.version;
  }

  async noteChanged(table: TableName, changes: string): Promise<number> {
    if (!(await this.record(table, (columns) => `select __sign, ${idents(columns)} from (${changes})`)))
      await this.noteWrite(table);
    await this.#flush(idOf(table));
    return (await this.#recordOf(table))?.version ?? 0;
  }

  async tidy(ids: readonly string[]): Promise<void> {
    const all = await this.#all();
    for (const record of [...new Set(ids)].flatMap((id) => all.get(id) ?? [])) {
      const readers = await readersOf(this.#connection, record);
      this.hasWritten = true;
      if (!readers.isNeeded) {
        await this.#connection.run(untrackStatements(record.id));
        all.delete(record.id);
      } else {
        const pruned = { ...(await prune(this.#connection, record, readers)), keepsRows: readers.needsRows };
        await this.#connection.run(trackedStatement(changeLogOf(record.id), pruned, false));
        all.set(record.id, pruned);
      }
    }
  }

  async #fileState(): Promise<{ epoch: number; isStored: boolean; tracksAny: boolean }> {
    if (this.#file) return this.#file;
    const { memo } = this.#attachment;
    if (!memo.has('seal'))
      memo.set(
        'seal',
        await this.#connection.rows(
          'select epoch, modified_at, exists (from rowsmith.tracked_table) as tracks_any from rowsmith.file_seal',
        ),
      );
    const [stored] = memo.get('seal') as { epoch: string; modified_at: string; tracks_any: boolean }[];
    const { seal, modifiedAt } = this.#attachment;
    const isStored = Number(stored?.modified_at) === (seal ?? modifiedAt);
    this.#file = { epoch: Number(stored?.epoch) + Number(!isStored), isStored, tracksAny: stored?.tracks_any ?? false };
    return this.#file;
  }

  /** Nothing else can write while the file is attached, so the records are read once for all its transactions. */
  async #all(): Promise<Map<string, TrackedTable>> {
    const { memo } = this.#attachment;
    if (!memo.has('tracked'))
      memo.set('tracked', (await this.#fileState()).tracksAny ? await readTracked(this.#connection) : new Map());
    return memo.get('tracked') as Map<string, TrackedTable>;
  }

  async #recordOf(table: TableName): Promise<TrackedTable | undefined> {
    const record = (await this.#all()).get(idOf(table));
    return record && { ...record };
  }

  async #save(table: TableName, record: TrackedTable): Promise<void> {
    const all = await this.#all();
    await this.#connection.run(trackedStatement(table, record, !all.has(record.id)));
    all.set(record.id, { ...record });
    this.hasWritten = true;
    (await this.#fileState()).tracksAny = true;
  }

  async #afterReset(table: TableName, earlier: TrackedTable, reason: string, saves = true): Promise<TrackedTable> {
    const seal = JSON.stringify({ epoch: (await this.#fileState()).epoch, checksum: null });
    const record = { ...afterReset(earlier.id, earlier, reason), seal };
    await this.#connection.run(dropChangeLog(earlier.id));
    if (saves) await this.#save(table, record);
    return record;
  }

  async #columnsOf(table: TableName): Promise<Column[]> {
    return this.#connection.rows<Column>(`select name, type from pragma_table_info(${literal(tableSql(table))})`);
  }

  /** Without `columns` it only counts, which reads nothing. */
  async #measure(table: TableName, columns?: readonly Column[]): Promise<{ rows: number; checksum?: string }> {
    const [found] = await this.#connection.rows<{ rows: string; checksum?: string }>(`
      select count(*) as rows${columns ? `, coalesce(sum(${hashOf(namesOf(columns))}), 0) as checksum` : ''}
      from ${tableSql(table)}`);
    return { rows: Number(found?.rows), checksum: found?.checksum };
  }

  /** Undefined for a table that is not tracked. */
  async #writing(table: TableName): Promise<Written | undefined> {
    const record = await this.#recordOf(table);
    if (!record || this.#written.has(record.id)) return record && this.#written.get(record.id);
    const written: Written = { table, record, hasChanged: false };
    this.#written.set(record.id, written);
    // A checksum is kept up from the changed rows, even where no model reads them.
    if (!record.keepsRows && sealOf(record).checksum === null) return written;
    if (record.loggedRows === 0)
      await this.#connection.run(`${dropChangeLog(record.id)}; ${createChangeLog(record.id, table)}`);
    const columns = await this.#columnsOf(table);
    if (record.loggedRows === 0 || isDeepStrictEqual((await this.#columnsOf(changeLogOf(record.id))).slice(2), columns))
      written.columns = namesOf(columns);
    else await this.reset(table, RESET_REASONS.retyped);
    return this.#written.get(record.id);
  }

  async #flush(id: string): Promise<void> {
    const { table, record, columns, hasChanged } = this.#written.get(id) ?? {};
    this.#written.delete(id);
    if (!table || !record || !hasChanged) return;
    const next = { ...record, version: record.version + 1 };
    const seal = sealOf(record);
    if (columns && seal.checksum !== null) {
      const [sum] = await this.#connection.rows<{ change: string }>(`
        select sum(__sign * ${hashOf(columns)}) as change
        from ${tableSql(changeLogOf(id))}
        where __version = ${next.version}`);
      next.seal = JSON.stringify({ ...seal, checksum: String(BigInt(seal.checksum) + BigInt(sum?.change ?? 0)) });
    }
    if (!columns || !record.keepsRows) {
      Object.assign(next, { resetVersion: next.version, loggedRows: 0 });
      await this.#connection.run(dropChangeLog(id));
    }
    await this.#save(table, next);
  }
}
