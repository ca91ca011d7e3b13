import { hasRows, type Queryable } from '../../engine/duckdb/session.js';
import { namesOf, type Relation } from '../../engine/frame/relation.js';
import { isNumeric, TEXT } from '../../engine/types/rules.js';
import { ident, idents } from '../../sql/quote.js';
import { currentScope, warn } from '../../support/scope.js';
import { type TableName, tableLabel, tableSql, type Warehouse } from '../interface.js';
import { releaseStatement } from '../metadata/tracked-tables.js';
import type { StoredColumn, StoredObject } from '../stored-object.js';
import type { Look, Watcher, WatchPosition } from './watched-table.js';
import { deletedRow, hold, lockOf, lookAt, OPERATION, repeatedKeyError, rowsWithKeys } from './watched-table.js';

/**
 * The changes that a `watch` step has yet to deliver. The warehouse keeps each key that the step has handed out, with a
 * hash of its row (null for a delete) and the serial of the look. So a key is deleted at the receiver even if change
 * records are lost, and one whose serial is past the step's position is sent again, whatever has become of it since.
 */

export interface Unsent {
  /** Unset if there is nothing to send. */
  rows?: Relation;
  /** Unset if the last one is as good. */
  position?: WatchPosition;
  /** Call once the position is committed. */
  acknowledge(): Promise<void>;
}

export const SENT_PREFIX = 'watch_';

const hashOf = (columns: readonly StoredColumn[]): string => `md5(cast(row(${idents(namesOf(columns))}) as text))`;

/** `committed` is the step's position even under a full refresh, which goes on from none. */
export function readUnsent(
  warehouse: Warehouse,
  watcher: Watcher,
  since: WatchPosition | undefined,
  committed = since,
): Promise<Unsent> {
  const sent = tableSql(lockOf(watcher));
  const forgetDeleted = (serial: number): string =>
    `delete from ${sent} where rowsmith_serial = ${serial} and rowsmith_hash is null`;
  return lookAt(warehouse, watcher, since, async (look) => {
    const { site, object, key } = look;
    const position = { ...look.position };
    const isNew = await prepare(look, lockOf(watcher));
    if (look.fellBehind)
      warn(`it has fallen too far behind (${tableLabel(object.table)} ${look.fellBehind}), so all rows are sent again`);
    else if (look.gap)
      currentScope().inform?.(
        `${tableLabel(object.table)} ${look.gap}, so it starts again from all rows, and sends those that differ`,
      );
    const delivered = since && !look.fellBehind ? since.serial : 0;
    const acknowledge = (): Promise<void> =>
      warehouse.build(lockOf(watcher), async (later) => {
        await hold(later, watcher, object, position);
        await later.run(forgetDeleted(position.serial));
      });
    const undelivered = `select ${idents(namesOf(key))} from ${sent} where rowsmith_serial > ${delivered}`;
    if (look.isQuiet && !isNew && !(await hasRows(undelivered, site))) return { acknowledge };

    const keys =
      look.touched && !isNew ? (await site.temporary(`${look.touched} union all ${undelivered}`)).table : undefined;
    const { table: current } = await site.temporary(`
      select *, ${hashOf(key)} as rowsmith_key, ${hashOf(object.columns)} as rowsmith_hash
      from (${keys ? rowsWithKeys(look, keys) : `select * from ${tableSql(object.table)}`}) as watched`);
    if (await hasRows(`select 1 from ${current} group by rowsmith_key having count(*) > 1`, site))
      throw repeatedKeyError(watcher);
    const batch = await site.temporary(`
      select * from ${current} as present
      where not exists (
        select 1 from ${sent} as sent
        where sent.rowsmith_key = present.rowsmith_key and sent.rowsmith_hash = present.rowsmith_hash and sent.rowsmith_serial <= ${delivered}
      )
      union all
      select ${deletedRow(look)}, rowsmith_key, null from ${sent} as sent
      where ${keys ? `rowsmith_key in (select ${hashOf(key)} from ${keys}) and` : ''} (rowsmith_hash is not null or rowsmith_serial > ${delivered})
        and not exists (select 1 from ${current} as present where present.rowsmith_key = sent.rowsmith_key)`);
    await site.run(forgetDeleted(delivered));
    if (batch.rows === 0 && since) return { position: position.records && position, acknowledge };

    // A batch that was handed out just like this keeps its serial, by which a receiver can tell that it is a repeat.
    const [offered, other] = await site.rows<{ serial: string | null }>(`
      select distinct sent.rowsmith_serial as serial from ${batch.table} as batch
      left join ${sent} as sent on sent.rowsmith_key = batch.rowsmith_key and coalesce(sent.rowsmith_hash, '') = coalesce(batch.rowsmith_hash, '')
      limit 2`);
    if (!other && Number(offered?.serial) > (committed?.serial ?? 0)) position.serial = Number(offered?.serial);
    await site.run(`
      delete from ${sent} where rowsmith_key in (select rowsmith_key from ${batch.table});
      insert into ${sent} select ${idents(namesOf(key))}, rowsmith_key, rowsmith_hash, ${position.serial} from ${batch.table}`);
    if (!keys && site.dialect.usesIndexes) await site.run(`analyze ${sent}`);
    const rows = await look.fetch(`
      select ${idents(namesOf(object.columns))}, case when rowsmith_hash is null then 'delete' else 'upsert' end as ${OPERATION}
      from ${batch.table}
      order by ${OPERATION}, ${idents(namesOf(key))}`);
    return { rows: { ...rows, key: namesOf(key) }, position, acknowledge };
  });
}

