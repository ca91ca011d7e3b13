import { z } from 'zod';
import { environment } from '../support/environment.js';
import { asRowsmithError } from '../support/errors.js';
import { suggest } from '../support/messages.js';
import type { Scalar } from '../support/scope.js';
import { noteOrigin, variablesIn } from '../support/secret-origins.js';
import { isSecretName, keepSecret, reveal } from '../support/secrets.js';
import { formatDate } from './format-date.js';
import type { Path, Problems } from './problems.js';
import { snakeCase } from './schema.js';
import { isCredential, namesPlace, type Slot, slotText, standInText, useOf } from './value-uses.js';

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

/** Which vars are the fields of an item. `isListed` if the project's own file lists the items. */
export interface ItemFields {
  fields: readonly string[];
  isListed: boolean;
}

/** Notes the values of the environment that code or a shell has put into a text. */
export function traced(text: string, path: Path): string {
  for (const { name, value, offset } of variablesIn(text)) {
    const slot = { path, before: text.slice(0, offset), after: text.slice(offset + value.length) };
    noteOrigin(name, value, useOf(slot, value));
  }
  return text;
}

export class Normalizer {
  vars: Readonly<Record<string, Scalar>> = {};
  /** The vars that have been interpolated since this set was last cleared. */
  readonly usedVars = new Set<string>();
  /** Those of them that stood where a login does. */
  readonly credentialVars = new Set<string>();
  /** Those that stood in a file's name or in an address before its query, which messages show. */
  readonly placeVars = new Set<string>();
  /** Set while the vars are those of an item of `for_each`. */
  item: ItemFields | undefined;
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

  #filled(value: string, choices: readonly z.core.$ZodType[], path: Path): string {
    const holdsSql = choices.some((choice) => z.globalRegistry.get(choice)?.holdsSql);
    let [filled, end] = ['', 0];
    for (const { 0: all, 1: isVar, 2: name = '', 3: fallback, 4: format, index: offset } of value.matchAll(REFERENCE)) {
      filled += value.slice(end, offset);
      end = offset + all.length;
      if (all === '$${') {
        filled += '${';
        continue;
      }
      const ownVar = Object.hasOwn(this.vars, name) ? String(this.vars[name] ?? '') : undefined;
      const found = isVar ? ownVar : environment()[name];
      if (holdsSql) {
        const hint = isVar
          ? `Write $${name}, which is bound as a value.`
          : `Put it under vars, as x: ${all}, and write $x, which is bound as a value.`;
        this.#problems.add(path, `${all} would be pasted into SQL`, { offset, hint });
      } else if (found === undefined && fallback === undefined) {
        const hint = isVar
          ? suggest(name, Object.keys(this.vars))
          : `Set it, put it in .env, or give a default as \${${name}:-value}.`;
        const subject = isVar ? 'the var' : 'the environment variable';
        this.#problems.add(path, `${subject} ${name} is not set`, { offset, hint });
      }
      const slot = { path, before: filled, after: value.slice(end) };
      if (isVar) this.usedVars.add(name);
      if (isVar && isCredential(slot)) this.credentialVars.add(name);
      if (isVar && namesPlace(slot)) this.placeVars.add(name);
      if (found && !isVar) noteOrigin(name, found, useOf(slot, found));
      const isDate = format && found !== undefined && !this.#isStandIn(found);
      const text = isDate ? this.#formatted(name, found, format, path) : found || (fallback ?? found ?? all);
      filled += isVar && !isDate && (found || fallback === undefined) ? this.#varText(name, text, slot) : text;
    }
    return filled + value.slice(end);
  }

  /** Until there are items, a field stands for itself. */
  #isStandIn(text: string): boolean {
    return this.usedVars.has(text);
  }

  #varText(name: string, value: string, slot: Slot): string {
    const isField = this.item?.fields.includes(name);
    if (!this.#isStandIn(value) && (isSecretName(name) || isCredential(slot))) keepSecret(value);
    else if (useOf(slot, value) === 'place') reveal(value);
    if (isField) return slotText(slot, value, Boolean(this.item?.isListed));
    return value === name && !(name in this.vars) ? standInText(slot, name) : value;
  }

  #text(value: string, choices: readonly z.core.$ZodType[], path: Path): unknown {
    const filled = this.#interpolates ? this.#filled(value, choices, path) : this.item ? value : traced(value, path);
    if (isSecretName(String(path.at(-1)), String(path.at(-2))) && !this.#isStandIn(filled)) keepSecret(filled);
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
