import { createHash } from 'node:crypto';
import { readFile, stat } from 'node:fs/promises';
import { stringifyJson } from '../engine/json/text.js';
import { withoutSecrets } from '../engine/secrets.js';
import { type Pipeline, stepNamed } from './pipeline.js';

/** Larger files are known by size and time, since reading them would cost as much as the step. */
const MOST_HASHED_BYTES = 2 ** 20;

export function hashOf(value: unknown): string {
  return createHash('sha256').update(stringifyJson(value)).digest('hex').slice(0, 32);
}

async function fileStamp(path: string): Promise<unknown> {
  const found = await stat(path).catch(() => undefined);
  if (!found?.isFile()) return null;
  return found.size > MOST_HASHED_BYTES
    ? [found.size, found.mtimeMs]
    : createHash('sha256')
        .update(await readFile(path))
        .digest('hex');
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
    const { kind, options, expect, action, from } = stepNamed(this.#pipeline, name);
    const stamps = [];
    for (const path of (await action.files?.()) ?? []) stamps.push(await fileStamp(path));
    const inputs = await Promise.all(from.map(({ step }) => this.of(step)));
    return hashOf([definitionOf({ kind, options, expect, from, vars: this.#pipeline.vars }), stamps, inputs]);
  }
}
