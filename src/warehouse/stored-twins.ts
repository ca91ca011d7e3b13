import type { Queryable } from '../engine/duckdb/session.js';
import type { Lexis } from '../sql/lexer.js';
import { refuseConfusedWords, wordsOf } from '../sql/twins.js';
import { folded } from '../support/names.js';

/** Guards SQL that goes to the warehouse as a user wrote it against columns that differ only by case. */

export type TwinGuard = (sql: string) => void;

/** Reads the catalog once. The guard throws if a statement could mistake a twin in a table that it names. */
export async function twinGuard(database: Pick<Queryable, 'rows'>, lexis?: Lexis): Promise<TwinGuard> {
  const tables = await database.rows<{ table_schema: string; table_name: string; names: string }>(`
    select table_schema, table_name, cast(to_json(array_agg(cast(column_name as text))) as text) as names
    from information_schema.columns
    where table_catalog = current_database()
    group by table_schema, table_name
    having bool_or(column_name ~ '^.*_[0-9a-f]{6}$')`);
  return (sql) => {
    if (tables.length === 0) return;
    const words = wordsOf(sql, lexis).map(folded);
    const named = tables.filter(({ table_schema: schema, table_name: name }) =>
      words.some((word, at) => word === folded(name) && (words[at - 1] !== '.' || words[at - 2] === folded(schema))),
    );
    const columns = named.map(({ names }) => (JSON.parse(names) as string[]).map((name) => ({ name })));
    refuseConfusedWords(sql, columns, lexis);
  };
}
