import { countRows } from '../../engine/duckdb/session.js';
import { Frame } from '../../engine/frame/frame.js';
import { findTwin } from '../../engine/frame/match-columns.js';
import { numbered, PLACE, refuseDuplicateNames } from '../../engine/frame/operations.js';
import { type Column, materialize, namesOf, type Relation, refuseChanges } from '../../engine/frame/relation.js';
import { readRows } from '../../engine/frame/rows.js';
import { writeRows } from '../../engine/frame/write-rows.js';
import { capacityOf, isFloat, TEXT } from '../../engine/types/rules.js';
import { mergeOrigins } from '../../sql/lineage.js';
import { ident, literal, literals } from '../../sql/quote.js';
import { DataError } from '../../support/errors.js';
import { nearest } from '../../support/messages.js';
import { warn } from '../../support/scope.js';
import { BLANK, formatted, isOneOf, isoDate, lookedUp } from './cells.js';
import type { TransformContext } from './context.js';
import { type FieldMap, type FieldOptions, optionsOf, type RowFilter, sourceColumn } from './mapping.js';
import type { Transform } from './transforms.js';

/** Compiles a field map to one SELECT. */

/** With more entries than this, a join is faster than an inline lookup for each row. */
const MAX_INLINE_ENTRIES = 64;

interface Value {
  sql: string;
  reads: Column[];
  /** Set where the value is just this column. */
  copies?: Column;
}

const constant = (text: string | null): Value => ({ sql: `${literal(text)}::varchar`, reads: [] });
const textSql = ({ name, type }: Column): string => (type === TEXT ? ident(name) : `${ident(name)}::varchar`);

/** A mapping's `1` or `TRUE` as `textSql` gives that value of a typed column: `1.0` or `true`. */
function spelledAs({ type }: Column, text: string): string {
  if (type === 'BOOLEAN') return /^(true|false)$/i.test(text) ? text.toLowerCase() : text;
  const scale = isFloat(type) ? 1 : capacityOf(type)?.scale;
  const [, whole, fraction = ''] = /^(-?\d+)(?:\.(\d*?)0*)?$/.exec(text) ?? [];
  if (scale === undefined || whole === undefined) return text;
  return fraction || scale > 0 ? `${whole}.${fraction.padEnd(scale, '0')}` : whole;
}

function findColumn({ columns }: Relation, name: string): Column | undefined {
  return findTwin(columns, name) ?? columns.find((column) => column.name.toLowerCase() === name.toLowerCase());
}

/** Never lists all the names: if a file lacks its header, they are personal data. */
export function nearestHint(name: string, known: Iterable<string>): string {
  const meant = nearest(name, known);
  return meant === undefined ? '' : `; did you mean "${meant}"?`;
}

class Compiler {
  /** Joins to the lookup tables that the values refer to. */
  readonly joins: string[] = [];
  #input: Relation;
  readonly #entity: string;
  readonly #context: TransformContext;

  constructor(input: Relation, entity: string, context: TransformContext) {
    this.#input = input;
    this.#entity = entity;
    this.#context = context;
  }

  get from(): string {
    if (this.joins.length === 0) return `(${this.#input.sql})`;
    return `(${numbered(this.#input)}) ${this.joins.join('\n')} order by ${PLACE}`;
  }

  async field(field: string, options: FieldOptions): Promise<Value> {
    if (typeof options.value === 'string') return constant(options.value);
    if (options.format) return this.#formatted(field, options.format);
    const column = sourceColumn(options) === undefined ? undefined : this.#column(field, String(options.column));
    if (!column) return constant(null);
    const { transform, lookup, suffix } = options;
    if (!transform && !lookup && !suffix) return { sql: ident(column.name), reads: [column], copies: column };

    let sql = textSql(column);
    if (transform) sql = await this.#transformed(field, sql, transform, this.#context.registry.transform(transform));
    if (lookup) {
      const entries = Object.entries(lookup).map(
        ([key, value]) => [transform ? key : spelledAs(column, key), value] as const,
      );
      sql = await this.#lookedUp(field, sql, new Map(entries), options.default);
    }
    return { sql: suffix ? `nullif(${sql}, '') || ${literal(suffix)}` : sql, reads: [column] };
  }

  #column(field: string, name: string): Column | undefined {
    const column = findColumn(this.#input, name);
    const known = namesOf(this.#input.columns);
    const lower = name.toLowerCase();
    if (!column && known.length > 0)
      warn(`${this.#entity}.${field}: there is no column "${lower}", so it is blank${nearestHint(lower, known)}`);
    return column;
  }

  #formatted(field: string, format: string): Value {
    const reads: (Column | undefined)[] = [];
    const sql = formatted(format, (name) => {
      const column = this.#column(field, name);
      reads.push(column);
      return column ? textSql(column) : BLANK;
    });
    return reads.every((column) => column !== undefined) ? { sql, reads } : constant(null);
  }

