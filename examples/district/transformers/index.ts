import { TransformerRegistry } from 'rowsmith';
import { CourseTransformer } from './courses.js';

export default new TransformerRegistry({
  transformers: { Courses: new CourseTransformer() },
  transforms: { squeeze_spaces: (value) => value?.replace(/\s+/g, ' ').trim() },
});
