import { folded } from '../support/names.js';
import { type BoundQuery, bind } from './bind/query.js';
import type { Bound, CatalogTable, Names } from './bind/scope.js';
import { column } from './build.js';
import { duckDbCatalog } from './catalog.js';
import type { Query } from './syntax.js';
import type { ColumnId, Expression, Operator } from './tree.js';
import { childrenOf, columnsOf } from './walk.js';

/** Which columns each of a query's columns is made from. Whatever is not understood is unknown. */

/** The lineage of a value: a column of one of a step's inputs, or of a warehouse table. */
export interface Origin {
  source: string;
  column: string;
  /** The keys that lead to the part of a struct or JSON value that is used. */
  path?: readonly string[];
}

export interface Traced {
  /** Unset when unknown. */
  origins?: readonly Origin[];
  /** For a struct that a step has built, the origins of each leaf, by its path below the column. */
  fields?: readonly { path: readonly string[]; origins: readonly Origin[] | undefined }[];
  /** The value is its origin unchanged, so a path into it is a path into the origin. */
  isCopy?: boolean;
}

/** Undefined if any of them is unknown. */
export function mergeOrigins(columns: readonly (Pick<Traced, 'origins'> | undefined)[]): Origin[] | undefined {
  const merged = new Map<string, Origin>();
  for (const one of columns) {
    if (!one?.origins) return undefined;
    for (const origin of one.origins) merged.set(JSON.stringify([origin.source, origin.column, origin.path]), origin);
  }
  return [...merged.values()];
}

const UNKNOWN: Traced = {};
const merged = (parts: readonly Traced[]): Traced => ({ origins: mergeOrigins(parts) });

type Columns = readonly (Traced & { name: string; formerName?: string })[];
type ColumnsAt = (path: readonly string[]) => Columns | undefined;

/** Binds a query over tables of which only the columns are known. */
export function bindOver(query: Query, columnsAt: ColumnsAt, dialect?: Names): BoundQuery {
  const table = (path: readonly string[]): CatalogTable => ({
    source: JSON.stringify(path),
    columns: columnsAt(path)?.map(({ name, formerName }) => ({ name, formerName })),
  });
  return bind(query, duckDbCatalog(table, dialect));
}

/** Takes what `bindOver` gave for the same tables. Undefined if even the list of its columns is unknown. */
export function traceQuery({ operator, fields, open }: Bound, columnsAt: ColumnsAt): Traced[] | undefined {
  const tracer = new Tracer(operator, (source) => columnsAt(JSON.parse(source) as string[]));
  return open ? undefined : fields.map(({ id }) => tracer.trace(column(id)));
}

/** The table functions whose rows are made from their arguments. */
const GENERATOR = /^(unnest|range|generate_series|(rowsmith_)?jsonb?_\w+|regexp_split_to_table|string_to_table)$/;
const ACCESSOR = /^(field|->>?|jsonb?_(extract|value)(_string|_path|_path_text)?|struct_extract)$/;

class Tracer {
  readonly #definitions = new Map<ColumnId, () => Traced>();
  readonly #known = new Map<ColumnId, Traced>();
  readonly #underWay = new Set<ColumnId>();
  #circles = 0;

  constructor(root: Operator, columnsAt: (source: string) => Columns | undefined) {
    const seen = new Set<Operator>();
    const visit = (node: Operator): void => {
      if (seen.has(node)) return;
      seen.add(node);
      this.#define(node, columnsAt);
      (node.kind === 'opaque' && node.sketch ? [node.sketch] : childrenOf(node)).forEach(visit);
    };
    visit(root);
  }