  async #lookedUp(field: string, cell: string, table: Map<string, string | null>, or?: string | null): Promise<string> {
    if (table.size > MAX_INLINE_ENTRIES) {
      const unlisted = (value: string | null): string | null => (or === undefined ? value : or);
      return this.#transformed(field, cell, 'lookup', (value) =>
        table.has(value ?? '') ? table.get(value ?? '') : unlisted(value),
      );
    }
    const key = `coalesce(${cell}, '')`;
    const isListed = `list_contains([${literals([...table.keys()])}]::varchar[], ${key})`;
    return `if(${isListed}, ${lookedUp(key, table)}, ${or === undefined ? cell : constant(or).sql})`;
  }

  async #transformed(field: string, cell: string, name: string, transform: Transform): Promise<string> {
    const report = (rows: number, cause: string): void =>
      this.#context.reportDataError({ entity: this.#entity, field, rows, cause });
    if (typeof transform !== 'function') {
      const failing = transform.failsOn?.(cell);
      if (failing)
        report(await countRows(`from (${this.#input.sql}) where ${failing}`), `${name} cannot use the value`);
      if (transform.sql !== isoDate) return `(${transform.sql(cell)})`;
      const order = await this.#context.checkDates(`${this.#entity}.${field}`, Frame.of(this.#input), cell);
      return `(${isoDate(cell, order)})`;
    }
    // The rows are read twice, and both readings must agree.
    this.#input = await materialize(this.#input);
    const values = `select ${cell} as value, count(*) as uses from (select * from ${this.from}) group by all`;
    const { answers, failures } = await answersFor({ ...this.#input, sql: values, columns: [] }, transform);
    report(failures, `${name} threw an error, so the cell is blank`);
    const [asked, answer] = [`__asked_${this.joins.length}`, `__answer_${this.joins.length}`];
    this.joins.push(`
      left join (select value as ${asked}, answer as ${answer} from (${answers.sql}))
      on ${asked} is not distinct from ${cell}`);
    return answer;
  }
}

/** Calls a function on each distinct value. Its errors are discarded, since they may quote the value. */
async function answersFor(
  values: Relation,
  transform: Extract<Transform, (value: string | null) => unknown>,
): Promise<{ answers: Relation; failures: number }> {
  let failures = 0;
  const answerTo = async (value: string | null, uses: number): Promise<string | null> => {
    try {
      return (await transform(value || null))?.toString() ?? null;
    } catch {
      failures += uses;
      return null;
    }
  };
  async function* batches(): AsyncGenerator<object[]> {
    for await (const rows of readRows(values)) {
      const asked = rows as { value: string | null; uses: number }[];
      yield await Promise.all(asked.map(async ({ value, uses }) => ({ value, answer: await answerTo(value, uses) })));
    }
  }
  const answers = await writeRows(
    batches(),
    ['value', 'answer'].map((name) => ({ name, type: TEXT })),
  );
  return { answers, failures };
}

/** One output row for each input row. A copied column keeps its type and key membership; all others are text. */
export async function applyFieldMap(
  input: Relation,
  fieldMap: FieldMap,
  entity: string,
  context: TransformContext,
): Promise<Relation> {
  refuseChanges(input, 'a field map');
  if (Object.keys(fieldMap).length === 0) throw new DataError(`the field map of ${entity} is empty`);
  refuseDuplicateNames(Object.keys(fieldMap));
  const compiler = new Compiler(input, entity, context);
  const fields: (Value & { name: string })[] = [];
  for (const [name, definition] of Object.entries(fieldMap))
    fields.push({ name, ...(await compiler.field(name, optionsOf(context.resolveField(name, definition)))) });

  const key = input.key.flatMap((part) => fields.find(({ copies }) => copies?.name === part)?.name ?? []);
  return {
    sql: `select ${fields.map(({ name, sql }) => `${sql} as ${ident(name)}`).join(',\n')} from ${compiler.from}`,
    columns: fields.map(({ name, reads, copies }) =>
      copies ? { ...copies, name, spelling: undefined } : { name, type: TEXT, origins: mergeOrigins(reads) },
    ),
    key: key.length === input.key.length ? key : [],
    extent: input.extent,
    rows: input.rows,
  };
}

/** Keeps the rows that pass every filter, compared trimmed and in any case. */
export function filterRows(input: Relation, filters: readonly RowFilter[] | undefined, entity: string): Relation {
  if (!filters?.length || input.columns.length === 0) return input;
  refuseChanges(input, 'a row filter');
  const conditions = filters.map(({ column: name, include }) => {
    const column = findColumn(input, name.trim());
    if (!column) {
      const hint = nearestHint(name, namesOf(input.columns));
      throw new DataError(`${entity}: a row filter needs the column "${name}", which is not there${hint}`);
    }
    return isOneOf(
      textSql(column),
      include.map((text) => spelledAs(column, text.trim())),
    );
  });
  const sql = `select * from (${input.sql}) where ${conditions.join(' and ')}`;
  return { ...input, sql, rows: undefined, table: undefined };
}
