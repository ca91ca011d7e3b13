import { parseQuery } from '../../engine/duckdb/parse.js';
import { DUCKDB_LEXIS, POSTGRES_LEXIS } from '../../sql/lexer.js';
import { type Statement, splitStatements } from '../../sql/split.js';
import { ConfigError, QueryError } from '../../support/errors.js';
import type { StatementResult, Warehouse } from '../interface.js';
import { namesMetadb, provideMetadbIn } from '../metadata/metadb.js';
import { isUrl } from '../open.js';
import { commandFor } from './registry.js';

const isQuery = ({ text }: Statement): Promise<boolean> =>
  parseQuery(text).then(
    () => true,
    () => false,
  );

/** Runs a user's statements in order, stopping at the first that fails. `file` is where messages say they are from. */
export async function runScript(
  warehouse: Warehouse,
  script: string,
  onResult: (result: StatementResult) => Promise<void>,
  file?: string,
): Promise<void> {
  const run = async ({ line }: Statement, execute: () => Promise<StatementResult>): Promise<void> => {
    try {
      await onResult(await execute());
    } catch (error) {
      if (!(error instanceof QueryError || error instanceof ConfigError) || file === undefined) throw error;
      const Kind = error instanceof QueryError ? QueryError : ConfigError;
      throw new Kind(error.message, { place: { file, line }, hint: error.hint });
    }
  };
  // Ordinary statements that follow one another share a connection, and so its transaction and settings.
  const waiting: Statement[] = [];
  const runWaiting = async (): Promise<void> => {
    const statements = waiting.splice(0);
    if (statements.length === 0) return;
    if (statements.some(({ text }) => namesMetadb(text))) await provideMetadbIn(warehouse);
    const readOnly = (await Promise.all(statements.map(isQuery))).every(Boolean);
    await warehouse.console(
      async (console) => {
        for (const statement of statements) await run(statement, () => console.execute(statement.text));
      },
      { readOnly },
    );
  };
  for (const statement of splitStatements(script, isUrl(warehouse.label) ? POSTGRES_LEXIS : DUCKDB_LEXIS)) {
    const command = commandFor(statement.text);
    if (!command) waiting.push(statement);
    else {
      await runWaiting();
      await run(statement, () => command(warehouse));
    }
  }
  await runWaiting();
}
