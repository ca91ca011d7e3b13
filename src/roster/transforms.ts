import { isOneOf } from '../transform/field-map/cells.js';
import { TransformerRegistry } from '../transform/field-map/registry.js';
import { gradeCode } from './grades.js';

export const rosterTransforms = new TransformerRegistry({
  transforms: {
    grade_to_ceds: { sql: gradeCode },
    map_role: { sql: (cell) => `if(${isOneOf(cell, ['y'])}, 'teacher', 'administrator')` },
  },
});
