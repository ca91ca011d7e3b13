import { folded } from '../support/names.js';
import type { Catalog, Names } from './bind/scope.js';
import { duckDbQueryForm } from './duckdb-forms.js';
import { duckDbFunction } from './functions.js';

export const DUCKDB_NAMES: Names = { name: 'duckdb', nameKey: folded, queryForm: duckDbQueryForm };

/** For binding without a warehouse: these tables, and DuckDB's own functions. */
export const duckDbCatalog = (table: Catalog['table'], dialect = DUCKDB_NAMES): Catalog => ({
  dialect,
  table,
  function: duckDbFunction,
});
