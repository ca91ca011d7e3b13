export * from '../sql-app/index.js';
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
