import { z } from 'zod';
import { parseColumnPath } from '../run/execute/checks.js';
import type { StepKind } from '../run/graph/step-kind.js';
import { checkTimeZone } from '../support/time-zone.js';
import {
  age,
  ageText,
  checkedBy,
  columnName,
  duration,
  listOf,
  plugin,
  scalar,
  sqlText,
  text,
} from './option-types.js';

/** The one schema of a project. Its keys are camelCase, as in TypeScript; YAML spells them in snake_case. */

export function snakeCase(key: string): string {
  return key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}

const count = z.int().nonnegative();

const fresh = z
  .object({ column: columnName, within: age })
  .optional()
  .describe("{ column, within }: the column's latest date or time must be no older than within, such as 1d.");

const checks = z.object({
  unique: listOf(z.union([columnName, z.array(columnName).min(1)])).optional(),
  notNull: listOf(columnName).optional(),
  acceptedValues: z.record(z.string(), z.array(z.union([z.string(), z.number(), z.boolean()])).min(1)).optional(),
  rowCount: z.union([count, z.object({ min: count.optional(), max: count.optional() })]).optional(),
  conditions: listOf(sqlText).optional(),
  relationships: z
    .record(z.string(), checkedBy(parseColumnPath))
    .optional()
    .describe('For a column, the schema.table.column that must have each of its values.'),
  empty: listOf(sqlText).optional().describe('Queries that must give no rows. They read the rows of the step as this.'),
  fresh,
});

const hookTargets = (when: string): z.ZodOptional<ReturnType<typeof listOf<typeof text>>> =>
  listOf(text).optional().describe(`Code files to call, or webhook URLs to post to, ${when}.`);

const hookOptions = {
  onFailure: hookTargets('after a failure'),
  onSuccess: hookTargets('after a success'),
  onWarning: hookTargets('after any warning'),
};

export const commonOptions = z.object({
  from: listOf(text).optional().describe('The inputs, in order: steps, or step.output.'),
  after: listOf(text).optional().describe('Steps that must finish first but pass no rows.'),
  tags: listOf(text).optional().describe('Labels to select by, as tag:NAME.'),
  description: z.string().optional().describe('What the step is for, shown by rowsmith serve and rowsmith docs.'),
  checkpoint: z.boolean().optional().describe('Store the rows, so that a retry starts from them.'),
  perBatch: z
    .boolean()
    .optional()
    .describe("Allow an aggregate or a check that sees only one batch of an incremental source's new rows at a time."),
  schedule: z
    .union([
      text,
      z.object({ cron: text, timezone: checkedBy(checkTimeZone).default('UTC'), atStart: z.boolean().optional() }),
    ])
    .optional()
    .describe('When the step and those after it run under --follow: a cron pattern in UTC, or { cron, timezone }.'),
  lag: duration
    .optional()
    .describe(
      'Under --follow, how far it may be behind the tables that it reads; 10s, or 100ms after a watch, unless set.',
    ),
  atStart: z
    .boolean()
    .optional()
    .describe('With false, a follower does not run it, or the steps after it, when it starts.'),
  when: z
    .union([sqlText, z.boolean().transform(String)])
    .optional()
    .describe('A SQL condition over vars, steps and tables. Unless it is true, the step is skipped.'),
  forEach: z
    .union([text, z.array(z.union([scalar, z.record(z.string(), scalar)]))])
    .optional()
    .describe("A list, or a step whose rows are the items. The step runs for each, with the item's fields as vars."),
  concurrency: z.int().min(1).optional().describe('With for_each, how many items run at once; 4 unless set.'),
  ...hookOptions,
  timeout: duration.optional().describe('How long one attempt may take.'),
  retry: z
    .object({ attempts: z.int().min(1).default(3), delay: duration.optional(), maxDelay: duration.optional() })
    .optional()
    .describe('{ attempts, delay, max_delay }: try again after a temporary error. The delay doubles each time.'),
  expect: checks.optional().describe("Checks on the step's rows. A sink checks its input before it writes."),
  warn: checks.optional().describe('Checks that give a warning, rather than fail the step.'),
  fresh,
});

export const projectOptions = z.object({
  name: text.optional().describe("The project's name; the folder's name unless set."),
  warehouse: text.optional().describe('A DuckDB file or a postgres:// URL.'),
  timezone: checkedBy(checkTimeZone)
    .optional()
    .describe('The time zone of models, checks and sql steps; UTC unless set.'),
  vars: z.record(z.string(), scalar).optional().describe('Values for $name in SQL; --var overrides them.'),
  plugins: listOf(plugin).optional().describe('Files or packages that export step kinds.'),
  keepRuns: z
    .union([z.int().min(1), ageText.transform((maxAge) => ({ maxAge }))])
    .optional()
    .describe('How many runs to keep the records of, or for how long, such as 90d; 200 unless set.'),
  ...hookOptions,
  steps: z.record(z.string(), z.unknown()).describe('The steps, by name.'),
});

const stepSchemas = new WeakMap<StepKind, z.ZodObject>();

/** Made once for each kind, since zod compiles a schema when it is first used. */
export function stepSchema(kind: StepKind): z.ZodObject {
  if (!stepSchemas.has(kind)) stepSchemas.set(kind, commonOptions.extend(kind.options.shape));
  return stepSchemas.get(kind) as z.ZodObject;
}

/** A JSON Schema of `rowsmith.yaml`, for editors. */
export function editorSchema(kinds: readonly StepKind[]): object {
  const schema = projectOptions.extend({ steps: z.record(z.string(), z.union(kinds.map(stepSchema))) });
  const plain = JSON.stringify(z.toJSONSchema(schema, { io: 'input', target: 'draft-7', unrepresentable: 'any' }));
  return JSON.parse(plain, (key, value) => {
    if (key === 'holdsSql') return undefined;
    if (value?.type !== 'object' || !value.properties) return value;
    const properties = Object.fromEntries(
      Object.entries(value.properties).map(([name, field]) => [snakeCase(name), field]),
    );
    return { additionalProperties: false, ...value, properties, required: value.required?.map(snakeCase) };
  });
}
