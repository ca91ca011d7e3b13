import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { ConfigError } from '../../support/errors.js';

/** The parts of dbt's `target/manifest.json` that an import reads. */

const optionalText = z.string().nullish();

const node = z.object({
  resource_type: z.string(),
  name: z.string(),
  alias: optionalText,
  schema: optionalText,
  relation_name: optionalText,
  original_file_path: z.string(),
  package_name: z.string(),
  language: optionalText,
  raw_code: optionalText,
  compiled_code: optionalText,
  description: optionalText,
  tags: z.array(z.string()).default([]),
  columns: z.record(z.string(), z.object({ description: optionalText, data_type: optionalText })).default({}),
  config: z.record(z.string(), z.unknown()).default({}),
  depends_on: z.object({ nodes: z.array(z.string()).default([]) }).optional(),
  attached_node: optionalText,
  column_name: optionalText,
  test_metadata: z
    .object({ name: z.string(), namespace: optionalText, kwargs: z.record(z.string(), z.unknown()) })
    .optional(),
});

const named = z.record(z.string(), z.object({ name: z.string() })).default({});

const manifest = z.object({
  metadata: z.object({ project_name: optionalText, adapter_type: optionalText }),
  nodes: z.record(z.string(), node),
  sources: z.record(z.string(), z.object({ relation_name: optionalText, schema: z.string(), identifier: z.string() })),
  exposures: named,
  metrics: named,
  semantic_models: named,
  unit_tests: named,
});

export type DbtNode = z.output<typeof node>;
export type Manifest = z.output<typeof manifest>;

export const COMPILE_HINT = 'Run dbt compile --full-refresh in that project, then import it again.';

export function readManifest(project: string): Manifest {
  const file = join(project, 'target', 'manifest.json');
  if (!existsSync(file)) throw new ConfigError(`there is no ${file}`, { hint: COMPILE_HINT });
  try {
    return manifest.parse(JSON.parse(readFileSync(file, 'utf8')));
  } catch (error) {
    throw new ConfigError(`${file} is not a manifest of dbt 1.3 or later`, { hint: COMPILE_HINT, cause: error });
  }
}
