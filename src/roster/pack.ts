import type { Pack } from '../transform/field-map/pack.js';
import { TransformerRegistry } from '../transform/field-map/registry.js';
import { checkField, checkMapping, FIELD_KEYS, TOP_KEYS } from './checks.js';
import { classes } from './classes.js';
import { findSchoolYear, RosterContext } from './context.js';
import { courseInfo } from './course-info.js';
import { enrollments } from './enrollments.js';
import { family } from './family.js';
import { reviewRoster } from './review.js';
import { settingsSchema } from './settings.js';
import { staff } from './staff.js';
import { studentAttendance } from './student-attendance.js';
import { studentCourses } from './student-courses.js';
import { students } from './students.js';
import { RosterTransformer } from './transformer.js';
import { rosterTransforms } from './transforms.js';

/** Each entity, the columns that identify its rows, and its rules. */
const ENTITIES: ConstructorParameters<typeof RosterTransformer>[] = [
  ['Students', ['User ID'], students],
  ['Staff', ['User ID'], staff],
  ['Family', ['Student User ID', 'Email'], family],
  ['Classes', ['Class ID'], classes],
  ['Enrollments', ['Class ID', 'User ID', 'Role'], enrollments],
  ['CourseInfo', ['Course Code', 'School ID'], courseInfo],
  ['StudentCourses', ['Student ID', 'Course Code', 'Completion Date'], studentCourses],
  ['StudentAttendance', [], studentAttendance],
];

/** The roster's entities and transforms. */
export const rosterRegistry: TransformerRegistry = rosterTransforms.with(
  new TransformerRegistry({
    transformers: Object.fromEntries(ENTITIES.map((entity) => [entity[0], new RosterTransformer(...entity)])),
  }),
);

export const rosterPack: Pack = {
  registry: rosterRegistry,
  settings: settingsSchema,
  keys: { top: TOP_KEYS, entity: ['source_columns'], field: FIELD_KEYS },
  roles: ['student_schedule', 'course_info', 'staff_info', 'student_demographic'],
  entities: ENTITIES.map(([name]) => name),
  essential: ['Students'],
  hasByteOrderMark: (entity) => entity !== 'StudentAttendance',
  checkField,
  check: checkMapping,
  createContext: async (options) => new RosterContext({ ...options, schoolYear: await findSchoolYear(options) }),
  review: reviewRoster,
};
