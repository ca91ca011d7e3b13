import { counted } from '../support/messages.js';
import { nearestHint } from '../transform/field-map/apply.js';

/** What transformers are written with. `index.ts` exports all of it, and the roster may import nothing else. */

export { Frame } from '../engine/frame/frame.js';
export { ident as quoteName, literal as quoteValue } from '../sql/quote.js';
export { ConfigError, DataError } from '../support/errors.js';
export * as cells from '../transform/field-map/cells.js';
export { TransformContext, type TransformContextOptions, TransformerRegistry } from '../transform/field-map/context.js';
export {
  type EntityMapping,
  type FieldDefinition,
  type FieldMap,
  type FieldOptions,
  optionsOf as fieldOptions,
  sourceColumn,
} from '../transform/field-map/mapping.js';
export type { MappingCheck, Pack, PackedMapping } from '../transform/field-map/pack.js';
export { BaseTransformer, DefaultTransformer } from '../transform/field-map/transformer.js';
export type { Transform } from '../transform/field-map/transforms.js';

/** For warnings that read like the built-in ones. */
export const wording = {
  /** A count with its noun: `1 row`, `1,200 rows`. */
  counted,
  /** `; did you mean "x"?` for the known name that is nearest, or nothing if none is near. */
  nearestHint,
};
