import { cells, TransformerRegistry } from '../kit.js';
import { gradeCode } from './grades.js';

export const rosterTransforms = new TransformerRegistry({
  transforms: {
    grade_to_ceds: { sql: gradeCode },
    map_role: { sql: (cell) => `if(${cells.isOneOf(cell, ['y'])}, 'teacher', 'administrator')` },
  },
});
