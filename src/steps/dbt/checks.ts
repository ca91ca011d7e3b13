import type { Expectations } from '../../run/execute/checks.js';
import { ident } from '../../sql/quote.js';
import type { DbtConstraint, DbtNode } from './manifest.js';

/** dbt's data tests, constraints and freshness, as checks. */

export interface Checks {
  expect: Expectations;
  warn: Expectations;
}

const plainName = (name: unknown): string | undefined =>
  typeof name === 'string' && /^[a-z_]\w*$/i.test(name) ? name : undefined;

/** The comment is the name under which a failure is reported. */
function addQuery(checks: Expectations, name: string, sql: string): void {
  checks.empty = [...(checks.empty ?? []), `-- ${name.replace(/\s+/g, ' ')}\n${sql}`];
}

const setting = ({ config }: DbtNode, key: string, usual: string): string => `${config[key] ?? usual}`;
const isAnyRow = (condition: string): boolean => /^\s*(!=|<>|>)\s*0\s*$/.test(condition);
const isWarning = (test: DbtNode): boolean => setting(test, 'severity', '').toLowerCase() === 'warn';

const hasThreshold = (test: DbtNode): boolean =>
  setting(test, 'fail_calc', 'count(*)') !== 'count(*)' ||
  !['error_if', 'warn_if'].every((key) => isAnyRow(setting(test, key, '!= 0')));

/** Whether dbt's comparison with this value is one of plain text or of whole numbers, as that of the key is. */
const isPlainValue = (value: unknown): boolean =>
  Number.isSafeInteger(value) || (typeof value === 'string' && /^(?!(true|false|t|f)$)[a-z_][^']*$/i.test(value));

/**
 * Adds one of dbt's own four tests under its key, and returns whether that says the same. `related` is the other table
 * that it reads.
 */
export function addByKey(all: Checks, test: DbtNode, related: string | undefined): boolean {
  const { name, namespace, kwargs = {} } = test.test_metadata ?? {};
  const [column, field] = [plainName(test.column_name ?? kwargs.column_name), plainName(kwargs.field)];
  const isOverridden = test.depends_on.macros.some((id) => id.endsWith(`test_${name}`) && !id.startsWith('macro.dbt.'));
  if (!column || namespace || isOverridden || test.config.where || hasThreshold(test)) return false;
  const checks = isWarning(test) ? all.warn : all.expect;
  const { values } = kwargs;
  if (name === 'unique') checks.unique = [...new Set(checks.unique).add(column)];
  else if (name === 'not_null') checks.notNull = [...new Set(checks.notNull).add(column)];
  else if (name === 'accepted_values' && Array.isArray(values) && values.length > 0 && values.every(isPlainValue)) {
    if (kwargs.quote === false || checks.acceptedValues?.[column]) return false;
    checks.acceptedValues = { ...checks.acceptedValues, [column]: values };
  } else if (name === 'relationships' && field && related && !checks.relationships?.[column])
    checks.relationships = { ...checks.relationships, [column]: `${related}.${field.toLowerCase()}` };
  else return false;
  return true;
}

/** Adds any test by its compiled query. */
export function addByQuery({ expect, warn }: Checks, test: DbtNode, sql: string): void {
  if (!hasThreshold(test)) return void addQuery(isWarning(test) ? warn : expect, test.name, sql);
  const limit = test.config.limit ? `\nlimit ${test.config.limit}` : '';
  const figure = `select ${setting(test, 'fail_calc', 'count(*)')} as failures from (\n${sql}${limit}\n) as failing`;
  const past = (key: string): string =>
    `select * from (${figure}) as test where failures ${setting(test, key, '!= 0')}`;
  addQuery(warn, test.name, past('warn_if'));
  if (!isWarning(test)) addQuery(expect, test.name, past('error_if'));
}

/** Adds the constraints of an enforced contract, and returns those that no check stands for. */
export function addConstraints(
  { expect }: Checks,
  node: DbtNode,
  tableOf: (reference: string) => string | undefined,
): DbtConstraint[] {
  const ofColumns = Object.entries(node.columns).flatMap(([name, { constraints }]) =>
    constraints.map((constraint) => ({ ...constraint, columns: [name] })),
  );
  return [...ofColumns, ...node.constraints].filter(({ type, columns, expression, to, to_columns: theirs }) => {
    const isKey = type === 'primary_key';
    if (isKey || type === 'not_null') expect.notNull = [...new Set([...(expect.notNull ?? []), ...columns])];
    if (isKey || type === 'unique') expect.unique = [...(expect.unique ?? []), columns];
    if (type === 'check' && expression) expect.conditions = [...(expect.conditions ?? []), expression];
    const parent = type === 'foreign_key' && to && theirs.length === columns.length && (tableOf(to) ?? to);
    if (parent) {
      const present = columns.map((name) => `child.${name} is not null`).join(' and ');
      const matches = columns.map((name, index) => `parent.${theirs[index]} = child.${name}`).join(' and ');
      const orphans = `${present} and not exists (select 1 from ${parent} as parent where ${matches})`;
      addQuery(expect, `foreign key ${columns.join(', ')}`, `select * from this as child where ${orphans}`);
    }
    return !parent && !['primary_key', 'not_null', 'unique', 'check'].includes(type);
  });
}

/** Both limits only warn, since dbt builds from a stale source too, and rows that come late are still wanted. */
export function addFreshness({ warn }: Checks, { freshness, loaded_at_field: field }: DbtNode): void {
  const limits = (['warn_after', 'error_after'] as const).flatMap((key) => {
    const { count, period } = freshness?.[key] ?? {};
    return typeof count === 'number' && period ? { key, age: `${count} ${period}s` } : [];
  });
  if (!field || limits.length === 0) return;
  const latest = `cast(max(${field}) as timestamptz)`;
  const isPast = (age: string): string => `(${latest} >= now() - interval '${age}') is not true`;
  const passed = `case ${limits
    .map(({ key, age }) => `when ${isPast(age)} then '${key} ${age}'`)
    .reverse()
    .join(' ')} end`;
  const rows = `this${freshness?.filter ? ` where ${freshness.filter}` : ''}`;
  const age = `select ${latest} as latest, ${passed} as past from ${rows}`;
  addQuery(warn, 'freshness', `select * from (${age}) as source where past is not null`);
}

/** dbt inserts a contracted model's rows into columns of the declared types, in the declared order. */
export function withContract(sql: string, node: DbtNode, { expect }: Checks, isPostgres: boolean): string {
  const items = Object.entries(node.columns).map(([written, { data_type: declared }]) => {
    const name = node.columns[written]?.quote || !plainName(written) ? ident(written) : written;
    const type = declared?.replace(/^string$/i, 'text');
    // An insert refuses text that is too long, where a cast would cut it.
    const [, length] = /^(?:var)?char[a-z ]*\((\d+)\)$/i.exec(type ?? '') ?? [];
    if (length && isPostgres) {
      const tooLong = `length(rtrim(cast(${name} as text))) > ${length}`;
      addQuery(expect, `${written} fits ${type}`, `select ${name} from (\n${sql}\n) as model where ${tooLong}`);
    }
    return type ? `cast(${name} as ${type}) as ${name}` : name;
  });
  return `select\n  ${items.join(',\n  ')}\nfrom (\n${sql}\n) as model`;
}
