import { namesOf } from '../../engine/frame/relation.js';
import { ident, idents } from '../../sql/quote.js';
import { type TableName, tableLabel, tableSql, type Warehouse } from '../../warehouse/interface.js';
import { recordsOf } from '../../warehouse/metadata/managed-tables.js';
import type { QuerySite } from '../../warehouse/model-site.js';

/** Tells whether a table's rows have changed, for steps that read all of it anyway. */
export class TableContents {
  readonly #warehouse: Warehouse;
  readonly #known = new Map<string, { writtenAt: string; checksum: string }>();

  constructor(warehouse: Warehouse) {
    this.#warehouse = warehouse;
  }

  /**
   * A checksum for each table, by its label. One that Rowsmith fills is read again only if it has done so since, or if
   * it is among `touched`.
   */
  checksums(tables: readonly TableName[], touched: readonly TableName[] = []): Promise<Map<string, string>> {
    const read = async (site: QuerySite): Promise<Map<string, string>> => {
      const checksums = new Map<string, string>();
      const objects = await site.objects(tables);
      for (const [index, table] of tables.entries()) {
        const [label, object] = [tableLabel(table), objects[index]];
        if (!object) continue;
        const writtenAt = object.definition === undefined ? await lastUpdate(site, object.table) : undefined;
        const known = touched.includes(table) ? undefined : this.#known.get(label);
        const checksum = known && known.writtenAt === writtenAt ? known.checksum : await checksumOf(site, object.table);
        if (writtenAt) this.#known.set(label, { writtenAt, checksum });
        checksums.set(label, checksum);
      }
      return checksums;
    };
    return this.#warehouse.rehearse(read).finally(() => this.#warehouse.release());
  }
}

async function lastUpdate(site: QuerySite, table: TableName): Promise<string | undefined> {
  if (site.format === 0) return undefined;
  const current = { ...table, name: table.name.replace(/__$/, '') };
  const [row] = await site.rows<{ at: string }>(
    `select cast(last_update as text) as ${ident('at')} from rowsmith.table_update where ${recordsOf(current)}`,
  );
  return row?.at;
}

async function checksumOf(site: QuerySite, table: TableName): Promise<string> {
  const names = namesOf(await site.describe(`select * from ${tableSql(table)}`));
  const row = `cast(row(${idents(names)}) as text)`;
  const hash = site.dialect.name === 'postgres' ? `hashtextextended(${row} collate "C", 0)` : `hash(${row})`;
  return JSON.stringify([
    names,
    await site.rows(`select count(*) as n, sum(${hash}) as total from ${tableSql(table)}`),
  ]);
}
