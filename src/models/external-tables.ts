import { ident } from '../sql/quote.js';
import { ConfigError } from '../support/errors.js';
import type { TableName, Warehouse } from '../warehouse/interface.js';
import { spellingsOf, tableSql } from '../warehouse/interface.js';
import { missingTable } from '../warehouse/metadata/managed-tables.js';
import type { QuerySite } from '../warehouse/model-site.js';
import type { NativeColumn, StoredObject } from '../warehouse/stored-object.js';
import { checkContract } from './contract.js';
import type { Model } from './model.js';
import { declarationOf, isDeclared } from './model.js';
import { SETUP } from './model-run.js';
import { surveyModel } from './survey.js';

/** Tables that another program fills. */

/** Those of `labels`, which are `schema.table`, that a pattern stands for. */
export const matchesOf = (pattern: TableName, labels: Iterable<string>): string[] =>
  [...labels].filter((label) => {
    const [schema = '', ...rest] = label.split('.');
    return isDeclared({ patterns: [pattern] }, { schema, name: rest.join('.') });
  });

/** Throws unless the table is there, with the columns that the project says it has. */
export async function describeExternal(
  site: QuerySite,
  written: TableName,
  promised: Model['columns'],
): Promise<{ table: TableName; columns: NativeColumn[] }> {
  const table = (await site.objects(spellingsOf(written))).find(Boolean)?.table;
  if (!table) throw await missingTable(site, written);
  const columns = await site.describe(`select * from ${tableSql(table)}`);
  await checkContract(site, promised, columns, 'table');
  return { table, columns };
}

/** Undefined unless each has a type. */
export async function declaredColumns(site: QuerySite, columns: Model['columns']): Promise<NativeColumn[] | undefined> {
  const items = Object.entries(columns).map(([name, { type }]) => type && `cast(null as ${type}) as ${ident(name)}`);
  return items.length > 0 && items.every(Boolean) ? site.describe(`select ${items.join(', ')}`) : undefined;
}

/** What the owners of the declared tables that these models read have yet to run, so that their changes are recorded. */
export function ownersSql(warehouse: Warehouse, models: readonly Model[]): Promise<string[]> {
  return warehouse.build(SETUP, async (site) => {
    if (site.recordSchemas[0] !== 'rowsmith')
      throw new ConfigError("this role may not write to Rowsmith's own tables", {
        hint: 'Run this as the role that runs the project, and give what it prints to the owner.',
      });
    const objects = new Map<string, StoredObject>();
    for (const model of models.filter(({ materialize }) => materialize === 'table'))
      for (const object of (await surveyModel(site, model)).objects)
        if (object?.needsConsent && !object.obstacle && declarationOf(model, object.table)?.isTracked)
          objects.set(tableSql(object.table), object);
    return site.changes.ownersSql([...objects.values()].filter(({ definition }) => definition === undefined));
  });
}
