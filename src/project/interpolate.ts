import { z } from 'zod';
import { environment } from '../support/environment.js';
import { asRowsmithError } from '../support/errors.js';
import { suggest } from '../support/messages.js';
import type { Scalar } from '../support/scope.js';
import { isSecretName, keepSecret } from '../support/secrets.js';
import { formatDate } from './format-date.js';
import type { Path, Problems } from './problems.js';
import { snakeCase } from './schema.js';

/** Turns a draft's values into what the schema reads: camelCase keys, and `${NAME}` filled in. */

const OTHER_TOOLS_KEYS = new Map(
  Object.entries({
    primary_key: 'key',
    unique_key: 'key',
    key_properties: 'key',
    merge_key: 'key',
    scd2: 'mode: history',
    write_disposition: 'mode',
    materialized: 'materialize on a model, or mode on a load',
    strategy: 'mode',
    depends_on: 'from (to pass rows) or after (to order only)',
    upstream_blocks: 'from',
    input: 'from',
    inputs: 'from',
    source: 'from',
    tests: 'expect',
    retries: 'retry',
    retry_config: 'retry',
    query: 'sql',
    sep: 'delimiter',
    separator: 'delimiter',
    skip_rows: 'header_row',
    dtype: 'columns',
    types: 'columns',
    replication_key: 'cursor',
    models: 'steps',
    variables: 'vars',
  }),
);

const REFERENCE = /\$\$\{|\$\{(vars\.)?(\w+)(?::-([^}]*)|(?<=vars\.\w+):([^}]+))?\}/g;

export function isMap(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

export function unknownKeyHint(key: string, known: readonly string[]): string | undefined {
  const ours = OTHER_TOOLS_KEYS.get(snakeCase(key));
  return ours ? `Here that is ${ours}.` : suggest(key, known);
}

/** The schemas that a value may match, with optionals, transforms and unions unwrapped. */
function choicesOf(schema: z.core.$ZodType): z.core.$ZodType[] {
  if (schema instanceof z.ZodOptional || schema instanceof z.ZodDefault || schema instanceof z.ZodNullable)
    return choicesOf(schema.unwrap());
  if (schema instanceof z.ZodPipe) return choicesOf(schema.in);
  return schema instanceof z.ZodUnion ? schema.options.flatMap(choicesOf) : [schema];
}

export class Normalizer {
  vars: Readonly<Record<string, Scalar>> = {};
  /** The vars that have been interpolated since this set was last cleared. */
  readonly usedVars = new Set<string>();
  readonly #problems: Problems;
  readonly #interpolates: boolean;

  /** TypeScript is not interpolated, since it has process.env and template strings of its own. */
  constructor(problems: Problems, interpolates = /\.(ya?ml|sql)$/i.test(problems.draft.file ?? '')) {
    this.#problems = problems;
    this.#interpolates = interpolates;
  }

  /** Reports and leaves out unknown keys, so that the rest can still be checked. */
  normalize(value: unknown, schema: z.core.$ZodType, path: Path): unknown {
    const choices = choicesOf(schema);
    if (typeof value === 'string') return this.#text(value, choices, path);
    if (Array.isArray(value)) {
      const element = choices.find((choice) => choice instanceof z.ZodArray)?.element ?? z.unknown();
      return value.map((item, index) => this.normalize(item, element, [...path, index]));
    }
    if (!isMap(value)) return value;
    const object = choices.find((choice) => choice instanceof z.ZodObject);
    const valueType = choices.find((choice) => choice instanceof z.ZodRecord)?.valueType ?? z.unknown();
    const fields = new Map(
      Object.entries(object?.shape ?? {}).map(([key, field]) => [this.#problems.draft.spell(key), { key, field }]),
    );
    const entries = Object.entries(value).flatMap(([spelled, item]) => {
      const { key, field } = fields.get(spelled) ?? { key: spelled, field: object ? object.def.catchall : valueType };
      if (field && !(field instanceof z.ZodNever)) return [[key, this.normalize(item, field, [...path, key])]];
      this.#problems.add([...path, spelled], `unknown key "${spelled}"`, {
        atKey: true,
        hint: unknownKeyHint(spelled, [...fields.keys()]),
      });
      return [];
    });
    return Object.fromEntries(entries);
  }

  #formatted(name: string, value: string, format: string, path: Path): string {
    try {
      return formatDate(name, value, format);
    } catch (error) {
      const { message, hint } = asRowsmithError(error);
      this.#problems.add(path, message, { hint });
      return value;
    }
  }

  #text(value: string, choices: readonly z.core.$ZodType[], path: Path): unknown {
    const holdsSql = choices.some((choice) => z.globalRegistry.get(choice)?.holdsSql);
    const filled = !this.#interpolates
      ? value
      : value.replace(
          REFERENCE,
          (
            all,
            isVar: string | undefined,
            name: string,
            fallback: string | undefined,
            format: string | undefined,
            offset: number,
          ) => {
            if (all === '$${') return '${';
            if (isVar) this.usedVars.add(name);
            const found = isVar
              ? Object.hasOwn(this.vars, name)
                ? String(this.vars[name] ?? '')
                : undefined
              : environment()[name];
            if (holdsSql) {
              const hint = isVar
                ? `Write $${name}, which is bound as a value.`
                : `Put it under vars, as x: ${all}, and write $x, which is bound as a value.`;
              this.#problems.add(path, `${all} would be pasted into SQL`, { offset, hint });
            } else if (found === undefined && fallback === undefined) {
              const hint = isVar
                ? suggest(name, Object.keys(this.vars))
                : `Set it, put it in .env, or give a default as \${${name}:-value}.`;
              this.#problems.add(path, `${isVar ? 'the var' : 'the environment variable'} ${name} is not set`, {
                offset,
                hint,
              });
            }
            if (isSecretName(name)) keepSecret(found);
            // While for_each is checked, an item's field stands for itself.
            if (format && found !== undefined && found !== name) return this.#formatted(name, found, format, path);
            return found || (fallback ?? found ?? all);
          },
        );
    if (isSecretName(String(path.at(-1)), String(path.at(-2)))) keepSecret(filled);
    if (filled === value) return value;
    if (
      choices.some((choice) => choice instanceof z.ZodNumber) &&
      String(Number(filled)) === filled &&
      !choices.some((choice) => choice instanceof z.ZodString)
    )
      return Number(filled);
    return choices.every((choice) => choice instanceof z.ZodBoolean) && /^(true|false)$/.test(filled)
      ? filled === 'true'
      : filled;
  }
}
