import type { Queryable } from '../../engine/duckdb/session.js';
import { countRows } from '../../engine/duckdb/session.js';
import type { Column } from '../../engine/frame/relation.js';
import { columnNamed } from '../../engine/frame/relation.js';
import { isNumeric } from '../../engine/types/rules.js';
import { duckDbFunction } from '../../sql/functions.js';
import { namesIn } from '../../sql/lexer.js';
import { ident, literal, literals } from '../../sql/quote.js';
import { ConfigError, DataError } from '../../support/errors.js';
import { counted, someOf } from '../../support/messages.js';
import { folded } from '../../support/names.js';
import { warn } from '../../support/scope.js';
import type { TableName } from '../../warehouse/interface.js';
import { ANY_NUMBER, tableSql } from '../../warehouse/interface.js';

/** A step's checks, as queries for the rows that break them. They run wherever the rows are. */

export interface Expectations {
  /** A name is checked alone; a list of names, together. */
  unique?: (string | string[])[];
  notNull?: string[];
  acceptedValues?: Record<string, (string | number | boolean)[]>;
  rowCount?: number | { min?: number; max?: number };
  /** SQL that must not be false, for each row or, if it aggregates, for the whole. */
  conditions?: string[];
  /** For a column, the `schema.table.column` that must have each of its values. */
  relationships?: Record<string, string>;
  /** Queries that must give no rows. */
  empty?: string[];
  /** `within` is in milliseconds. */
  fresh?: { column: string; within: number };
  /** Checks that only warn. */
  warn?: Expectations;
}

/** The rows that are checked, and the database that holds them. */
export interface CheckSubject {
  database: Queryable;
  columns: readonly Column[];
  /** Something to put after FROM. */
  source: string;
  /** Set if all but these rows have passed the checks before. */
  unchecked?: string;
  rows?: number;
  /** SQL for a row's number, if the rows have an order. */
  rowNumber?: string;
  /** A query's rows, as JSON. */
  lines(sql: string): Promise<string[]>;
  /** A user's condition or query, made ready to run here. */
  expression(sql: string): Promise<string>;
  query(sql: string): Promise<string>;
  /** A query for the values of a warehouse table's column. */
  values(table: TableName, column: string): Promise<string>;
  /** A query in which `this` stands for the rows, as its user can run it. */
  runnable(sql: string): string;
}

export function parseColumnPath(text: string): { table: TableName; column: string } {
  const [schema, name, column, ...rest] = text.split('.');
  if (schema && name && column && rest.length === 0) return { table: { schema, name }, column };
  throw new ConfigError(`"${text}" is not a column of a table`, { hint: 'Write it as schema.table.column.' });
}

/** Whether a check's query means the step's own rows by this name. */
export const namesOwnRows = (path: readonly string[], step: string): boolean =>
  ['this', folded(step)].includes(folded(path.join('.')));

class CheckError extends DataError {
  override readonly code: string = 'CHECK';
  override name = 'DataError';
}

/** Runs every check, then fails with all that did not hold. As in a SQL constraint, only `not_null` minds a null. */
export async function runChecks(subject: CheckSubject, expect: Expectations): Promise<void> {
  for (const failure of expect.warn ? await failuresOf({ ...subject, unchecked: undefined }, expect.warn) : [])
    warn(`a check failed: ${failure}`);
  const failures = await failuresOf(subject, expect);
  if (failures.length > 0)
    throw new CheckError(`${counted(failures.length, 'check')} failed\n  ${failures.join('\n  ')}`);
}

interface Check {
  label: string;
  noun: string;
  /** A query for what breaks the check. */
  offenders: string;
  /** The same as its user would write it, over `this`. */
  written: string;
  /** A query for the whole rows, where `offenders` gives only their numbers. */
  rows?: string;
}

async function failuresOf(subject: CheckSubject, expect: Expectations): Promise<string[]> {
  const { database, source } = subject;
  const checks = subject.columns.length > 0 ? await checksFor(subject, expect) : [];
  const counts = checks.map(
    ({ offenders }, index) => `(select count(*) from (${offenders}) as offenders) as c${index}`,
  );
  const [found = {}] =
    checks.length > 0 ? await database.rows<Record<string, string>>(`select ${counts.join(',\n')}`) : [];
  const rows =
    expect.rowCount === undefined
      ? 0
      : (subject.rows ?? (await countRows(`select 1 from ${source} as this`, database)));
  const failures = [countFailure(rows, expect.rowCount)].filter((failure) => failure !== undefined);

  for (const [index, { label, noun, offenders, written, rows: whole }] of checks.entries()) {
    const count = Number(found[`c${index}`]);
    if (count === 0) continue;
    const some = async (sql: string): Promise<string[]> =>
      (await subject.lines(`select * from (${sql}) as offenders limit 3`)).map((line) =>
        line.length > 300 ? `${line.slice(0, 297)}...` : line,
      );
    const details = [...(whole ? await some(whole) : []), `to find them all: ${subject.runnable(written)}`];
    failures.push(
      [`${label}: ${counted(count, noun)}, such as ${someOf(await some(offenders))}`, ...details].join('\n    '),
    );
  }
  return failures;
}

function countFailure(rows: number, wanted: Expectations['rowCount']): string | undefined {
  const { min = 0, max = Number.POSITIVE_INFINITY } =
    typeof wanted === 'number' ? { min: wanted, max: wanted } : (wanted ?? {});
  if (rows >= min && rows <= max) return undefined;
  return `row_count: ${counted(rows, 'row')}, expected ${min === max ? min : rows < min ? `at least ${min}` : `at most ${max}`}`;
}

