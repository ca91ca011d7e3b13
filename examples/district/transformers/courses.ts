import { BaseTransformer, type EntityMapping, type Frame, type TransformContext } from 'rowsmith';

export class CourseTransformer extends BaseTransformer {
  transform(frame: Frame, mapping: EntityMapping, context: TransformContext): Frame {
    const working = this.normalizeColumns(frame);
    const result = this.applyFieldMap(working, mapping.field_map, 'Courses', context);
    return result.filter('"Course ID" is not null');
  }
}
