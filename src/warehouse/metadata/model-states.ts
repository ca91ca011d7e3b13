import { literal, literals } from '../../engine/sql/quote.js';
import type { TableName } from '../interface.js';
import type { QuerySite } from '../model-site.js';

/** What each model was last built from. It commits with the model's rows. */

export interface ModelState {
  table: TableName;
  project: string;
  environment?: { name: string; production: TableName; key: readonly string[] };
  /** Hashes: of all that decides its rows, of its own text, of its refresh plan, of its comments, and of the checks that it passed. */
  definition: string;
  query: string;
  plan?: string;
  comments: string;
  checks: string;
  /** Each column's name and type. */
  columns: string[];
  rows?: number;
  /** Its own table's version, by which another's write to it shows. */
  version?: number;
  /** By table id. */
  inputs: Record<string, { version: number; columns: string[] }>;
  /** The ids of all the tables behind it, tracked or not, by which an erasure finds it. */
  reads?: string[];
  /** Each rebuild takes the other of two sets of names, so that the old tables stay until it is published. */
  generation: 'a' | 'b';
  stages: TableName[];
  /** The column by which each stage's rows are searched, by the stage's number. */
  locators: Record<number, string>;
}

/** At least that of `id`, or else all of them. */
export async function readModelStates(site: QuerySite, id?: string): Promise<Map<string, ModelState>> {
  if (!site.hasModelTables) return new Map();
  if (remembered(site)) return remembered(site) as Map<string, ModelState>;
  const rows = await site.rows<{ model_id: string; state: string }>(
    `select model_id, state from rowsmith.model${id && !site.memo ? ` where model_id = ${literal(id)}` : ''}`,
  );
  const states = new Map(rows.map((row) => [row.model_id, JSON.parse(row.state) as ModelState]));
  site.memo?.set('states', states);
  return states;
}

const remembered = (site: QuerySite): Map<string, ModelState> | undefined =>
  site.memo?.get('states') as Map<string, ModelState> | undefined;

/** `alongside` is more SQL to send with it. */
export async function writeModelState(
  site: QuerySite,
  id: string,
  state: ModelState,
  keepsRows: boolean,
  alongside = '',
): Promise<void> {
  const holds = Object.entries(state.inputs).map(
    ([input, { version }]) => `(${literals([id, input])}, ${version}, ${keepsRows})`,
  );
  const text = JSON.stringify(state);
  const statements = [
    (remembered(site)?.has(id) ?? true) && forgetStatements(id),
    `insert into rowsmith.model values (${literals([id, state.table.schema, state.table.name, text])})`,
    holds.length > 0 && `insert into rowsmith.model_input values ${holds.join(', ')}`,
    alongside,
  ];
  await site.run(statements.filter(Boolean).join(';\n'));
  remembered(site)?.set(id, JSON.parse(text) as ModelState);
}

export async function forgetModelState(site: QuerySite, id: string): Promise<void> {
  await site.run(forgetStatements(id));
  remembered(site)?.delete(id);
}

const forgetStatements = (id: string): string => `
  delete from rowsmith.model where model_id = ${literal(id)};
  delete from rowsmith.model_input where model_id = ${literal(id)}`;
