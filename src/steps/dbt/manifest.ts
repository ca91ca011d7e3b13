import { z } from 'zod';

/** The parts of dbt's `manifest.json` and `run_results.json` that are read. */

const optionalText = z.string().nullish();
const names = z.array(z.string()).default([]);
const anyKeys = z.record(z.string(), z.unknown());
const byId = <Item extends z.ZodType>(item: Item): z.ZodType<Record<string, z.output<Item>>> =>
  z
    .record(z.string(), item)
    .nullish()
    .transform((items) => items ?? {});

const constraint = z.object({
  type: z.string(),
  expression: optionalText,
  columns: names,
  to: optionalText,
  to_columns: names,
});

const age = z.object({ count: z.number().nullish(), period: optionalText }).nullish();

/** A model, seed, snapshot, test or source. */
const node = z.object({
  resource_type: z.string().default('source'),
  name: z.string().default(''),
  source_name: optionalText,
  version: z.union([z.string(), z.number()]).nullish(),
  latest_version: z.union([z.string(), z.number()]).nullish(),
  database: optionalText,
  schema: optionalText,
  alias: optionalText,
  identifier: optionalText,
  relation_name: optionalText,
  package_name: z.string().default(''),
  path: optionalText,
  original_file_path: z.string().default(''),
  /** Set if the command that wrote the manifest sent its SQL to the database. */
  build_path: optionalText,
  language: optionalText,
  raw_code: optionalText,
  compiled_code: optionalText,
  description: optionalText,
  tags: names,
  columns: byId(
    z.object({
      description: optionalText,
      data_type: optionalText,
      quote: z.boolean().nullish(),
      constraints: z.array(constraint).default([]),
    }),
  ),
  constraints: z.array(constraint).default([]),
  config: anyKeys.default({}),
  meta: anyKeys.default({}),
  depends_on: z.object({ nodes: names, macros: names }).default({ nodes: [], macros: [] }),
  attached_node: optionalText,
  column_name: optionalText,
  test_metadata: z.object({ name: z.string(), namespace: optionalText, kwargs: anyKeys }).nullish(),
  loaded_at_field: optionalText,
  loaded_at_query: optionalText,
  freshness: z.object({ warn_after: age, error_after: age, filter: optionalText }).nullish(),
});

const fixture = z.object({ rows: z.union([z.array(anyKeys), z.string()]).nullish(), format: optionalText });

const unitTest = z.object({
  name: z.string(),
  description: optionalText,
  given: z.array(fixture.extend({ input: z.string() })),
  expect: fixture,
  overrides: z.record(z.string(), anyKeys.nullish()).nullish(),
  depends_on: z.object({ nodes: names }),
});

const named = byId(z.object({ name: z.string() }));

export const manifestSchema = z.object({
  metadata: z.object({
    project_name: optionalText,
    adapter_type: optionalText,
    generated_at: optionalText,
    invocation_id: optionalText,
  }),
  nodes: z.record(z.string(), node),
  sources: byId(node),
  macros: byId(z.object({ macro_sql: z.string() })),
  unit_tests: byId(unitTest),
  exposures: named,
  metrics: named,
  semantic_models: named,
  saved_queries: named,
  functions: named,
});

export const resultsSchema = z.object({
  metadata: z.object({ invocation_id: optionalText }),
  args: z.object({
    which: optionalText,
    full_refresh: z.boolean().nullish(),
    empty: z.boolean().nullish(),
    sample: z.unknown().optional(),
  }),
});

export type Manifest = z.output<typeof manifestSchema>;
export type DbtNode = z.output<typeof node>;
export type DbtConstraint = z.output<typeof constraint>;
export type DbtUnitTest = z.output<typeof unitTest>;
/** The command that wrote a manifest, and its flags. */
export type Invocation = z.output<typeof resultsSchema>['args'];

/** Whether a setting is unset, or holds nothing. */
export const isBlank = (value: unknown): boolean =>
  !value || (typeof value === 'object' && Object.keys(value).length === 0);

export const describedColumns = ({ columns }: DbtNode): Record<string, { description: string }> =>
  Object.fromEntries(
    Object.entries(columns).flatMap(([name, { description }]) => (description ? [[name, { description }]] : [])),
  );

/** The id of the node that text such as `ref('orders')` or `source('shop', 'orders')` names. */
export function idOfReference(text: string, { nodes, sources }: Manifest): string | undefined {
  const [call = '', version] = text.split(/,\s*v(?:ersion)?\s*=\s*['"]?([\w.]+)/);
  const [name, owner] = [...call.matchAll(/['"]([^'"]+)['"]/g)].map(([, word]) => word).reverse();
  const isSource = /\bsource\s*\(/.test(call);
  const isMeant = (one: DbtNode): boolean =>
    isSource
      ? one.source_name === owner
      : ['model', 'seed', 'snapshot'].includes(one.resource_type) &&
        (owner ?? one.package_name) === one.package_name &&
        `${version ?? one.latest_version}` === `${one.version}`;
  return Object.entries(isSource ? sources : nodes).find(([, one]) => one.name === name && isMeant(one))?.[0];
}
