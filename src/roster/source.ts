import { DataError } from '../engine/errors.js';
import type { Frame } from '../engine/frame.js';
import { warn } from '../engine/scope.js';
import { ident, literals } from '../engine/sql.js';
import { nearestHint } from '../transform/field-map/apply.js';
import { BLANK, isOneOf, trimmed } from '../transform/field-map/cells.js';

/** A column's name as a mapping gives it, or nothing. */
export type Name = string | null | undefined;

/** One export file, and SQL for its cells. Each method takes the names that a column may have, best first. */
export class Source {
  readonly frame: Frame;
  readonly label: string;
  readonly names: readonly string[];

  private constructor(frame: Frame, label: string, names: readonly string[]) {
    this.frame = frame;
    this.label = label;
    this.names = names;
  }

  static async of(frame: Frame, label: string): Promise<Source> {
    const { columns } = await frame.schema();
    return new Source(
      frame,
      label,
      columns.map(({ name }) => name),
    );
  }

  /** The same file after a query that kept its columns. */
  over(frame: Frame): Source {
    return new Source(frame, this.label, this.names);
  }

  has(...names: Name[]): boolean {
    return this.#find(names) !== undefined;
  }

  /** The cell as it is; blank if the file has no such column. */
  raw(...names: Name[]): string {
    const name = this.#find(names);
    return name === undefined ? BLANK : `${ident(name)}::varchar`;
  }

  trimmed(...names: Name[]): string {
    return this.has(...names) ? trimmed(this.raw(...names)) : BLANK;
  }

  /** Whether the cell says Y, in any case. */
  saysYes(...names: Name[]): string {
    return isOneOf(this.raw(...names), ['y']);
  }

  /** Warns if the file lacks a column that it should have. */
  expect(...names: Name[]): void {
    const finding = this.#lack(names);
    if (finding) warn(finding);
  }

  /** Fails the run if the file lacks a column without which its rows would be wrong. */
  require(...names: Name[]): void {
    const finding = this.#lack(names);
    if (finding) throw new DataError(finding, { hint: 'Mend the mapping, or list the columns under headers.' });
  }

  #lack(names: Name[]): string | undefined {
    const wanted = names.find(Boolean);
    if (!wanted || this.names.length === 0 || this.has(...names)) return undefined;
    return `${this.label} has no column "${wanted.toLowerCase()}"${nearestHint(wanted, this.names)}`;
  }

  #find(names: Name[]): string | undefined {
    return names.map((name) => name?.toLowerCase()).find((name) => name && this.names.includes(name));
  }
}

export const COURSE_CODE = ['course code', 'district course code'];

export function isAmong(cell: string, values: readonly string[] | null | undefined): string {
  return values?.length ? `coalesce(${cell} in (${literals(values)}), false)` : 'false';
}
