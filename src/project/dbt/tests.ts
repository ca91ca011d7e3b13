import type { DbtNode } from './manifest.js';

/** dbt's data tests as checks. Its four own become keys, and any other its compiled query. */

/** Spelled as in YAML. */
export interface Checks {
  unique?: string[];
  not_null?: string[];
  accepted_values?: Record<string, unknown[]>;
  relationships?: Record<string, string>;
  empty?: string[];
}

const DEFAULT_THRESHOLDS = { error_if: '!=0', warn_if: '!=0', fail_calc: 'count(*)' };

/** Whether a test fails on any row at all, as a check does. */
export const hasNoThreshold = ({ config }: DbtNode): boolean =>
  Object.entries(DEFAULT_THRESHOLDS).every(([key, usual]) => `${config[key] ?? usual}`.replace(/\s/g, '') === usual);

const plainName = (name: unknown): string | undefined =>
  typeof name === 'string' && /^[a-z_]\w*$/i.test(name) ? name : undefined;

/** Adds a test under its own key, and returns whether it has one. `related` is the other table that it reads. */
export function addByKey(checks: Checks, test: DbtNode, related: string): boolean {
  const { name, namespace, kwargs = {} } = test.test_metadata ?? {};
  const [column, field] = [plainName(test.column_name ?? kwargs.column_name), plainName(kwargs.field)];
  if (!column || namespace || test.config.where) return false;
  if (name === 'unique' || name === 'not_null') checks[name] = [...(checks[name] ?? []), column];
  else if (
    name === 'accepted_values' &&
    Array.isArray(kwargs.values) &&
    kwargs.quote !== false &&
    !checks.accepted_values?.[column]
  )
    checks.accepted_values = { ...checks.accepted_values, [column]: kwargs.values };
  else if (name === 'relationships' && field && !checks.relationships?.[column])
    checks.relationships = { ...checks.relationships, [column]: `${related}.${field.toLowerCase()}` };
  else return false;
  return true;
}
