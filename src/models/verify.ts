import { countRows } from '../engine/duckdb/session.js';
import { namesOf } from '../engine/frame/relation.js';
import { ident, idents } from '../engine/sql/quote.js';
import type { Warehouse } from '../warehouse/interface.js';
import { tableSql } from '../warehouse/interface.js';
import { netSql } from './incremental/changes.js';
import type { Model } from './model.js';
import { surveyModel } from './survey.js';

/** Compares a model's table with its query, from one state of the warehouse. */

export interface Verification {
  /** Why the two cannot be compared, or are not alike in their columns. */
  fault?: string;
  /** Why the query may give other rows each time, in which case a difference says little. */
  caveat?: string;
  /** Rows that the query gives and the table lacks, and the other way round. */
  missing: { count: number; examples: string[] };
  extra: { count: number; examples: string[] };
}

export function verifyModel(warehouse: Warehouse, model: Model, examples: number): Promise<Verification> {
  return warehouse.rehearse(async (site) => {
    const none = { count: 0, examples: [] };
    await site.searchIn(model.searchSchema);
    const [stored] = await site.objects([model.table]);
    if (!stored) return { fault: 'it has not been built', missing: none, extra: none };
    const columns = await site.describe(model.query.text);
    const names = namesOf(columns);
    const storedNames = namesOf(await site.describe(`select * from ${tableSql(model.table)}`));
    if (names.join() !== storedNames.join())
      return {
        fault: `its columns are ${storedNames.join(', ')}, and its query's are ${names.join(', ')}`,
        missing: none,
        extra: none,
      };

    const signed = `select *, 1 from (\n${model.query.text}\n) as wanted union all select *, -1 from ${tableSql(model.table)}`;
    const compared = columns.map((column) => site.settled(ident(column.name), column));
    const { table } = await site.temporary(netSql(site, signed, names, ['__sign'], compared));
    const side = async (sign: number): Promise<Verification['missing']> => {
      const rows = `select ${idents(names)} from ${table} where __sign = ${sign}`;
      return { count: await countRows(rows, site), examples: await site.lines(`${rows} limit ${examples}`) };
    };
    const { alwaysStale, isVolatile } = await surveyModel(site, model);
    return { caveat: isVolatile ? alwaysStale : undefined, missing: await side(1), extra: await side(-1) };
  });
}
