import type { z } from 'zod';
import type { Frame } from '../../engine/frame/frame.js';
import { TransformContext, type TransformContextOptions } from './context.js';
import type { EntityMapping, FieldOptions } from './mapping.js';
import { TransformerRegistry } from './registry.js';

/** What a pack can say about a mapping while it loads. A path is from the top of the file. */
export interface MappingCheck {
  /** Reports each misfit. Keys that a strict object lacks are mistakes too. */
  parse<Schema extends z.ZodType>(schema: Schema, value: unknown, path: PropertyKey[]): z.output<Schema> | undefined;
  fail(path: PropertyKey[], message: string, hint?: string): void;
  warn(path: PropertyKey[], message: string): void;
}

export interface PackedMapping {
  /** The whole file after inheritance. */
  document: Readonly<Record<string, unknown>>;
  entities: Readonly<Record<string, EntityMapping>>;
  due: readonly string[];
}

/** What a domain adds to the engine. */
export interface Pack {
  registry: TransformerRegistry;
  /** Its keys in `global_config`. */
  settings: z.ZodObject;
  /** Its other keys, so that a slip for one of them can be named. */
  keys: { top: readonly string[]; entity: readonly string[]; field: readonly string[] };
  /** The roles that a list of bare file names takes, in turn. */
  roles: readonly string[];
  /** Entities whose file must not outlast a run that did not make it. */
  entities: readonly string[];
  /** Entities without which nothing may be written. */
  essential: readonly string[];
  hasByteOrderMark(entity: string): boolean;
  /** Checks a field in a form of its own and returns it as it will be used; undefined for any other. */
  checkField(options: FieldOptions, at: [entity: string, field: string], check: MappingCheck): FieldOptions | undefined;
  check(mapping: PackedMapping, check: MappingCheck): void;
  createContext(options: TransformContextOptions): Promise<TransformContext>;
  /** Findings across entities, for the quality report. */
  review(outputs: ReadonlyMap<string, Frame>): Promise<string[]>;
}

/** The parts of a pack that the engine uses when there is none. */
export type Rules = Omit<Pack, 'settings' | 'check' | 'checkField' | 'keys' | 'roles'>;

export const PLAIN_RULES: Rules = {
  registry: new TransformerRegistry(),
  entities: [],
  essential: [],
  hasByteOrderMark: () => false,
  createContext: async (options) => new TransformContext(options),
  review: async () => [],
};
