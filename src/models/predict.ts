import type { Column } from '../engine/frame/relation.js';
import { ident } from '../sql/quote.js';
import { replaceTables } from '../sql/replace-tables.js';
import { folded } from '../support/names.js';
import type { TableName } from '../warehouse/interface.js';
import { tableLabel, tableSql } from '../warehouse/interface.js';
import { tableNames } from '../warehouse/metadata/managed-tables.js';
import type { ModelState } from '../warehouse/metadata/model-states.js';
import { readModelStates } from '../warehouse/metadata/model-states.js';
import type { QuerySite } from '../warehouse/model-site.js';
import type { NativeColumn, StoredObject } from '../warehouse/stored-object.js';
import { tableId } from '../warehouse/table-id.js';
import { analyse, queryHash } from './analysis.js';
import { describeModel } from './contract.js';
import type { ExplainedStage } from './explain.js';
import { explain } from './explain.js';
import { defineMacro, macrosUsedBy } from './macros.js';
import type { Model } from './model.js';
import { tableAt, tablesIn, typedModel } from './model.js';
import type { Lookup } from './survey.js';
import { surveyModel } from './survey.js';

/** What a run would make of a model, worked out without reading a row. */

/** A table or view as the steps before a model would leave it. */
interface ForeseenTable {
  columns: readonly Column[];
  /** For a view model, its query. */
  definition?: string;
}

export interface Prediction {
  columns: NativeColumn[];
  /** The columns of each table that its query names. */
  inputs: Map<string, readonly Column[]>;
  exists: boolean;
  refresh: 'view' | 'full' | 'incremental';
  /** Why it would be rebuilt in full. */
  reason?: string;
  /** How a table is kept up. */
  stages?: ExplainedStage[];
}

export interface Foresight {
  /** Undefined for a table that no step changes. */
  table(table: TableName): ForeseenTable | undefined;
  /** Called for a table that is neither there nor foreseen. It throws if a step may yet make it. */
  onMissing(table: TableName): void;
  stored: StoredModels;
}

export interface StoredModels {
  states: ReadonlyMap<string, ModelState>;
  /** Every table and view, as `schema.table` in lower case. */
  present: ReadonlySet<string>;
}

export async function storedModels(site: QuerySite): Promise<StoredModels> {
  return { states: await readModelStates(site), present: await tableNames(site) };
}

export async function predictModel(site: QuerySite, model: Model, foresight: Foresight): Promise<Prediction> {
  const { dialect } = site;
  const foreseen = (table: TableName): StoredObject | undefined => {
    const { columns, definition } = foresight.table(table) ?? {};
    const typed = columns?.map((column) => ({
      ...column,
      nativeType: column.nativeType ?? dialect.loadedType(column),
    }));
    return typed && { table, columns: typed, definition };
  };
  const emptyLike = (table: TableName): string | undefined => {
    const items = foreseen(table)?.columns.map(
      ({ name, nativeType }) => `cast(null as ${nativeType}) as ${ident(name)}`,
    );
    return items && `(select ${items.join(', ')})`;
  };
  const lookup: Lookup = {
    dialect,
    routines: (names) => site.routines(names),
    async objects(tables) {
      const others = tables.filter((table) => !foreseen(table));
      const found = await site.objects(others);
      for (const table of others.filter((_, index) => !found[index])) foresight.onMissing(table);
      return tables.map((table) => foreseen(table) ?? found[others.indexOf(table)]);
    },
  };

  if (model.searchSchema !== dialect.defaultSchema) await site.searchIn(model.searchSchema);
  for (const macro of macrosUsedBy(model.query.text, model.macros, dialect)) {
    for (const table of macro.reads)
      if (!foresight.stored.present.has(folded(tableLabel(table)))) foresight.onMissing(table);
    await defineMacro(site, macro);
  }
  const survey = await surveyModel(lookup, model);
  const withoutRows = (query: Model['query']): string =>
    replaceTables(query, (path) => emptyLike(tableAt(path, model.searchSchema)));
  const typed = await typedModel(site, model, () => withoutRows(model.query));
  const columns = await describeModel(site, model, withoutRows(typed.query));
  const inputs = new Map<string, readonly Column[]>();
  for (const table of tablesIn(model.query, model.searchSchema)) {
    const stored =
      survey.objects[survey.uses.tables.findIndex((one) => tableId(one, dialect) === tableId(table, dialect))];
    const known = foreseen(table)?.columns ?? (stored?.definition === undefined ? stored?.columns : undefined);
    inputs.set(tableLabel(table), known ?? (await site.describe(`select * from ${tableSql(table)}`).catch(() => [])));
  }
  const exists = foresight.stored.present.has(folded(tableLabel(model.table)));
  if (model.materialize === 'view') return { columns, inputs, exists, refresh: 'view' };

  const analysis = await analyse(site, typed, survey, columns, async (sql) =>
    site.tryDescribe(withoutRows(await dialect.parse(sql))),
  );
  const state = exists ? foresight.stored.states.get(tableId(model.table, dialect)) : undefined;
  // The loads of the run itself may give other reasons.
  const once = !state
    ? 'this is its first build; later ones are incremental'
    : state.query !== queryHash(model, dialect)
      ? 'its definition has changed'
      : undefined;
  const reason = analysis.obstacle ?? once;
  return {
    columns,
    inputs,
    exists,
    refresh: reason ? 'full' : 'incremental',
    reason,
    stages: explain(analysis, typed.query.text),
  };
}