/** For the position of a step that has left its project. It leaves any other source's alone. */
export async function forgetSent(transaction: Queryable, position: string): Promise<void> {
  const reader = new RegExp(`^\\{"reader":"(${SENT_PREFIX}[\\da-f]+)"`).exec(position)?.[1];
  if (reader)
    await transaction.run(`drop table if exists ${tableSql(lockOf({ reader }))}; ${releaseStatement(reader)}`);
}

/** Sees to it that the table of sent keys is there, with the key's types. Returns whether it had to be made or changed. */
async function prepare({ site, object, key }: Look, table: TableName): Promise<boolean> {
  const [stored] = await site.objects([table]);
  const before = stored?.columns.slice(0, -3) ?? [];
  const pairs = key.map((column, index) => [before[index], column] as const);
  const fits = (test: (old: StoredColumn, column: StoredColumn) => boolean): boolean =>
    before.length === key.length && pairs.every(([old, column]) => old?.name === column.name && test(old, column));
  if (fits((old, column) => old.nativeType === column.nativeType)) return false;

  const isConvertible = fits(
    (old, { type }) => type === old.type || type === TEXT || (isNumeric(type) && isNumeric(old.type)),
  );
  if (stored && !isConvertible)
    warn('its key has changed, so rows that were sent under the old one cannot be deleted at the receiver');
  const keys = key.map(({ name, nativeType }) => `cast(${ident(name)} as ${nativeType}) as ${ident(name)}`).join(', ');
  // A key that is spelled anew is deleted, and then sent again.
  const { table: earlier } = await site.temporary(
    isConvertible
      ? `select ${keys}, rowsmith_key, rowsmith_hash, rowsmith_serial from ${tableSql(table)}`
      : noKeys(object, keys),
  );
  if (stored) await site.dropStages(table.name, []);
  await site.createStage(table, `select * from ${earlier}`);
  for (const column of site.dialect.usesIndexes ? ['rowsmith_key', 'rowsmith_serial'] : [])
    await site.run(`create index on ${tableSql(table)} (${column})`);
  return true;
}

const noKeys = ({ table }: StoredObject, keys: string): string => `
  select ${keys}, cast(null as text) as rowsmith_key, cast(null as text) as rowsmith_hash, cast(0 as bigint) as rowsmith_serial
  from ${tableSql(table)} where false`;