  trace(value: Expression): Traced {
    if (value.kind === 'column') return this.#column(value.id);
    if (value.kind === 'local') return value.isUnknown ? UNKNOWN : merged([]);
    if (value.kind === 'constant') return merged([]);
    if (value.kind === 'subquery') {
      const { query, mode, args } = value;
      // EXISTS has no value but its condition.
      const asked =
        mode === 'exists' && query.kind === 'project' && query.input.kind === 'filter'
          ? query.input.conditions
          : undefined;
      return this.#all([...(asked ?? columnsOf(query).map(column)), ...args]);
    }
    const [whole, ...keys] = operandsOf(value);
    const texts = keys.flatMap((key) => (key.kind === 'constant' ? key.value : []));
    if (whole && keys.length > 0 && texts.length === keys.length)
      return inside(this.trace(whole), texts.flatMap(keysOf));
    const { origins, isCopy } =
      value.name === 'cast' && value.args[0] ? this.trace(value.args[0]) : this.#all(value.args);
    return { origins, isCopy };
  }

  #all(values: readonly Expression[]): Traced {
    return merged(values.map((value) => this.trace(value)));
  }

  /** A recursion leads back to a column that is being traced. What is found on such a way is not yet all. */
  #column(id: ColumnId): Traced {
    if (this.#underWay.has(id)) {
      this.#circles++;
      return merged([]);
    }
    const circles = this.#circles;
    this.#underWay.add(id);
    const traced = this.#known.get(id) ?? this.#definitions.get(id)?.() ?? UNKNOWN;
    this.#underWay.delete(id);
    if (circles === this.#circles) this.#known.set(id, traced);
    return traced;
  }

  #define(node: Operator, columnsAt: (source: string) => Columns | undefined): void {
    const define = (id: ColumnId, trace: () => Traced): unknown => this.#definitions.set(id, trace);
    if (node.kind === 'scan') {
      for (const [index, { id, name }] of node.columns.entries()) {
        const { origins, fields } = columnsAt(node.source)?.[index] ?? UNKNOWN;
        define(id, () => ({ origins, fields, isCopy: origins?.length === 1 && origins[0]?.column === name }));
      }
    } else if (node.kind === 'function') {
      for (const { id } of node.columns) define(id, () => (GENERATOR.test(node.name) ? this.#all(node.args) : UNKNOWN));
    } else if (node.kind === 'values' || node.kind === 'set') {
      // The right side of EXCEPT only takes rows away.
      const rows =
        node.kind === 'values'
          ? node.rows
          : node.inputs
              .slice(0, node.operator === 'except' ? 1 : undefined)
              .map((input) => columnsOf(input).map(column));
      for (const [index, id] of node.columns.entries()) {
        define(id, () => {
          const parts = rows.map((row) => (row[index] ? this.trace(row[index]) : UNKNOWN));
          return { ...merged(parts), isCopy: parts.every(({ isCopy }) => isCopy) };
        });
      }
    }
    for (const { id, value } of 'items' in node ? node.items : 'calls' in node ? node.calls : [])
      if (value.kind !== 'column' || value.id !== id) define(id, () => this.trace(value));
  }
}

/** For `a.b`, `a['b']`, `a->'b'->>'c'` and their like: the value, and then each key. */
const operandsOf = (value: Expression): Expression[] =>
  value.kind === 'call' && ACCESSOR.test(value.name) ? value.args.flatMap(operandsOf) : [value];

function keysOf(text: string): string[] {
  if (text.startsWith('/')) return text.slice(1).split('/');
  if (!/^\$([.[]|$)/.test(text)) return [text];
  return [...text.slice(1).matchAll(/"([^"]*)"|[^.[\]]+/g)].map(([bare, quoted]) => quoted ?? bare);
}

/** The part of a struct or JSON value at a path. */
function inside(value: Traced, path: readonly string[]): Traced {
  if (path.length === 0) return value;
  const fields = value.fields?.filter((field) =>
    path.every((part, index) => folded(part) === folded(field.path[index] ?? '')),
  );
  if (fields?.length) return merged(fields);
  if (!value.isCopy) return { origins: value.origins };
  return { isCopy: true, origins: value.origins?.map((at) => ({ ...at, path: [...(at.path ?? []), ...path] })) };
}
