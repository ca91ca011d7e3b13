import { literal, literals } from '../engine/sql/quote.js';
import { QueryError } from '../support/errors.js';
import { folded } from '../support/names.js';
import { warn } from '../support/scope.js';
import type { TableName, Warehouse } from '../warehouse/interface.js';
import { tableLabel, tableSql } from '../warehouse/interface.js';
import { tableNames } from '../warehouse/metadata/managed-tables.js';
import { forgetModelState, readModelStates } from '../warehouse/metadata/model-states.js';
import type { BuildSite, FunctionFacts } from '../warehouse/model-site.js';
import { digest } from '../warehouse/table-id.js';
import type { Macro } from './macros.js';
import { claimMacros, defineMacro, inCallOrder, macrosUsedBy } from './macros.js';
import type { Model } from './model.js';

/** What is done once in a run, before its first model. */

/** What is locked for work that belongs to no one model. */
export const SETUP: TableName = { schema: 'rowsmith', name: 'macro' };

/** For each run's warehouse, the macros that could not be made yet. */
const prepared = new WeakMap<Warehouse, Map<Model['macros'], Promise<Set<Macro>>>>();

/** Makes the project's macros, and forgets the models whose tables have been dropped. */
export async function prepareFor(warehouse: Warehouse, model: Model): Promise<void> {
  const byMacros = prepared.get(warehouse) ?? new Map<Model['macros'], Promise<Set<Macro>>>();
  prepared.set(warehouse, byMacros);
  if (!byMacros.has(model.macros)) byMacros.set(model.macros, prepare(warehouse, model.macros));
  const unmade = await (byMacros.get(model.macros) as Promise<Set<Macro>>).catch((error: unknown) => {
    byMacros.delete(model.macros);
    throw error;
  });
  // A macro may read a table that is there only now, so it gets another try, whose failure is this model's.
  for (const macro of macrosUsedBy(model.query.text, model.macros, warehouse.dialect).filter((one) =>
    unmade.has(one),
  )) {
    await make(warehouse, macro, model.macros);
    unmade.delete(macro);
  }
}

async function prepare(warehouse: Warehouse, macros: readonly Macro[]): Promise<Set<Macro>> {
  const outdated = await warehouse.build(SETUP, async (site) => {
    await forgetDropped(site);
    if (macros.length === 0) return [];
    const stored = await site.rows<{ name: string; definition: string }>('select name, definition from rowsmith.macro');
    const present = await site.functions(macros.map(({ name }) => name));
    await claimMacros(site, macros, present);
    const isMade = ({ name }: Macro): boolean =>
      stored.some((row) => row.name === name && row.definition === definitionOf(name, macros, present));
    return inCallOrder(
      macros.map(({ name }) => name),
      macros,
    ).filter((macro) => !isMade(macro));
  });
  const unmade = new Set<Macro>();
  for (const macro of outdated) {
    await make(warehouse, macro, macros).catch((error: unknown) => {
      if (!(error instanceof QueryError)) throw error;
      unmade.add(macro);
      if (macro.reads.length === 0) warn(`the macro ${macro.name} cannot be made: ${error.message}`);
    });
  }
  return unmade;
}

/** Changes when the project's text does, and when someone replaces the function in the warehouse. */
function definitionOf(name: string, macros: readonly Macro[], present: readonly FunctionFacts[]): string {
  const statements = macros.filter((macro) => macro.name === name).map(({ statement }) => statement);
  return digest([statements, present.filter((facts) => facts.name === name).map(({ definition }) => definition)]);
}

function make(warehouse: Warehouse, macro: Macro, macros: readonly Macro[]): Promise<void> {
  return warehouse.build(SETUP, async (site) => {
    await defineMacro(site, macro);
    const definition = definitionOf(macro.name, macros, await site.functions([macro.name]));
    await site.run(`
      delete from rowsmith.macro where name = ${literal(macro.name)};
      insert into rowsmith.macro values (${literals([macro.name, definition])})`);
  });
}

export async function forgetDropped(site: BuildSite): Promise<void> {
  const states = await readModelStates(site);
  if (states.size === 0) return;
  const present = await tableNames(site);
  for (const [id, { table, stages, inputs }] of states) {
    if (present.has(folded(tableLabel(table)))) continue;
    for (const stage of stages) await site.run(`drop table if exists ${tableSql(stage)}`);
    await forgetModelState(site, id);
    await site.changes.tidy([id, ...Object.keys(inputs)]);
  }
}
