/** A plan describes the records that would not change what a survey has inferred. It is plain data, for threads to share. */

export interface ValueRule {
  /** Matches a whole value; see `Automaton` for what it may use. */
  pattern: string;
  /** Whether a long number must also be one that a double holds. */
  checksDouble?: boolean;
}

/** Strict CSV records that are not blank. An empty cell without quotes always fits. */
export interface CsvPlan {
  format: 'csv';
  delimiter: string;
  lineEnd: string;
  /** One ASCII character, or '' if no cell is quoted. */
  quote: string;
  /** Undefined for a column that takes any text. */
  cells: (ValueRule | undefined)[];
}

export interface JsonPlan {
  format: 'json';
  objectsOnly: boolean;
  value: ValuePlan;
}

/** Valid JSON of the kinds that are set, or null. */
export interface ValuePlan {
  hasBooleans: boolean;
  strings?: ValueRule | 'any';
  numbers?: ValueRule;
  elements?: ValuePlan;
  members?: MemberPlan[];
  /** For a dictionary: the value of any key. */
  entries?: ValuePlan;
  mayRepeatKeys: boolean;
}

interface MemberPlan {
  /** The bytes between the quotes, as Latin-1. */
  key: string;
  value: ValuePlan;
  /** A rule that the value's text must follow as well. */
  guard?: ValueRule;
}

export type Plan = CsvPlan | JsonPlan;

/** Consecutive records that fit a plan. */
export interface Run {
  end: number;
  records: number;
  lines: number;
  /** No record has more bytes than this. */
  longest: number;
}

/** One CSV record that fits a plan, but for these cells. */
export interface NearFit extends Run {
  cells: { column: number; text: string }[];
}
