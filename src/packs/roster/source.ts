import { cells, DataError, type Frame, quoteName, quoteValue, type TransformContext, wording } from '../kit.js';

/** A column's name as a mapping gives it, or nothing. */
export type Name = string | null | undefined;

/** One export file, and SQL for its cells. Each method takes the names that a column may have, best first. */
export class Source {
  readonly frame: Frame;
  readonly label: string;
  readonly names: readonly string[];
  readonly #context: TransformContext;

  private constructor(frame: Frame, label: string, names: readonly string[], context: TransformContext) {
    this.frame = frame;
    this.label = label;
    this.names = names;
    this.#context = context;
  }

  static async of(frame: Frame, label: string, context: TransformContext): Promise<Source> {
    const names = (await frame.schema()).columns.map(({ name }) => name);
    return new Source(frame, label, names, context);
  }

  /** The same file after a query that kept its columns. */
  over(frame: Frame): Source {
    return new Source(frame, this.label, this.names, this.#context);
  }

  has(...names: Name[]): boolean {
    return this.#find(names) !== undefined;
  }

  /** The cell as it is; blank if the file has no such column. */
  raw(...names: Name[]): string {
    const name = this.#find(names);
    return name === undefined ? cells.BLANK : `${quoteName(name)}::varchar`;
  }

  trimmed(...names: Name[]): string {
    return this.has(...names) ? cells.trimmed(this.raw(...names)) : cells.BLANK;
  }

  /** Whether the cell says Y, in any case. */
  saysYes(...names: Name[]): string {
    return cells.isOneOf(this.raw(...names), ['y']);
  }

  /** Warns if the file lacks a column that it should have. */
  expect(...names: Name[]): void {
    const finding = this.#lack(names);
    if (finding) this.#context.warn(finding);
  }

  /** Fails the run if the file lacks a column without which its rows would be wrong. */
  require(...names: Name[]): void {
    const finding = this.#lack(names);
    if (finding) throw new DataError(finding, { hint: 'Mend the mapping, or list the columns under headers.' });
  }

  #lack(names: Name[]): string | undefined {
    const wanted = names.find(Boolean);
    if (!wanted || this.names.length === 0 || this.has(...names)) return undefined;
    return `${this.label} has no column "${wanted.toLowerCase()}"${wording.nearestHint(wanted, this.names)}`;
  }

  #find(names: Name[]): string | undefined {
    return names.map((name) => name?.toLowerCase()).find((name) => name && this.names.includes(name));
  }
}

export const COURSE_CODE = ['course code', 'district course code'];

export function isAmong(cell: string, values: readonly string[] | null | undefined): string {
  return values?.length ? `coalesce(${cell} in (${values.map(quoteValue).join(', ')}), false)` : 'false';
}
