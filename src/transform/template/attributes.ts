import type { Scalar } from '../../support/scope.js';

/** Values that every expression can use by name. */
export type Attributes = Readonly<Record<string, Scalar>>;

/** The default attributes that a caller sets. The rest follow from them. */
export const ATTRIBUTE_NAMES = [
  'connection_qualified_name',
  'connection_name',
  'tenant_id',
  'connector_name',
  'workflow_id',
  'workflow_run_id',
] as const;

export type GivenAttributes = Partial<Record<(typeof ATTRIBUTE_NAMES)[number], Scalar>>;

export function defaultAttributes(given: GivenAttributes, syncedAt: number | null = Date.now()): Attributes {
  const texts = Object.fromEntries(ATTRIBUTE_NAMES.map((name) => [name, given[name]?.toString() ?? null]));
  const middle = /^[^/]*\/([^/]+)\//.exec(texts.connection_qualified_name ?? '')?.[1];
  return {
    ...texts,
    connector_name: texts.connector_name ?? middle ?? null,
    last_sync_workflow_name: texts.workflow_id ?? null,
    last_sync_run: texts.workflow_run_id ?? null,
    last_sync_run_at: syncedAt,
  };
}
