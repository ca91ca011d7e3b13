import { DUCKDB_LEXIS, POSTGRES_LEXIS } from '../../engine/sql/lexer.js';
import { parseAhead, parseQuery } from '../../engine/sql/parse.js';
import { parsePostgresQuery } from '../../engine/sql/parse-postgres.js';
import { folded } from '../../support/names.js';
import type { Dialect } from '../dialect.js';
import { ANY_NUMBER } from '../interface.js';
import { withOrdinality } from './duckdb/postgres-functions.js';
import { storedType, typeSql } from './postgres/types.js';

export const DUCKDB_DIALECT: Dialect = {
  name: 'duckdb',
  lexis: DUCKDB_LEXIS,
  defaultSchema: 'main',
  parse: (sql) => parseQuery(withOrdinality(sql)),
  parseAhead,
  nameKey: folded,
  loadedType: ({ type }) => type,
};

export const POSTGRES_DIALECT: Dialect = {
  name: 'postgres',
  lexis: POSTGRES_LEXIS,
  defaultSchema: 'public',
  parse: parsePostgresQuery,
  nameKey: (name) => name,
  loadedType: (column) => (column.type === ANY_NUMBER ? 'numeric' : typeSql(storedType(column))),
};
