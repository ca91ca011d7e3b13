import { asRowsmithError, QueryError } from '../engine/errors.js';
import { parseQuery } from '../engine/syntax.js';
import { splitStatements } from './statements.js';
import type { StatementResult, Warehouse } from './warehouse.js';

/** Runs a user's statements in order, stopping at the first that fails. `file` is where messages say they are from. */
export async function runScript(
  warehouse: Warehouse,
  script: string,
  onResult: (result: StatementResult) => Promise<void>,
  file?: string,
): Promise<void> {
  const statements = splitStatements(script);
  const areQueries = await Promise.all(
    statements.map(({ text }) =>
      parseQuery(text).then(
        () => true,
        () => false,
      ),
    ),
  );
  await warehouse.console(
    async (console) => {
      for (const { text, line } of statements) {
        try {
          await onResult(await console.execute(text));
        } catch (error) {
          if (!(error instanceof QueryError) || file === undefined) throw error;
          throw new QueryError(error.message, { place: { file, line }, hint: asRowsmithError(error).hint });
        }
      }
    },
    { readOnly: areQueries.every(Boolean) },
  );
}