/** The columns that checks name. A plan looks for them too. */
export function checkedColumns({
  unique = [],
  notNull = [],
  acceptedValues = {},
  relationships = {},
  fresh,
  warn: more,
}: Expectations): string[] {
  const own = [
    ...unique.flat(),
    ...notNull,
    ...Object.keys(acceptedValues),
    ...Object.keys(relationships),
    ...(fresh ? [fresh.column] : []),
  ];
  return [...own, ...(more ? checkedColumns(more) : [])];
}

async function checksFor(subject: CheckSubject, expect: Expectations): Promise<Check[]> {
  const { source, rowNumber, unchecked } = subject;
  const column = (name: string): string => ident(columnNamed(subject, name).name);
  const checks: Check[] = [];
  const add = (label: string, noun: string, query: (from: string) => string, suspects = source): void =>
    void checks.push({ label, noun, offenders: query(`${suspects} as this`), written: query('this') });
  const addRows = (label: string, test: string, written = test, suspects = source): void => {
    const rows = `select * from ${suspects} as this where ${test}`;
    const numbers = rowNumber && `select ${rowNumber} as "row" from ${source} as this where ${test}`;
    checks.push({
      label,
      noun: 'row',
      offenders: numbers || rows,
      written: `select * from this where ${written}`,
      rows: numbers && rows,
    });
  };

  for (const names of (expect.unique ?? []).map((entry) => [entry].flat())) {
    const [list, present] = [
      names.map(column).join(', '),
      names.map((name) => `${column(name)} is not null`).join(' and '),
    ];
    add(
      `unique ${names.join(', ')}`,
      'repeated value',
      (from) => `select ${list} from ${from} where ${present} group by ${list} having count(*) > 1 order by ${list}`,
      unchecked &&
        `(select ${list} from ${source} as stored where (${list}) in (select ${list} from ${unchecked} as unchecked))`,
    );
  }
  for (const name of expect.notNull ?? []) addRows(`not_null ${name}`, `${column(name)} is null`, undefined, unchecked);
  for (const [name, values] of Object.entries(expect.acceptedValues ?? {})) {
    // A cast of 1.5 to an integer column's type would accept 2.
    const { type } = columnNamed(subject, name);
    const asNumbers =
      (isNumeric(type) || type === ANY_NUMBER) && values.every((value) => /^-?\d+(\.\d+)?$/.test(String(value)));
    const test = asNumbers
      ? `${column(name)} not in (${values.join(', ')})`
      : `cast(${column(name)} as text) not in (${literals(values.map(String))})`;
    add(
      `accepted_values ${name}`,
      'other value',
      (from) => `select distinct ${column(name)} from ${from} where ${test} order by 1`,
      unchecked,
    );
  }
  for (const condition of expect.conditions ?? []) {
    const [label, sql] = [`condition ${condition.trim()}`, await subject.expression(condition)];
    const judged = (from: string, test: string): string =>
      `select "row" from (select row_number() over () as "row", ${test} as holds from ${from}) as judged where not holds`;
    if (isRowCondition(condition)) addRows(label, `not ${sql}`, `not (${condition.trim()})`);
    else
      checks.push({
        label,
        noun: 'row',
        offenders: judged(`${source} as this`, sql),
        written: judged('this', `(${condition.trim()})`),
      });
  }
  for (const [name, target] of Object.entries(expect.relationships ?? {})) {
    const { table, column: theirs } = parseColumnPath(target);
    const lacking = (from: string, values: string): string => `
      select distinct ${column(name)} from ${from}
      where ${column(name)} is not null
        and not exists (select 1 from (${values}) as other(known_value) where other.known_value = this.${column(name)})
      order by 1`;
    checks.push({
      label: `relationships ${name}, to ${target}`,
      noun: 'unknown value',
      offenders: lacking(`${source} as this`, await subject.values(table, theirs)),
      written: lacking('this', `select ${ident(theirs)} from ${tableSql(table)}`),
    });
  }
  for (const [index, sql] of (expect.empty ?? []).entries())
    checks.push({
      // A comment that opens the query is its name.
      label: `empty ${index + 1}${/^\s*--\s*(.+)/.exec(sql)?.[1]?.replace(/^/, ', ') ?? ''}`,
      noun: 'row',
      offenders: `\n${await subject.query(sql)}\n`,
      written: sql,
    });
  if (expect.fresh) {
    const { column: name, within } = expect.fresh;
    // A date stands for the whole of its day.
    const grace = columnNamed(subject, name).type === 'DATE' ? 86_400_000 : 0;
    const oldest = `cast(${literal(new Date(Date.now() - within - grace).toISOString())} as timestamptz)`;
    const latest = `max(cast(${column(name)} as timestamptz))`;
    add(
      `fresh ${name}`,
      'stale value',
      (from) => `select ${latest} as latest from ${from} having (${latest} >= ${oldest}) is not true`,
    );
  }
  return checks;
}

/** Whether a condition can stand in WHERE, as it cannot with an aggregate or a window. */
function isRowCondition(sql: string): boolean {
  const isOverRows = (name: string): boolean =>
    duckDbFunction(name).isAggregate || /^(over|every|percentile_\w+|\w+_agg|unnest)$/.test(name);
  return !namesIn(sql).some(({ path, isCalled }) => isCalled && isOverRows(folded(path.join())));
}
