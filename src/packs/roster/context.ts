import {
  DataError,
  type FieldDefinition,
  type Frame,
  fieldOptions,
  TransformContext,
  type TransformContextOptions,
} from '../kit.js';
import { localToday } from './dates.js';
import { type Settings, settingsSchema } from './settings.js';
import { Source } from './source.js';
import { rosterTransforms } from './transforms.js';

/** What a `RosterContext` starts with. A test sets the dates, so that its result does not depend on today. */
export interface RosterContextOptions extends TransformContextOptions {
  /** The year in which the school year ends; worked out from today unless set. */
  schoolYear?: number;
  /** As YYYY-MM-DD; worked out from the school year and `globalConfig` unless set. */
  academicStart?: string;
  academicEnd?: string;
  studentsOutput?: Frame;
  /** As YYYY-MM-DD, for withdrawal dates and the school year. */
  today?: string;
}

/** The results of Classes that Enrollments uses. */
export interface ClassResults {
  homerooms: Frame;
  blends: Frame;
  /** Each blended section, and the blend that it ends up in. */
  blended: Frame;
  /** The teachers of each blend's sections. */
  blendTeachers: Frame;
  /** The rows of `class_info` for primary teachers. */
  primaryTeachers: Frame;
}

/** What the roster's transformers share. */
export class RosterContext extends TransformContext {
  readonly schoolYear: number;
  readonly academicStart: string | undefined;
  readonly academicEnd: string | undefined;
  readonly today: string;
  /** @internal */
  readonly settings: Settings;
  /** @internal */
  classResults: ClassResults | undefined;

  constructor(options: RosterContextOptions = {}) {
    super({ ...options, registry: options.registry ? rosterTransforms.with(options.registry) : rosterTransforms });
    if (options.studentsOutput) this.outputs.Students = options.studentsOutput;
    this.settings = settingsSchema.parse(this.globalConfig);
    const { academic_start_month_day: start, academic_end_month_day: end } = this.settings;
    const rollover = this.settings.academic_year_rollover_month_day ?? end;
    this.today = options.today ?? localToday();
    const hasRolledOver = Boolean(rollover && this.today.slice(5) >= rollover);
    this.schoolYear = options.schoolYear ?? Number(this.today.slice(0, 4)) + Number(hasRolledOver);
    this.academicStart = options.academicStart ?? (start ? `${this.schoolYear - 1}-${start}` : undefined);
    this.academicEnd = options.academicEnd ?? (end ? `${this.schoolYear}-${end}` : undefined);
  }

  /** The rows of Students, once it has run. */
  get studentsOutput(): Frame | undefined {
    return this.outputs.Students;
  }

  override resolveField(field: string, definition: FieldDefinition): FieldDefinition {
    const options = fieldOptions(definition);
    if (options.format) return options.verbatim ? options : null;
    if (options.append_year_to_id) return { column: options.column, suffix: `_${this.schoolYear}` };
    if (!options.use_academic_year || options.value) return definition;
    return { value: field === 'Start Date' ? this.academicStart : this.academicEnd };
  }
}

/** The year in which the school year ends, from the first usable value in the files that should hold it. */
export async function findSchoolYear(context: TransformContext): Promise<number | undefined> {
  const settings = settingsSchema.parse(context.globalConfig);
  const years = new Set<number>();
  const unusable = new Set<string>();
  for (const file of Object.values(settings.school_year_sources ?? {})) {
    const rows = context.rawData[file];
    if (!rows) continue;
    const source = await Source.of(rows, file, context);
    source.expect('school year');
    const values = source.frame.sql<{ text: string | null }>(`
      select text from (select ${source.raw('school year')} as text, row_number() over () as place from this)
      group by text order by min(place)`);
    for await (const { text } of values) {
      const [, first, last] = /^\s*(\d{4})(?:\s*[/-]\s*(\d\d|\d{4}))?\s*$/.exec(text ?? '') ?? [];
      const next = Number(first) + 1;
      if (last?.length === 2 && next % 100 === Number(last)) years.add(next);
      else if (first && last?.length !== 2)
        years.add(last ? Number(last) : Number(first) + Number(settings.school_year_naming === 'start'));
      else if (text?.trim()) unusable.add(file);
    }
  }
  const [year] = years;
  if (years.size > 1) context.warn(`the files name school years ending in ${[...years].join(', ')}; the first is used`);
  if (year === undefined && unusable.size > 0)
    throw new DataError(`no school year in ${[...unusable].join(', ')} is written like 2025/2026, 2025-26 or 2026`, {
      hint: "Export it so, or set school_year_sources to null to go by today's date.",
    });
  return year;
}
