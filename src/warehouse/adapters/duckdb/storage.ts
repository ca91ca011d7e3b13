import { rowGroupOption } from '../../../engine/duckdb/row-groups.js';
import { hasRows, type Queryable } from '../../../engine/duckdb/session.js';
import { literal } from '../../../sql/quote.js';
import { environment } from '../../../support/environment.js';
import { messageOf, QueryError } from '../../../support/errors.js';
import { warn } from '../../../support/scope.js';

/** What a warehouse's file can hold, and what becomes of a commit when the file cannot grow. */

/**
 * DuckDB's own default is one that no earlier release opens. That of 1.2 writes text a tenth slower. In that of 1.3,
 * DuckDB 1.3 takes a text column with a null for all nulls.
 */
const DEFAULT_STORAGE = 'v1.4.0';

/** The ATTACH options for a file that is to be written. An existing file keeps its version, unless a newer is asked for. */
export function storageOption(isNew: boolean): string {
  const version = environment().ROWSMITH_DUCKDB_STORAGE || (isNew && DEFAULT_STORAGE);
  return (version ? `, storage_version ${literal(version)}` : '') + rowGroupOption();
}

/** A file that DuckDB 1.x made has the storage of 1.0, whatever the release. */
export function hasZstd(database: Queryable): Promise<boolean> {
  return hasRows(
    `from duckdb_databases()
     where database_name = current_database() and not regexp_matches(tags['storage_version'], '^v(0|1\\.[01])\\.')`,
    database,
  );
}

/** Adds the remedy to an error about what the file's storage version cannot hold. */
export function explainStorage(error: unknown): unknown {
  const [, what, version] =
    /(\w.*) (?:is|are) not supported in storage versions prior to (v[\d.]*\d)/.exec(messageOf(error)) ?? [];
  if (!(error instanceof QueryError && what)) return error;
  return new QueryError(`${what.replace(/^[\w ]+ Error: /, '')} need the storage of DuckDB ${version}`, {
    hint: `Run once with ROWSMITH_DUCKDB_STORAGE=${version}. Older DuckDB clients then cannot open the warehouse.`,
  });
}

/** Whether all that failed is the checkpoint, which moves committed changes from the log into the file. */
function failedAfterCommit(error: unknown): boolean {
  const original = error instanceof QueryError ? messageOf(error.cause) : '';
  return /^IO Error: (Transaction COMMIT succeeded and is durable|Detached database .*, but CHECKPOINT)/.test(original);
}

/** Rethrows, unless the changes are safe in the log, from which DuckDB reads them whenever it opens the file. */
export function forgiveCheckpoint(error: unknown, path: string): void {
  if (!failedAfterCommit(error)) throw error;
  const reason = messageOf(error).split('Original error: ').at(-1);
  warn(`the changes are committed, but are still in ${path}.wal, which must stay beside the warehouse: ${reason}`);
}
