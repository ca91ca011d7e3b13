import { countRows } from '../engine/duckdb/session.js';
import { columnNamed } from '../engine/frame/relation.js';
import { ident } from '../sql/quote.js';
import { DataError } from '../support/errors.js';
import { counted } from '../support/messages.js';
import { tableLabel, tableSql } from '../warehouse/interface.js';
import type { QuerySite } from '../warehouse/model-site.js';
import type { Model } from './model.js';

/** Throws if the table in a new model's place has rows that the query does not give: by `key`, or else whole. */
export async function refuseLostRows(site: QuerySite, model: Model, key: readonly string[]): Promise<void> {
  const [table, query] = [tableSql(model.table), `(\n${model.query.text}\n) as model`];
  const columns = await site.describe(`select * from ${table}`);
  const compared = key.length > 0 ? key.map((name) => columnNamed({ columns }, name)) : columns;
  const values = compared.map(({ name }) => `cast(${ident(name)} as text)`).join(', ');
  const lost = await countRows(`select ${values} from ${table} except all select ${values} from ${query}`, site);
  if (lost > 0)
    throw new DataError(`${tableLabel(model.table)} holds ${counted(lost, 'row')} that its query does not give`, {
      hint: 'It was left as it is. Copy those rows to a table that the query reads, or remove inherits to let them go.',
    });
}
