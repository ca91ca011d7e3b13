export * from './app/index.js';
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
export { DuckDbApp, MySqlApp, PostgresApp, SqliteApp } from './built-in-apps.js';
