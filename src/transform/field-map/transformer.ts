import { Frame } from '../../engine/frame/frame.js';
import { rename } from '../../engine/frame/operations.js';
import { NOTHING, namesOf } from '../../engine/frame/relation.js';
import { distinctNames } from '../../support/names.js';
import { applyFieldMap } from './apply.js';
import type { EntityTransformer, TransformContext } from './context.js';
import type { EntityMapping, FieldMap } from './mapping.js';

/**
 * Extend this for an entity that needs more than its field map.
 *
 * @example
 * export class CourseTransformer extends BaseTransformer {
 *   transform(frame: Frame, mapping: EntityMapping, context: TransformContext): Frame {
 *     const courses = this.applyFieldMap(this.normalizeColumns(frame), mapping.field_map, 'Courses', context);
 *     return courses.filter('"Course ID" is not null');
 *   }
 * }
 */
export abstract class BaseTransformer implements EntityTransformer {
  /** Unless set, the output columns whose names end in " ID" or " Code". */
  readonly key?: readonly string[];
  /** The other entities whose outputs it reads; all of them unless set. It runs concurrently with the rest. */
  readonly needs?: readonly string[];

  /** Makes the entity's rows. `frame` is its first source file, after its row filters. */
  abstract transform(frame: Frame, mapping: EntityMapping, context: TransformContext): Frame | Promise<Frame>;

  /** The same rows, with names trimmed and in lower case. */
  normalizeColumns(frame: Frame): Frame {
    return new Frame(async () => {
      const relation = await frame.relation();
      const names = distinctNames(namesOf(relation.columns), { clean: (name) => name.trim().toLowerCase() });
      return [...names].every(([old, name]) => old === name) ? relation : rename(relation, Object.fromEntries(names));
    });
  }

  /** Makes the field map's columns, with one output row for each input row. `entity` is for messages. */
  applyFieldMap(frame: Frame, fieldMap: FieldMap, entity: string, context: TransformContext): Frame {
    return new Frame(async () => applyFieldMap(await frame.relation(), fieldMap, entity, context));
  }

  /** The rows of the file under `role` in `source_files`. A missing file has no rows and no columns. */
  getSourceFile(context: TransformContext, sourceFiles: EntityMapping['source_files'], role: string): Frame {
    const file = Object.hasOwn(sourceFiles, role) ? sourceFiles[role] : undefined;
    return (file !== undefined && context.rawData[file]) || Frame.of(NOTHING);
  }
}

/** Makes every entity that has no transformer of its own: the field map, row for row. */
export class DefaultTransformer extends BaseTransformer {
  readonly #entity: string;

  constructor({ entity = 'the entity' }: { entity?: string } = {}) {
    super();
    this.#entity = entity;
  }

  transform(frame: Frame, mapping: EntityMapping, context: TransformContext): Frame {
    return this.applyFieldMap(this.normalizeColumns(frame), mapping.field_map, this.#entity, context);
  }
}
