import type { Frame } from '../../engine/frame/frame.js';
import { ConfigError } from '../../support/errors.js';
import { suggest } from '../../support/messages.js';
import { isoDate, shortened } from './cells.js';
import type { TransformContext } from './context.js';
import type { EntityMapping } from './mapping.js';

/** A transform that runs inside the query. Each function is given the SQL of a cell of text. */
export interface SqlTransform {
  sql(cell: string): string;
  /** A condition for the cells to count as data errors. */
  failsOn?(cell: string): string;
}

/**
 * What `transform:` may name. A function is called once for each distinct value, with null for a blank; if it throws,
 * those cells are blank and are counted as data errors.
 */
export type Transform = SqlTransform | ((value: string | null) => string | number | boolean | null | undefined);

/** Makes one entity's rows. */
export interface EntityTransformer {
  /** The output columns that identify a row, for the diff and the quality report. */
  readonly key?: readonly string[];
  /** The other entities whose outputs it reads; all of them unless set. It runs concurrently with the rest. */
  readonly needs?: readonly string[];
  transform(frame: Frame, mapping: EntityMapping, context: TransformContext): Frame | Promise<Frame>;
}

export interface RegistryOptions {
  transformers?: Readonly<Record<string, EntityTransformer>>;
  transforms?: Readonly<Record<string, Transform>>;
}

const BUILT_IN: Record<string, SqlTransform> = {
  normalize_iso_date: { sql: isoDate },
  truncate_name: { sql: shortened, failsOn: (cell) => `nullif(${cell}, '') is null` },
};

/**
 * Which transformer makes which entity, and the only transforms that a mapping may name.
 *
 * @example
 * export default new TransformerRegistry().allow('upper', (value) => value?.toUpperCase());
 */
export class TransformerRegistry {
  readonly #transformers = new Map<string, EntityTransformer>();
  readonly #transforms = new Map<string, Transform>(Object.entries(BUILT_IN));

  constructor({ transformers = {}, transforms = {} }: RegistryOptions = {}) {
    for (const [entity, transformer] of Object.entries(transformers)) this.register(entity, transformer);
    for (const [name, transform] of Object.entries(transforms)) this.allow(name, transform);
  }

  /** Sets the transformer that makes an entity. */
  register(entity: string, transformer: EntityTransformer): this {
    if (typeof transformer?.transform !== 'function')
      throw new ConfigError(`the transformer for ${entity} has no transform method`, {
        hint: 'Register an instance, such as new CourseTransformer().',
      });
    this.#transformers.set(entity, transformer);
    return this;
  }

  /** Adds a transform that a field may name in `transform:`. */
  allow(name: string, transform: Transform): this {
    if (typeof transform !== 'function' && typeof transform?.sql !== 'function')
      throw new ConfigError(`the transform "${name}" is neither a function nor { sql }`);
    this.#transforms.set(name, transform);
    return this;
  }

  /** A new registry with the entries of both. The other's take precedence. */
  with(other: TransformerRegistry): TransformerRegistry {
    return new TransformerRegistry({
      transformers: Object.fromEntries([...this.#transformers, ...other.#transformers]),
      transforms: Object.fromEntries([...this.#transforms, ...other.#transforms]),
    });
  }

  /** The entity's transformer, or undefined if it needs only its field map. */
  transformer(entity: string): EntityTransformer | undefined {
    return this.#transformers.get(entity);
  }

  /** The transform of this name. Throws if there is none. */
  transform(name: string): Transform {
    const transform = this.#transforms.get(name);
    if (transform) return transform;
    const hint = `${suggest(name, this.#transforms.keys())} To add your own, name its file with --transformers.`;
    throw new ConfigError(`"${name}" is not an allowed transform`, { hint });
  }
}
