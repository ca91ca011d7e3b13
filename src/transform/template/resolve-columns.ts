import { findTwin, spellingOf } from '../../engine/frame/match-columns.js';
import { type Column, namesOf } from '../../engine/frame/relation.js';
import { isInteger, isNumeric } from '../../engine/types/rules.js';
import { ident, literal } from '../../sql/quote.js';
import { type ConfigError, DataError, formatPlace } from '../../support/errors.js';
import { nearest, someOf, suggest } from '../../support/messages.js';
import { folded } from '../../support/names.js';
import { warn } from '../../support/scope.js';
import type { Attributes } from './attributes.js';
import { leafName, oneError } from './definition.js';
import { type CompiledLeaf, leafError, type Template } from './template.js';

/** Decides, for one input's columns, what each leaf of a template becomes or why it is skipped. */

interface Value {
  sql: string;
  /** The input columns that it is made from. */
  reads: readonly Column[];
  /** A constant that is not null, so the groups above it need no test for null. */
  isAlwaysSet?: boolean;
  /** The input column that it is, unchanged. */
  copies?: Column;
}

export interface Output extends Value {
  leaf: CompiledLeaf;
}

export interface Binding {
  outputs: Output[];
  /** Terms that use window functions, as columns to add to the input first. */
  windows: { name: string; output: Output }[];
}

interface Skip {
  missing: readonly string[];
}

const HOLDS_NAMES = /(^|_)(name|schema|catalog)$/i;

const NULL: Value = { sql: '(null)', reads: [] };

export function bind(template: Template, columns: readonly Column[], attributes: Attributes, quiet = false): Binding {
  const names = new Names(template, columns, attributes);
  const binding: Binding = { outputs: [], windows: [] };
  const skips = new Map<CompiledLeaf, Skip>();
  for (const leaf of template.terms) {
    const value = names.resolve(leaf);
    const name = `__window_${binding.windows.length}`;
    const isWindow = 'sql' in value && leaf.expression?.hasWindow;
    if (isWindow) binding.windows.push({ name, output: { ...value, leaf } });
    names.define(leafName(leaf), isWindow ? { sql: name, reads: value.reads } : value);
  }
  for (const leaf of template.leaves) {
    const value = names.resolve(leaf);
    if ('missing' in value) skips.set(leaf, value);
    else binding.outputs.push({ ...value, leaf });
    if ('sql' in value && leaf.path.length === 1) names.offer(leafName(leaf), value);
  }
  if (names.faults.length > 0) throw oneError(names.faults);
  if (binding.outputs.length === 0) {
    const missing = missingOf([...skips.values()]);
    throw new DataError(`every output is skipped, because the input has no ${someOf(missing)}`, {
      place: { file: template.file },
      hint: suggest(missing[0] ?? '', namesOf(columns)),
    });
  }
  for (const warning of template.warnings) warn(warning);
  if (!quiet) warnOfSkips(template, skips, columns);
  return binding;
}

const missingOf = (skips: readonly Skip[]): string[] => [...new Set(skips.flatMap(({ missing }) => missing))];

function warnOfSkips(template: Template, skips: ReadonlyMap<CompiledLeaf, Skip>, columns: readonly Column[]): void {
  if (template.isBuiltIn && skips.size > 0) {
    // No source has every column that a built-in template knows, so they are reported in one line.
    const missing = missingOf([...skips.values()]).join(', ');
    warn(`the built-in template skips ${skips.size} of its outputs, because the input has no ${missing}`);
    return;
  }
  for (const [leaf, { missing }] of skips) {
    const meant = nearest(missing[0] ?? '', namesOf(columns));
    const skipped = `"${leafName(leaf)}" is skipped, because the input has no ${missing.join(', ')}`;
    warn(`${formatPlace(leaf.place)}: ${skipped}${meant ? `. Did you mean "${meant}"?` : ''}`);
  }
}

/** Every name that a leaf can use: terms hide attributes, which hide columns, which hide earlier outputs. */
class Names {
  readonly faults: ConfigError[] = [];
  readonly #values = new Map<string, Value | Skip>();
  readonly #byFolded = new Map<string, string>();
  /** The warning to give the first time that a name is used. */
  readonly #cautions = new Map<string, string>();
  /** Why a name cannot be used. */
  readonly #refusals = new Map<string, string>();

