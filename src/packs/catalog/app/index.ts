/** What apps are written with. `rowsmith/catalog` exports all of it, and the ready apps may import nothing else. */

export { BaseSqlClient } from '../../../connectors/databases/client.js';
export { type Credentials, DatabaseConfig } from '../../../connectors/databases/config.js';
export { ExtractionInput, ExtractionOutput, ExtractionTaskInput, type TaskOutput } from './contracts.js';
export { type AuthOutput, Handler, type HandlerInput, type PreflightOutput } from './handler.js';
export { SqlApp } from './sql-app.js';
export { readSqlFiles } from './sql-files.js';
