import { DUCKDB_LEXIS, POSTGRES_LEXIS } from '../../engine/sql/lexer.js';
import { parseAhead, parseQuery } from '../../engine/sql/parse.js';
import { DUCKDB_NAMES } from '../../sql/catalog.js';
import { parsePostgresQuery, postgresQueryForm } from '../../sql/postgres.js';
import type { Dialect } from '../dialect.js';
import { ANY_NUMBER } from '../interface.js';
import { withOrdinality } from './duckdb/postgres-functions.js';
import { storedType, typeSql } from './postgres/types.js';

export const DUCKDB_DIALECT: Dialect = {
  ...DUCKDB_NAMES,
  lexis: DUCKDB_LEXIS,
  defaultSchema: 'main',
  parse: (sql) => parseQuery(withOrdinality(sql)),
  parseAhead,
  loadedType: ({ type }) => type,
};

export const POSTGRES_DIALECT: Dialect = {
  name: 'postgres',
  lexis: POSTGRES_LEXIS,
  defaultSchema: 'public',
  parse: parsePostgresQuery,
  nameKey: (name) => name,
  queryForm: postgresQueryForm,
  loadedType: (column) => (column.type === ANY_NUMBER ? 'numeric' : typeSql(storedType(column))),
};
