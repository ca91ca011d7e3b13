import type { z } from 'zod';
import type { Frame } from '../../engine/frame/frame.js';
import { TransformContext, type TransformContextOptions, TransformerRegistry } from './context.js';
import type { EntityMapping, FieldOptions } from './mapping.js';

/** What a pack can say about a mapping while it loads. A path is from the top of the file. */
export interface MappingCheck {
  /** Reports each value that fails the schema, including keys that a strict object lacks. */
  parse<Schema extends z.ZodType>(schema: Schema, value: unknown, path: PropertyKey[]): z.output<Schema> | undefined;
  /** Reports a mistake, which keeps the mapping from running. */
  fail(path: PropertyKey[], message: string, hint?: string): void;
  /** Reports something doubtful. The mapping still runs. */
  warn(path: PropertyKey[], message: string): void;
}

/** A loaded mapping file, as a pack gets it to check. */
export interface PackedMapping {
  /** The whole file after inheritance. */
  document: Readonly<Record<string, unknown>>;
  entities: Readonly<Record<string, EntityMapping>>;
  /** The entities to run, in order. */
  due: readonly string[];
}

/** What a domain adds to the engine. */
export interface Pack {
  registry: TransformerRegistry;
  /** The pack's keys in `global_config`. */
  settings: z.ZodObject;
  /** The pack's other keys, so that a typo of one gets a suggestion. */
  keys: { top: readonly string[]; entity: readonly string[]; field: readonly string[] };
  /** The roles that a list of bare file names takes, in turn. */
  roles: readonly string[];
  /** Entities whose old file is archived by a run that does not make them. */
  entities: readonly string[];
  /** Entities without which nothing may be written. */
  essential: readonly string[];
  /** Whether the entity's CSV file starts with a byte order mark. */
  hasByteOrderMark(entity: string): boolean;
  /**
   * Checks a field definition in one of the pack's own forms and returns it normalized; undefined for any other form.
   */
  checkField(options: FieldOptions, at: [entity: string, field: string], check: MappingCheck): FieldOptions | undefined;
  /** Checks the whole mapping against the pack's rules. */
  check(mapping: PackedMapping, check: MappingCheck): void;
  /** Makes the context that one run's transformers share. */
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
