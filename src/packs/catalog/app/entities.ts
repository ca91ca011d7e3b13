import { join } from 'node:path';

/** Each kind of entity, with its folder and the app's members that extract and map it. */
export const ENTITIES = {
  database: { folder: 'database', sql: 'fetchDatabaseSql', mapper: 'mapDatabase', isCore: true },
  schema: { folder: 'schema', sql: 'fetchSchemaSql', mapper: 'mapSchema', isCore: true },
  table: { folder: 'table', sql: 'fetchTableSql', mapper: 'mapTable', isCore: true },
  column: { folder: 'column', sql: 'fetchColumnSql', mapper: 'mapColumn', isCore: true },
  view: { folder: 'view', sql: 'fetchViewSql', mapper: 'mapTable', isCore: false },
  procedure: { folder: 'extras-procedure', sql: 'fetchProcedureSql', mapper: 'mapProcedure', isCore: false },
  function: { folder: 'function', sql: 'fetchFunctionSql', mapper: 'mapFunction', isCore: false },
} as const;

export type Entity = keyof typeof ENTITIES;

/** Parents come first. */
export const ENTITY_NAMES: readonly Entity[] = [
  'database',
  'schema',
  'table',
  'view',
  'column',
  'procedure',
  'function',
];

export const rawPath = (root: string, entity: Entity): string =>
  join(root, 'raw', ENTITIES[entity].folder, 'records.json');

export const entitiesPath = (root: string, entity: Entity): string =>
  join(root, 'transformed', ENTITIES[entity].folder, 'entities.json');
