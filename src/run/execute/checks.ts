import { countRows, engine } from '../../engine/duckdb/session.js';
import { bindExpression } from '../../engine/frame/operations.js';
import { columnNamed, refuseChanges, type StoredRelation } from '../../engine/frame/relation.js';
import { jsonLinesSql } from '../../engine/json/output.js';
import { ident, literals } from '../../engine/sql/quote.js';
import { isNumeric } from '../../engine/types/rules.js';
import { DataError } from '../../support/errors.js';
import { counted, someOf } from '../../support/messages.js';

export interface Expectations {
  /** A name is checked alone; a list of names, together. */
  unique?: (string | string[])[];
  notNull?: string[];
  acceptedValues?: Record<string, (string | number | boolean)[]>;
  rowCount?: number | { min?: number; max?: number };
  /** SQL that must not be false, for each row or, if it aggregates, for the whole. */
  conditions?: string[];
}

/** Runs every check, then fails with all that did not hold. As in a SQL constraint, only `not_null` minds a null. */
export async function checkExpectations(relation: StoredRelation, expect: Expectations): Promise<void> {
  refuseChanges(relation, 'expect');
  const failures = [countFailure(relation.rows, expect.rowCount)];
  if (relation.columns.length > 0) {
    for (const check of await rowChecks(relation, expect)) failures.push(await failureOf(check));
  }
  const found = failures.filter((failure) => failure !== undefined);
  if (found.length > 0) throw new DataError(`${counted(found.length, 'check')} failed\n  ${found.join('\n  ')}`);
}

function countFailure(rows: number, wanted: Expectations['rowCount']): string | undefined {
  const { min = 0, max = Number.POSITIVE_INFINITY } =
    typeof wanted === 'number' ? { min: wanted, max: wanted } : (wanted ?? {});
  if (rows >= min && rows <= max) return undefined;
  return `row_count: ${counted(rows, 'row')}, expected ${min === max ? min : rows < min ? `at least ${min}` : `at most ${max}`}`;
}

interface RowCheck {
  label: string;
  noun: string;
  /** A query for what breaks the check. */
  offenders: string;
}

async function rowChecks(relation: StoredRelation, expect: Expectations): Promise<RowCheck[]> {
  const { table } = relation;
  const column = (name: string): string => ident(columnNamed(relation, name).name);
  const checks: RowCheck[] = [];
  for (const names of (expect.unique ?? []).map((entry) => [entry].flat())) {
    const offenders = `
      select ${names.map(column).join(', ')} from ${table}
      where ${names.map((name) => `${column(name)} is not null`).join(' and ')}
      group by all having count(*) > 1 order by all`;
    checks.push({ label: `unique ${names.join(', ')}`, noun: 'repeated value', offenders });
  }
  for (const name of expect.notNull ?? []) {
    checks.push({
      label: `not_null ${name}`,
      noun: 'row',
      offenders: `select rowid + 1 as row from ${table} where ${column(name)} is null`,
    });
  }
  for (const [name, values] of Object.entries(expect.acceptedValues ?? {})) {
    // A cast of 1.5 to an integer column's type would accept 2.
    const asNumbers =
      isNumeric(columnNamed(relation, name).type) && values.every((value) => /^-?\d+(\.\d+)?$/.test(String(value)));
    const test = asNumbers
      ? `${column(name)} not in (${values.join(', ')})`
      : `${column(name)}::varchar not in (${literals(values.map(String))})`;
    checks.push({
      label: `accepted_values ${name}`,
      noun: 'other value',
      offenders: `select distinct ${column(name)} from ${table} where ${test} order by all`,
    });
  }
  for (const condition of expect.conditions ?? []) {
    const { sql } = await bindExpression(relation, condition);
    const offenders = `select row from (select row_number() over () as row, ${sql} as holds from ${table} as this) where not holds`;
    checks.push({ label: `condition ${condition.trim()}`, noun: 'row', offenders });
  }
  return checks;
}

async function failureOf({ label, noun, offenders }: RowCheck): Promise<string | undefined> {
  const count = await countRows(offenders);
  if (count === 0) return undefined;
  const examples = await engine.rows<{ line: string }>(await jsonLinesSql(`${offenders} limit 3`));
  return `${label}: ${counted(count, noun)}, such as ${someOf(examples.map(({ line }) => line))}`;
}