  constructor(template: Template, columns: readonly Column[], attributes: Attributes) {
    for (const name of template.optionalColumns) this.define(name, NULL);
    for (const column of columns) {
      // A column of nothing but nulls has no type of its own, and must suit whatever it is passed to.
      this.define(column.name, {
        sql: column.untyped ? NULL.sql : ident(column.name),
        reads: [column],
        copies: column,
      });
      if (HOLDS_NAMES.test(column.name) && isNumeric(column.type) && !isInteger(column.type)) {
        const remedy = `declare it as text where it is read, as with --column ${column.name}=text`;
        this.#refusals.set(column.name, `${column.name} was read as numbers, so 1.5 and 1.50 are one name; ${remedy}`);
      }
    }
    for (const column of columns) {
      const spelling = spellingOf(column);
      if (spelling === column.name || findTwin(columns, spelling) !== column) continue;
      // Only this exact spelling stands for a column that was renamed for its twin.
      this.#values.set(spelling, this.#values.get(column.name) as Value);
      const refusal = this.#refusals.get(column.name);
      if (refusal) this.#refusals.set(spelling, refusal);
    }
    for (const [name, value] of Object.entries(attributes)) {
      if (name === 'connection_qualified_name' && value === null) {
        this.#cautions.set(name, `${name} is not set, so the names that are made from it are null`);
      }
      if (columns.some((column) => column.name === name)) {
        this.#cautions.set(name, `the default attribute ${name} hides the input's column of that name`);
      }
      this.#refusals.delete(name);
      this.define(name, value === null ? NULL : { sql: `(${literal(value)})`, reads: [], isAlwaysSet: true });
    }
  }

  define(name: string, value: Value | Skip): void {
    this.#values.set(name, value);
    this.#byFolded.set(folded(name), name);
  }

  offer(name: string, value: Value): void {
    if (!this.#byFolded.has(folded(name))) this.define(name, value);
  }

  resolve(leaf: CompiledLeaf): Value | Skip {
    const { constant, expression, fault, sourceColumns } = leaf;
    if (constant !== undefined) return { sql: `(${constant})`, reads: [], isAlwaysSet: constant !== 'null' };
    const text = this.#values.has(leaf.text) ? leaf.text : leaf.text.trim();
    if (this.#values.has(text)) return this.#use(text);
    const ungated = this.#missing(sourceColumns, (name) => name);
    if (ungated.length > 0) return { missing: ungated };
    if (fault) {
      const meant = nearest(text, this.#values.keys());
      this.faults.push(meant ? leafError(leaf, 'neither a column nor SQL', `Did you mean "${meant}"?`) : fault);
      return NULL;
    }

    // Inside an expression, names ignore case, as they do in any SQL.
    const spelled = (name: string): string =>
      this.#values.has(name) ? name : (this.#byFolded.get(folded(name)) ?? name);
    const missing = expression ? this.#missing(expression.names, spelled) : [text];
    if (!expression || missing.length > 0) {
      const [name = ''] = missing;
      const hint = `${suggest(name, this.#values.keys())} To skip the output when it is absent, list it in source_columns.`;
      if (sourceColumns.length > 0) this.faults.push(leafError(leaf, `there is no column "${name}"`, hint));
      return { missing };
    }
    for (const difference of expression.differences)
      this.faults.push(leafError(leaf, difference, 'Write it the other way, or set dialect: duckdb.'));
    const used = (name: string): Value => this.#use(spelled(name)) as Value;
    return {
      sql: expression.render((name) => used(name).sql),
      reads: expression.names.flatMap((name) => used(name).reads),
    };
  }

  #missing(names: readonly string[], spelled: (name: string) => string): string[] {
    const values = names.map((name) => this.#values.get(spelled(name)) ?? { missing: [name] });
    return missingOf(values.filter((value) => 'missing' in value));
  }

  #use(name: string): Value | Skip {
    const refusal = this.#refusals.get(name);
    if (refusal) throw new DataError(refusal);
    const caution = this.#cautions.get(name);
    if (caution && this.#cautions.delete(name)) warn(caution);
    return this.#values.get(name) as Value | Skip;
  }
}
