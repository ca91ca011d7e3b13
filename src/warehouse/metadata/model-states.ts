import { literal, literals } from '../../engine/sql/quote.js';
import type { TableName } from '../interface.js';
import type { Model } from '../models/model.js';
import type { QuerySite } from '../models/site.js';

/** What each model was last built from. It commits with the model's rows. */

export interface ModelState {
  table: TableName;
  project: string;
  environment?: Model['environment'];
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
  /** Each rebuild takes the other of two sets of names, so that the old tables stay until it is published. */
  generation: 'a' | 'b';
  stages: TableName[];
  /** The column by which each stage's rows are searched, by the stage's number. */
  locators: Record<number, string>;
}

/** All of them, unless `id` says which. */
export async function readModelStates(site: QuerySite, id?: string): Promise<Map<string, ModelState>> {
  if (!site.hasModelTables) return new Map();
  const rows = await site.rows<{ model_id: string; state: string }>(
    `select model_id, state from rowsmith.model${id ? ` where model_id = ${literal(id)}` : ''}`,
  );
  return new Map(rows.map((row) => [row.model_id, JSON.parse(row.state) as ModelState]));
}

export function modelStateStatements(id: string, state: ModelState, keepsRows: boolean): string {
  const holds = Object.entries(state.inputs).map(([input, { version }]) => ({ id: input, version, keepsRows }));
  return `
    ${forgetModelStatements(id)};
    insert into rowsmith.model values (${literals([id, state.table.schema, state.table.name, JSON.stringify(state)])})
    ${holds.length > 0 ? `; insert into rowsmith.model_input values ${holds.map((hold) => `(${literals([id, hold.id])}, ${hold.version}, ${keepsRows})`).join(', ')}` : ''}`;
}

export const forgetModelStatements = (id: string): string => `
  delete from rowsmith.model where model_id = ${literal(id)};
  delete from rowsmith.model_input where model_id = ${literal(id)}`;
