import { z as zod } from 'zod';

/**
 * Zod's builders for the values that YAML can hold, so that a plugin needs no package of its own. Exporting all of Zod
 * would put its locales into every command's start-up. Schemas from a project's own Zod 4 work as well.
 */
export const z: Pick<
  typeof zod,
  'array' | 'boolean' | 'enum' | 'int' | 'literal' | 'number' | 'object' | 'record' | 'string' | 'union' | 'unknown'
> = {
  array: zod.array,
  boolean: zod.boolean,
  enum: zod.enum,
  int: zod.int,
  literal: zod.literal,
  number: zod.number,
  object: zod.object,
  record: zod.record,
  string: zod.string,
  union: zod.union,
  unknown: zod.unknown,
};
