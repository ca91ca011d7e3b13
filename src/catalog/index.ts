export { BaseSqlClient } from '../connectors/databases/client.js';
export { type Credentials, DatabaseConfig } from '../connectors/databases/config.js';
export { DuckDbApp, MySqlApp, PostgresApp, SqliteApp } from './apps.js';
export {
  Column,
  childName,
  Database,
  MaterialisedView,
  Procedure,
  RelatedColumn,
  RelatedDatabase,
  RelatedMaterialisedView,
  RelatedSchema,
  RelatedTable,
  RelatedTablePartition,
  RelatedView,
  Schema,
  SqlFunction,
  Table,
  TablePartition,
  View,
} from './assets.js';
export { ExtractionInput, ExtractionOutput, ExtractionTaskInput, type TaskOutput } from './contracts.js';
export { type AuthOutput, Handler, type HandlerInput, type PreflightOutput } from './handler.js';
export { SqlApp } from './sql-app.js';
export { readSqlFiles } from './sql-files.js';
