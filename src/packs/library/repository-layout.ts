import type { RepositoryLayout } from '../../models/derive/repository.js';

/** Where the analytics repositories of the FOLIO and ReShare library systems keep their SQL. */
export const libraryLayout: RepositoryLayout = {
  runListFolders: ['sql_metadb/derived_tables', 'sql/derived_tables'],
  extraFolders: { external_sql_reshare: [{ folder: 'reports', schema: 'report' }] },
};
