/** A mapping, in the spelling of its YAML file. */

/** How one output column is made. */
export interface FieldOptions {
  column?: string | number | null;
  value?: string | null;
  transform?: string | null;
  /** Such as `{first} {last}`. */
  format?: string;
  /** Source text to output text. A value that it does not list gets `default`, or else stays as it is. */
  lookup?: Readonly<Record<string, string | null>>;
  default?: string | null;
  /** Added to a value that is not blank. */
  suffix?: string;
  /** Settings for a pack's or a project's own transformer. */
  [setting: string]: unknown;
}

/** A source column's name, null for a blank, or options. */
export type FieldDefinition = string | number | null | FieldOptions;

/** Output column to definition. */
export type FieldMap = Readonly<Record<string, FieldDefinition>>;

export interface RowFilter {
  column: string;
  include: readonly string[];
}

/** One entity's part of a mapping file, with its keys spelled as in the YAML. */
export interface EntityMapping {
  /** Role to file name. The first is the primary input. */
  source_files: Readonly<Record<string, string>>;
  field_map: FieldMap;
  row_filters?: readonly RowFilter[];
  [setting: string]: unknown;
}

/** A mapping file after inheritance and checks. */
export interface Mapping {
  /** The file and those that it inherits from. */
  files: string[];
  globalConfig: Readonly<Record<string, unknown>>;
  /** Every entity, enabled or not. */
  entities: Readonly<Record<string, EntityMapping>>;
  /** The entities to run, in order, each with its output columns as written: an object would put `2024` first. */
  due: ReadonlyMap<string, readonly string[]>;
  /** By file name in lower case: the columns of a file without a header row, and a stated encoding. */
  headers: ReadonlyMap<string, readonly string[]>;
  encodings: ReadonlyMap<string, string>;
  warnings: string[];
}

/** A field's definition in its long form: `'surname'` becomes `{ column: 'surname' }`. */
export function optionsOf(definition: FieldDefinition | undefined): FieldOptions {
  return typeof definition === 'object' ? (definition ?? {}) : { column: definition };
}

/** The source column that a definition reads, in lower case. */
export function sourceColumn(definition: FieldDefinition | undefined): string | undefined {
  const { column, value, format } = optionsOf(definition);
  const isRead = column !== undefined && column !== null && column !== '' && typeof value !== 'string' && !format;
  return isRead ? String(column).toLowerCase() : undefined;
}
