import { createHash } from 'node:crypto';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { stringifyJson } from '../../engine/json/text.js';
import { escapeRegExp } from '../../support/messages.js';
import { withPauses } from '../../support/pause.js';
import { withReferences } from '../../support/secret-origins.js';
import { isSecretName, withoutSecrets } from '../../support/secrets.js';
import type { Action } from '../graph/action.js';
import type { Step } from '../graph/pipeline.js';
import { type Pipeline, stepNamed } from '../graph/pipeline.js';

/** Larger files are known by size and time, since reading them would cost as much as the step. */
const MAX_HASHED_BYTES = 2 ** 20;

export function hashOf(value: unknown): string {
  return createHash('sha256').update(stringifyJson(value)).digest('hex').slice(0, 32);
}

/** Short, since it is kept in a secret's place and need only show that the value has changed. */
export const hashOfVar = (name: string, value: unknown): string => hashOf([name, String(value)]).slice(0, 8);

/** Of all that a retry must find the same. A secret may be replaced meanwhile, as when it has expired. */
export function varHashesOf(vars: Pipeline['vars']): Record<string, string> {
  const texts = Object.fromEntries(
    Object.entries(vars).map(([name, value]) => [name, typeof value === 'bigint' ? String(value) : value]),
  );
  const [open, stored] = [withoutSecrets(texts), withReferences(texts)];
  const names = Object.keys(texts).filter((name) => open[name] === stored[name]);
  return Object.fromEntries(names.map((name) => [name, hashOfVar(name, open[name])]));
}

/** It does not wait for the disk in the background, which would take several times as long for thousands of files. */
function fileStamp(path: string): unknown {
  const found = existsSync(path) ? statSync(path) : undefined;
  if (!found?.isFile()) return null;
  return found.size > MAX_HASHED_BYTES
    ? [found.size, found.mtimeMs]
    : createHash('sha256').update(readFileSync(path)).digest('hex');
}

export async function fileStamps({ files }: Action): Promise<unknown[]> {
  const stamps = [];
  for await (const path of withPauses((await files?.()) ?? [])) stamps.push(fileStamp(path));
  return stamps;
}

type Definition = Pick<Step, 'options' | 'expect' | 'action'>;

/** All that a step's author wrote: its options, code and SQL. */
export async function textOfStep({ options, expect, action }: Definition): Promise<string> {
  const sources = ((await action.files?.()) ?? []).filter((path) => /\.([cm]?[jt]s|sql|ya?ml)$/i.test(path));
  const texts = await Promise.all(sources.map((path) => readFile(path, 'utf8').catch(() => '')));
  return [JSON.stringify(definitionOf([options, expect])), action.code, ...texts].join('\n');
}

/** The vars that a step may use: those that it declares, or that its text names. */
export async function mentionedVars(step: Definition, vars: Pipeline['vars']): Promise<string[]> {
  if (Object.keys(vars).length === 0) return [];
  const { selecting = [], computing = [] } = step.action.vars ?? {};
  const text = [await textOfStep(step), ...selecting, ...computing].join('\n');
  return Object.keys(vars).filter((name) => new RegExp(`(?<!\\w)${escapeRegExp(name)}(?!\\w)`).test(text));
}

/** Options as plain data. Secrets are left out, so that a new password does not discard finished work. */
export function definitionOf(options: unknown): unknown {
  return withoutSecrets(
    JSON.parse(
      JSON.stringify(options, (_, value) => (['function', 'bigint'].includes(typeof value) ? String(value) : value)),
    ),
  );
}

/** Each step's fingerprint covers its definition, code, vars and files, and those of the steps that feed it. */
export class Fingerprints {
  readonly #pipeline: Pipeline;
  readonly #known = new Map<string, Promise<string>>();

  constructor(pipeline: Pipeline) {
    this.#pipeline = pipeline;
  }

  of(name: string): Promise<string> {
    if (!this.#known.has(name)) this.#known.set(name, this.#compute(name));
    return this.#known.get(name) as Promise<string>;
  }

  async #compute(name: string): Promise<string> {
    const step = stepNamed(this.#pipeline, name);
    const { kind, options, expect, action, from, forEach } = step;
    const { vars, timeZone } = this.#pipeline;
    const inputs = await Promise.all(from.map((input) => this.of(input.step)));
    // A definition leaves out every var that is named like a secret, but one that the step uses decides its rows.
    const secrets = Object.fromEntries(Object.entries(vars).filter(([name]) => isSecretName(name)));
    const used = (await mentionedVars(step, secrets)).map((name) => String(vars[name]));
    return hashOf([
      definitionOf({ kind, options, expect, from, vars, code: action.code, timeZone, ...(forEach && { forEach }) }),
      await fileStamps(action),
      inputs,
      ...used,
    ]);
  }
}
