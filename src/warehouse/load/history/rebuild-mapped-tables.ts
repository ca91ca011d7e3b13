import { type Column, namesOf } from '../../../engine/frame/relation.js';
import { ident, idents, literal } from '../../../sql/quote.js';
import { tableSql } from '../../interface.js';
import { mappingsOf } from '../../metadata/json-mappings.js';
import { type Family, recordsOf } from '../../metadata/managed-tables.js';
import { noteUpdates } from '../../metadata/update-log.js';
import type { Transaction } from '../../transaction.js';
import type { Rows } from '../prepare-rows.js';
import { applyToChildren, childParts, isMappedBy } from './children.js';
import { numberEvents } from './events.js';
import { keyAliases } from './versions.js';

/** Rebuilds the mapped tables from the main table, by replaying its versions as events. */
export async function refreshMappings(transaction: Transaction, family: Family): Promise<void> {
  const began = performance.now();
  const [table, main] = [family.table(family.root), tableSql(family.storedIn(family.root))];
  const mappings = await mappingsOf(transaction, table);
  const columns = (await transaction.columns(family.storedIn(family.root))) ?? [];
  const key = (family.root.key ?? []).map((name) => columns.find((column) => column.name === name) as Column);
  const documents = columns.filter(
    (column) => !key.includes(column) && mappings.some((mapping) => isMappedBy(mapping, column, columns)),
  );
  const origins =
    key.length > 0 ? await transaction.rows<{ __origin: string }>(`select distinct __origin from ${main}`) : [];

  for (const { __origin: origin } of origins) {
    const versions = `${main} where __origin = ${literal(origin)}`;
    const sql = await transaction.fetch(
      `select __id * 2 as __place, __start as __at, ${idents(namesOf([...key, ...documents]))} from ${versions}`,
    );
    const rows: Rows = { sql, columns: documents, key: [], extent: 'changes', rows: 0, lastPlace: 0 };
    const fields = key.map((column) => ({ ...column, sql: ident(column.name) }));
    const all = await childParts(transaction, family, origin, rows, fields, mappings);
    const parts = all.filter(({ entry, isRetired }) => entry.source?.column !== undefined && !isRetired);
    for (const part of parts) await transaction.delete(part.main, { where: `__origin = ${literal(origin)}` });

    const aliased = key.map(({ name }, index) => `${ident(name)} as k${index + 1}`).join(', ');
    const events = `(
      select __id * 2 as place, __start as moment, false as gone, ${aliased} from ${versions}
      union all
      select __id * 2 + 1, __end, true, ${idents(namesOf(key))}
      from (
        select __id, __end, __current, ${idents(namesOf(key))},
          lead(__start) over (partition by ${idents(namesOf(key))} order by __id) as __at
        from ${versions}
      ) as spans
      where not __current and __at is distinct from __end
    )`;
    const numbered = await numberEvents(transaction, events, keyAliases(key));
    await applyToChildren(transaction, parts, numbered, key, []);
    for (const part of parts) await transaction.indexKey(part.main, namesOf(part.key));
    await noteUpdates(
      transaction,
      parts.map(({ entry }) => family.table(entry)),
      began,
    );
  }
  await transaction.run(`update rowsmith.data_mapping set is_pending = false where ${recordsOf(table)}`);
}
