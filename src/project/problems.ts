import type { z } from 'zod';
import { ConfigError, type Place, ProjectError, type RowsmithError } from '../support/errors.js';
import { suggest } from '../support/messages.js';
import { currentScope } from '../support/scope.js';

export type Path = readonly PropertyKey[];

export interface Spot {
  /** Refer to the key's position, not its value's. */
  atKey?: boolean;
  /** How many characters into a text value the mistake is. */
  offset?: number;
}

/** A project as written, before it is checked. */
export interface Draft {
  data: unknown;
  directory: string;
  file?: string;
  /** How this draft spells one of the schema's camelCase keys. */
  spell(key: string): string;
  locate(path: Path, spot?: Spot): Place | undefined;
}

/** Compiling a parser would take longer than its one use. */
export const PARSE_ONCE = { reportInput: true, jitless: true };

/** Gathers a project's mistakes, so that one run reports them all. */
export class Problems {
  readonly draft: Draft;
  readonly #found: RowsmithError[] = [];
  readonly #paths: string[] = [];

  constructor(draft: Draft) {
    this.draft = draft;
  }

  add(path: Path, message: string, { hint, ...spot }: Spot & { hint?: string } = {}): void {
    const place = this.draft.locate(path, spot);
    const name = path[0] === 'steps' && path.length > 1 ? `step "${String(path[1])}": ` : '';
    this.#paths.push(path.map(String).join('\0'));
    this.#found.push(new ConfigError(name + message, { place, hint }));
  }

  /** For a mistake that already names its place, in another file. */
  addPlaced(error: RowsmithError): void {
    this.#found.push(...(error instanceof ProjectError ? error.problems : [error]));
  }

  /** The value as the schema gives it, or undefined if it has mistakes, which are added. */
  parse<Schema extends z.ZodType>(schema: Schema, value: unknown, path: Path): z.output<Schema> | undefined {
    const { data, error } = schema.safeParse(value, PARSE_ONCE);
    if (error) this.addIssues(path, error.issues);
    return data;
  }

  addIssues(base: Path, issues: readonly z.core.$ZodIssue[]): void {
    for (const issue of issues) {
      const path = [...base, ...issue.path];
      if (this.#paths.includes(path.map(String).join('\0'))) continue;
      // Of a union's branches, the one that got past the value's type is the one that was meant.
      const meant =
        issue.code === 'invalid_union' ? issue.errors.find((branch) => !branch.some(isWrongType)) : undefined;
      if (meant) this.addIssues(path, meant);
      else this.add(path, `${this.#keyOf(path)}${wording(issue)}`, { hint: hintFor(issue) });
    }
  }

  throwIfAny(): void {
    // A check that was cut short has found no mistake.
    currentScope().signal.throwIfAborted();
    const order = (error: RowsmithError): number =>
      (error.place?.file === this.draft.locate([])?.file && error.place?.line) || 1e9;
    if (this.#found.length > 0) throw new ProjectError(this.#found.toSorted((a, b) => order(a) - order(b)));
  }

  #keyOf(path: Path): string {
    const [key, ...rest] = path
      .slice(path[0] === 'steps' && path.length > 1 ? 2 : 0)
      .filter((part) => typeof part === 'string');
    return key === undefined ? '' : `${[this.draft.spell(key), ...rest].join('.')}: `;
  }
}

const isWrongType = (issue: z.core.$ZodIssue): boolean =>
  issue.path.length === 0 &&
  (issue.code === 'invalid_type' ||
    (issue.code === 'invalid_union' && issue.errors.every((branch) => branch.some(isWrongType))));

const TYPE_WORDS: Record<string, string> = {
  string: 'text',
  array: 'a list',
  record: 'a map',
  object: 'a map',
  int: 'a whole number',
  number: 'a number',
  boolean: 'true or false',
};

function expectedTypes(issue: z.core.$ZodIssue): string[] {
  if (issue.code === 'invalid_union') return issue.errors.flat().flatMap(expectedTypes);
  return issue.code === 'invalid_type' ? [TYPE_WORDS[issue.expected] ?? issue.expected] : [];
}

function wording(issue: z.core.$ZodIssue): string {
  if (issue.code === 'invalid_value' && issue.message.startsWith('expected')) return issue.message;
  if (issue.code === 'invalid_value') return `${JSON.stringify(issue.input)} is not one of ${issue.values.join(', ')}`;
  const expected = [...new Set(expectedTypes(issue))].join(' or ');
  if (!expected) return issue.message.replace(/^Too (small|big): /, '');
  return issue.input === undefined ? `missing; expected ${expected}` : `expected ${expected}`;
}

const OTHER_TOOLS_VALUES = new Map(
  Object.entries({
    scd2: 'history',
    snapshot: 'history',
    upsert: 'merge',
    incremental: 'merge',
    overwrite: 'replace',
    table: 'replace',
  }),
);

function hintFor(issue: z.core.$ZodIssue): string | undefined {
  if (issue.code === 'custom') return issue.params?.hint;
  if (issue.code !== 'invalid_value' || issue.values.length < 2) return undefined;
  const typed = String(issue.input).toLowerCase();
  const hint = suggest(OTHER_TOOLS_VALUES.get(typed) ?? typed, issue.values.map(String));
  return hint?.startsWith('Did') ? hint : undefined;
}
