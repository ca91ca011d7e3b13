import { z } from 'zod';
import { formatPlace } from '../../support/errors.js';
import { suggest } from '../../support/messages.js';
import { nearestHint } from '../../transform/field-map/apply.js';
import type { MappingCheck } from '../../transform/field-map/pack.js';
import { isMap } from '../interpolate.js';
import { type Draft, PARSE_ONCE, type Path, Problems } from '../problems.js';

/** The schema that a path leads to, through optionals and lists. */
function schemaAt(schema: z.core.$ZodType | undefined, path: Path): z.core.$ZodType | undefined {
  if (schema && 'unwrap' in schema && !(schema instanceof z.ZodArray))
    return schemaAt((schema as z.ZodOptional).unwrap(), path);
  if (path.length === 0) return schema;
  if (schema instanceof z.ZodObject) return schemaAt(schema.shape[String(path[0])], path.slice(1));
  if (schema instanceof z.ZodRecord) return schemaAt(schema.valueType, path.slice(1));
  return schema instanceof z.ZodArray ? schemaAt(schema.element, path.slice(1)) : undefined;
}

function keysAt(schema: z.ZodType, path: Path): string[] {
  const object = schemaAt(schema, path);
  return object instanceof z.ZodObject ? Object.keys(object.shape) : [];
}

/** Gathers a mapping's mistakes and warnings, each with its file and line. */
export class Checker implements MappingCheck {
  readonly problems: Problems;
  readonly warnings: string[] = [];

  constructor(draft: Draft) {
    this.problems = new Problems(draft);
  }

  parse<Schema extends z.ZodType>(schema: Schema, value: unknown, path: Path): z.output<Schema> | undefined {
    const { data, error } = schema.safeParse(value, PARSE_ONCE);
    for (const issue of error?.issues ?? []) {
      if (issue.code !== 'unrecognized_keys') this.problems.addIssues(path, [issue]);
      else
        for (const key of issue.keys)
          this.fail([...path, ...issue.path, key], `unknown key "${key}"`, suggest(key, keysAt(schema, issue.path)));
    }
    return data;
  }

  fail(path: Path, message: string, hint?: string): void {
    this.problems.add(path, message, { hint });
  }

  warn(path: Path, message: string): void {
    const place = this.problems.draft.locate(path, { atKey: true });
    this.warnings.push(place ? `${formatPlace(place)}: ${message}` : message);
  }

  /** Warns of the keys that a schema would drop, in it and in the objects inside it. */
  unknownKeys(value: unknown, schema: z.ZodType, path: Path, others: readonly string[] = [], below: Path = []): void {
    const object = schemaAt(schema, below);
    if (!isMap(value) || !(object instanceof z.ZodObject) || object.def.catchall instanceof z.ZodNever) return;
    const known = [...Object.keys(object.shape), ...others];
    for (const [key, item] of Object.entries(value)) {
      if (known.includes(key)) this.unknownKeys(item, schema, path, [], [...below, key]);
      else this.warn([...path, ...below, key], `unknown key "${key}" is ignored${nearestHint(key, known)}`);
    }
  }
}
