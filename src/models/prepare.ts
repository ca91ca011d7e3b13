import { literal, literals } from '../sql/quote.js';
import { QueryError } from '../support/errors.js';
import { warn } from '../support/scope.js';
import type { Warehouse } from '../warehouse/interface.js';
import { tableSql } from '../warehouse/interface.js';
import type { QuerySite, Routine } from '../warehouse/model-site.js';
import { digest } from '../warehouse/table-id.js';
import type { Macro } from './macros.js';
import { claimMacros, defineMacro, inCallOrder, macrosUsedBy } from './macros.js';
import type { Model } from './model.js';
import { modelRunOn, SETUP } from './model-run.js';

/** What is done once in a run, before its first model. */

/** For each run's warehouse, the macros that could not be made yet. */
const prepared = new WeakMap<Warehouse, Map<Model['macros'], Promise<Set<Macro>>>>();

/** Makes the project's macros. */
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
  if (macros.length === 0) return new Set();
  const outdated = await warehouse.build(SETUP, async (site) => {
    const stored = await site.rows<{ name: string; definition: string }>(
      `select name, definition from ${macroTable(site)}`,
    );
    const present = await site.routines(macros.map(({ name }) => name));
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
function definitionOf(name: string, macros: readonly Macro[], present: readonly Routine[]): string {
  const statements = macros.filter((macro) => macro.name === name).map(({ statement }) => statement);
  return digest([
    statements,
    present.filter((facts) => facts.name === name && facts.definition).map(({ definition }) => definition),
  ]);
}

export const macroTable = ({ recordSchemas: [schema = 'rowsmith'] }: QuerySite): string =>
  tableSql({ schema, name: 'macro' });

async function make(warehouse: Warehouse, macro: Macro, macros: readonly Macro[]): Promise<void> {
  modelRunOn(warehouse).forget();
  await warehouse.build(SETUP, async (site) => {
    await defineMacro(site, macro);
    const definition = definitionOf(macro.name, macros, await site.routines([macro.name]));
    await site.run(`
      delete from ${macroTable(site)} where name = ${literal(macro.name)};
      insert into ${macroTable(site)} values (${literals([macro.name, definition])})`);
  });
}
