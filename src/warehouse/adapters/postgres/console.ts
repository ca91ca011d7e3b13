import type { QueryArrayResult } from 'pg';
import type { Postgres } from '../../../connectors/postgres/connection.js';
import { codeOnly, POSTGRES_LEXIS } from '../../../sql/lexer.js';
import { QueryError } from '../../../support/errors.js';
import type { StatementResult } from '../../interface.js';

const ROWS_A_FETCH = 5000;
const IS_QUERY = /^[(\s]*(select|with|values|table)\b/i;
const WRITES = /\b(insert|update|delete|merge|into|share)\b/i;

const number = (text: string): string => (/^-?\d/.test(text) ? text : JSON.stringify(text));
const json = (text: string): string => text.replace(/[\r\n]/g, ' ');
const timestamp = (text: string): string => JSON.stringify(text.replace(' ', 'T').replace('+00', 'Z'));
const bytes = (text: string): string => JSON.stringify(Buffer.from(text.slice(2), 'hex').toString('base64'));

/** From a value's text to JSON, by the oid of its type. Any other is a string. */
const WRITERS: Record<number, ((text: string) => string) | undefined> = {
  ...Object.fromEntries([20, 26, 700, 701, 1700].map((oid) => [oid, number])),
  17: bytes,
  114: json,
  3802: json,
  1114: timestamp,
  1184: timestamp,
};

/** Two columns may have one name, which the keys of a JSON line may not. */
function namesOf({ fields }: QueryArrayResult): string[] {
  return fields.map(({ name }, index) => {
    const earlier = fields.slice(0, index).filter((field) => field.name === name).length;
    return earlier > 0 ? `${name}_${earlier}` : name;
  });
}

function linesOf(result: QueryArrayResult): string[] {
  const keys = namesOf(result).map((name) => JSON.stringify(name));
  const writers = result.fields.map(({ dataTypeID }) => WRITERS[dataTypeID]);
  const member = (value: unknown, index: number): string =>
    `${keys[index]}:${(typeof value === 'string' && writers[index]?.(value)) || JSON.stringify(value)}`;
  return result.rows.map((row) => `{${row.map(member).join(',')}}`);
}

export const isInTransaction = async (postgres: Postgres): Promise<boolean> =>
  (await postgres.rows('select 1 where now() <> statement_timestamp()')).length > 0;

/** Runs a user's statement. A query's rows come through a cursor, so that they need not fit in memory. */
export async function execute(postgres: Postgres, sql: string): Promise<StatementResult> {
  const query = (text: string): Promise<QueryArrayResult> =>
    postgres.guarded(() => postgres.client.query({ text, rowMode: 'array' }));
  const code = codeOnly(sql, POSTGRES_LEXIS);
  const usesCursor = IS_QUERY.test(code) && !WRITES.test(code);
  const fetch = `fetch ${ROWS_A_FETCH} from rowsmith_rows`;
  // Through a pooler a cursor lasts only as long as its transaction.
  const isOwn = usesCursor && !(await isInTransaction(postgres));
  const close = (): Promise<unknown> => query(isOwn ? 'commit' : 'close rowsmith_rows');
  const open = async (): Promise<QueryArrayResult> => {
    if (isOwn) await query('begin');
    await query(`declare rowsmith_rows no scroll cursor for ${sql}`);
    return query(fetch);
  };
  const first = await (usesCursor ? open() : query(sql)).catch(async (error: unknown) => {
    if (isOwn) await close().catch(() => {});
    throw error;
  });
  if (first.fields.length === 0 && !usesCursor)
    return { message: first.rowCount === null ? 'done' : `done, rows: ${first.rowCount}` };
  async function* lines(): AsyncGenerator<string[]> {
    try {
      for (let result = first; result.rows.length > 0; result = await query(fetch)) {
        yield linesOf(result);
        if (!usesCursor) return;
      }
    } finally {
      // After an error this rolls back. The commit of what a function has written may itself fail.
      if (usesCursor)
        await close().catch((error: unknown) =>
          isOwn && error instanceof QueryError ? Promise.reject(error) : undefined,
        );
    }
  }
  return { columns: namesOf(first), lines: lines() };
}
