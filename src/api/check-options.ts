import { z } from 'zod';
import { ConfigError } from '../support/errors.js';
import { suggest } from '../support/messages.js';

/** JavaScript checks no types, and a misspelled `env` that was passed over would build in production. */

const [text, flag] = [z.string(), z.boolean()];
const count = z.int().min(1);
const callback = z.custom((value) => typeof value === 'function');

type Meaning = readonly [schema: z.ZodType, wanted: string];

/** An option means the same to each function that takes it. The others are checked where they are used. */
const MEANINGS: Record<string, Meaning | undefined> = {
  ...each(['select', 'exclude', 'key'], [z.array(text), 'a list of names']),
  ...each(['directory', 'warehouse', 'env', 'storage', 'retry', 'run', 'before', 'after'], [text, 'text']),
  ...each(['fullRefresh', 'strict', 'force', 'follow', 'takeOver', 'sql', 'downstream'], [flag, 'true or false']),
  ...each(['onWarning', 'onEvent', 'onFollowEvent', 'onResult'], [callback, 'a function']),
  explain: [text, "a model's name"],
  limit: [count, 'a whole number above 0'],
};

function each(keys: readonly string[], meaning: Meaning): Record<string, Meaning> {
  return Object.fromEntries(keys.map((key) => [key, meaning]));
}

export function checkOptions<Options extends object>(options: Options, known: readonly (keyof Options)[]): void {
  for (const [name, value] of Object.entries(options)) {
    if (value === undefined) continue;
    if (!known.includes(name as keyof Options))
      throw new ConfigError(`there is no option "${name}"`, { hint: suggest(name, known.map(String)) });
    const [schema, wanted] = MEANINGS[name] ?? [];
    if (schema && !schema.safeParse(value).success) throw new ConfigError(`the option "${name}" must be ${wanted}`);
  }
}
