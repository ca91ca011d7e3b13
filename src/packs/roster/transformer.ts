import {
  BaseTransformer,
  ConfigError,
  type EntityMapping,
  type FieldMap,
  type Frame,
  fieldOptions,
  sourceColumn,
  type TransformContext,
} from '../kit.js';
import { RosterContext } from './context.js';
import { Source } from './source.js';

/** The inputs and helpers that one entity's rules get. */
export interface Job {
  mapping: EntityMapping;
  context: RosterContext;
  /** The first source file, after the row filters. */
  primary: Source;
  source(role: string): Promise<Source>;
  /** Applies the entity's field map, or another. */
  map(frame: Frame, fieldMap?: FieldMap): Frame;
  /** The field map's columns, each taken from the column of the same name. Those that the rules lack are blank. */
  pick(frame: Frame): Promise<Frame>;
  reportDataError(field: string, rows: number, cause: string): void;
}

export interface Entity {
  name: string;
  key: readonly string[];
  needs: readonly string[];
  rules(job: Job): Promise<Frame>;
}

/** Joins an entity's rules, which are a plain function, to the registry. */
export class RosterTransformer extends BaseTransformer {
  override readonly key: readonly string[];
  override readonly needs: readonly string[];
  readonly #entity: Entity;

  constructor(entity: Entity) {
    super();
    this.key = entity.key;
    this.needs = entity.needs;
    this.#entity = entity;
  }

  async transform(frame: Frame, mapping: EntityMapping, context: TransformContext): Promise<Frame> {
    const { name: entity, rules } = this.#entity;
    if (!(context instanceof RosterContext))
      throw new ConfigError(`${entity} needs a RosterContext`, { hint: 'Give the mapping a sis.' });
    const files = mapping.source_files;
    const [firstRole = ''] = Object.keys(files);
    const open = (rows: Frame, role: string): Promise<Source> =>
      Source.of(this.normalizeColumns(rows), files[role] ?? role, context);
    const primary = await open(frame, firstRole);
    const map: Job['map'] = (rows, fieldMap = mapping.field_map) => this.applyFieldMap(rows, fieldMap, entity, context);
    return rules({
      mapping,
      context,
      primary,
      source: async (role) => (role === firstRole ? primary : open(this.getSourceFile(context, files, role), role)),
      map,
      async pick(rows) {
        const made = (await rows.schema()).columns.map(({ name }) => name);
        for (const [name, definition] of Object.entries(mapping.field_map)) {
          if (!made.includes(name) && made.length > 0 && (sourceColumn(definition) || fieldOptions(definition).value))
            context.warn(`${entity}.${name} is blank: the rules of ${entity} fill only ${made.join(', ')}`);
        }
        const fields = Object.keys(mapping.field_map).map((name) => [name, made.includes(name) ? name : null]);
        return map(rows, Object.fromEntries(fields));
      },
      reportDataError: (field, rows, cause) => context.reportDataError({ entity, field, rows, cause }),
    });
  }
}
