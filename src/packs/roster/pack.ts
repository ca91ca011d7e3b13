import { type Pack, TransformContext, TransformerRegistry } from '../kit.js';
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
import { type Entity, RosterTransformer } from './transformer.js';
import { rosterTransforms } from './transforms.js';

/** Each entity, the columns that identify its rows, the entities that it reads, and its rules. */
const ENTITIES: Entity[] = [
  { name: 'Students', key: ['User ID'], needs: [], rules: students },
  { name: 'Staff', key: ['User ID'], needs: [], rules: staff },
  { name: 'Family', key: ['Student User ID', 'Email'], needs: ['Students'], rules: family },
  { name: 'Classes', key: ['Class ID'], needs: ['Students'], rules: classes },
  { name: 'Enrollments', key: ['Class ID', 'User ID', 'Role'], needs: ['Students', 'Classes'], rules: enrollments },
  { name: 'CourseInfo', key: ['Course Code', 'School ID'], needs: [], rules: courseInfo },
  {
    name: 'StudentCourses',
    key: ['Student ID', 'Course Code', 'Completion Date'],
    needs: ['Students'],
    rules: studentCourses,
  },
  { name: 'StudentAttendance', key: [], needs: [], rules: studentAttendance },
];

/** The roster's entities and transforms. */
export const rosterRegistry: TransformerRegistry = rosterTransforms.with(
  new TransformerRegistry({
    transformers: Object.fromEntries(ENTITIES.map((entity) => [entity.name, new RosterTransformer(entity)])),
  }),
);

export const rosterPack: Pack = {
  registry: rosterRegistry,
  settings: settingsSchema,
  keys: { top: TOP_KEYS, entity: ['source_columns'], field: FIELD_KEYS },
  roles: ['student_schedule', 'course_info', 'staff_info', 'student_demographic'],
  entities: ENTITIES.map(({ name }) => name),
  essential: ['Students'],
  hasByteOrderMark: (entity) => entity !== 'StudentAttendance',
  checkField,
  check: checkMapping,
  createContext: async (options) =>
    new RosterContext({ ...options, schoolYear: await findSchoolYear(new TransformContext(options)) }),
  review: reviewRoster,
};
