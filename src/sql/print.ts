import { ident, idents, literal } from './quote.js';
import type { Form, Template } from './syntax.js';
import type { ColumnId, Computed, Expression, Join, Opaque, Operator, Scan, Top } from './tree.js';
import {
  columnsOf,
  expressionsOf,
  mapExpressions,
  operatorsOf,
  readsFrom,
  replaceTerms,
  rewrite,
  termsOf,
} from './tree.js';

/** A bound tree to SQL. Every column goes by its id, so no name needs a table, and none can be taken for another. */

export interface Printing {
  /** Whether SEMI JOIN and ANTI JOIN can be written. */
  hasSemiJoins: boolean;
  /** What to put after FROM for a scan, if not its `source`. */
  sourceOf?(scan: Scan): string;
}

export const columnName = (id: ColumnId): string => `_${id}`;

export const printQuery = (node: Operator, printing: Printing): string => new Printer(printing).select(node);

/** The tree with a template for each of its forms, which `print` makes. Undefined if one cannot be printed. */
export async function withTemplates(
  root: Operator,
  print: (forms: string[]) => Promise<(Template | undefined)[]>,
): Promise<Operator | undefined> {
  const holders = operatorsOf(root).flatMap((node) => [
    node,
    ...expressionsOf(node).flatMap((value) => termsOf(value)),
  ]);
  const forms = [
    ...new Set(holders.flatMap((holder) => ('form' in holder && typeof holder.form === 'string' ? holder.form : []))),
  ];
  const printed = forms.length > 0 ? await print(forms) : [];
  if (printed.includes(undefined)) return undefined;
  const templates = new Map<Form, Form | undefined>(forms.map((form, index) => [form, printed[index]]));
  const templateOf = (form: Form): Form => templates.get(form) ?? form;
  const within = (value: Expression): Expression =>
    replaceTerms(value, (term) =>
      term.kind === 'call' ? { ...term, form: templateOf(term.form), args: term.args.map(within) } : undefined,
    );
  return rewrite(root, (node) => {
    const spelled = mapExpressions(node, within);
    if (spelled.kind === 'opaque') return { ...spelled, form: templateOf(spelled.form), sketch: undefined };
    return spelled.kind === 'function' ? { ...spelled, form: templateOf(spelled.form) } : spelled;
  });
}

/** A SELECT has at least one item. */
const list = (items: readonly string[]): string => items.join(', ') || '1 as _';
const names = (ids: readonly ColumnId[]): string => ids.map(columnName).join(', ');

const fill = (form: Form, hole: (index: number) => string): string =>
  (form as Template).map((part) => (typeof part === 'string' ? part : hole(part))).join('');

class Printer {
  readonly #printing: Printing;
  #aliases = 0;

  constructor(printing: Printing) {
    this.#printing = printing;
  }

  select(node: Operator): string {
    const all = (): string[] => columnsOf(node).map(columnName);
    switch (node.kind) {
      case 'scan': {
        const items = node.columns.map(({ id, name }) => `${ident(name)} as ${columnName(id)}`);
        return `select ${list(items)} from ${this.#printing.sourceOf?.(node) ?? node.source} as ${this.#alias()}`;
      }
      case 'values': {
        const rows = node.rows.map((row) => `(${row.map((value) => this.#expression(value)).join(', ')})`);
        return `select ${list(all())} from (values ${rows.join(', ')}) as ${this.#alias()}(${names(node.columns)})`;
      }
      case 'function': {
        const items = node.columns.map(({ id, path }) => `${ident(...path)} as ${columnName(id)}`);
        return `select ${list(items)} from ${this.#filled(node)}`;
      }
      case 'project':
        return `select ${list(this.#items(node.items))}${this.#fromWhere(node.input)}`;
      case 'aggregate': {
        const sets = node.sets && `grouping sets (${node.sets.map((set) => `(${names(set)})`).join(', ')})`;
        const items = [...node.keys.map(columnName), ...this.#items(node.calls)];
        const by = sets ?? names(node.keys);
        return `select ${items.join(', ') || 'count(*) as _'}${this.#fromWhere(node.input)}${by && ` group by ${by}`}`;
      }
      case 'window':
        return `select ${list([...columnsOf(node.input).map(columnName), ...this.#items(node.calls)])}${this.#fromWhere(node.input)}`;
      case 'set': {
        const united = node.inputs
          .map((input) => `(${this.select(input)})`)
          .join(`\n${node.operator}${node.isAll ? ' all' : ''} `);
        return `select ${list(all())} from (${united}) as ${this.#alias()}(${names(node.columns) || '_'})`;
      }
      case 'top':
        return `select ${list(all())}${this.#fromWhere(node.input)}${this.#orderAndLimit(node)}`;
      case 'shared':
        return this.select(node.input);
      case 'opaque':
        return this.#opaque(node);
      case 'unknown':
        throw new Error(`${node.what} stands only in a sketch, which has no SQL`);
      default:
        return `select ${list(all())}${this.#fromWhere(node)}`;
    }
  }

  #alias(): string {
    return `t${++this.#aliases}`;
  }

  #items(items: readonly Computed[]): string[] {
    return items.map(({ id, value }) =>
      value.kind === 'column' && value.id === id ? columnName(id) : `${this.#expression(value)} as ${columnName(id)}`,
    );
  }

  #conditions(conditions: readonly Expression[]): string[] {
    return conditions.map((condition) => `(${this.#expression(condition)})`);
  }

  #fromWhere(root: Operator): string {
    const where: string[] = [];
    const sources = (node: Operator): string[] => {
      if (node.kind === 'product') return node.inputs.flatMap(sources);
      if (node.kind === 'filter') {
        const inner = sources(node.input);
        where.push(...this.#conditions(node.conditions));
        return inner;
      }
      if (node.kind !== 'join' || !this.#isExists(node)) return [this.#source(node)];
      const inner = sources(node.left);
      const matches = this.#fromWhere({ kind: 'filter', input: node.right, conditions: node.conditions });
      where.push(`${node.type === 'anti' ? 'not ' : ''}exists (select 1${matches})`);
      return inner;
    };
    const from = sources(root);
    return (
      (from.length > 0 ? `\nfrom ${from.join(', ')}` : '') + (where.length > 0 ? `\nwhere ${where.join(' and ')}` : '')
    );
  }

  #isExists({ type }: Join): boolean {
    return (type === 'semi' || type === 'anti') && !this.#printing.hasSemiJoins;
  }

  #source(node: Operator): string {
    if (node.kind !== 'join' || this.#isExists(node)) return `(${this.select(node)}) as ${this.#alias()}`;
    const right = `${readsFrom(node.right, node.left) ? 'lateral ' : ''}(${this.select(node.right)}) as ${this.#alias()}`;
    return `${this.#source(node.left)}\n${node.type} join ${right} on ${this.#conditions(node.conditions).join(' and ') || 'true'}`;
  }

  #orderAndLimit({ order, limit: { count, offset, mode } = {} }: Top): string {
    const sorted = order.map(({ value, direction }) => `${columnName(value)} ${direction}`).join(', ');
    const skipped = offset ? ` offset (${this.#expression(offset)})` : '';
    const most = count && `(${this.#expression(count)})`;
    const limited = !most
      ? skipped
      : mode === 'ties'
        ? `${skipped} fetch first ${most} rows with ties`
        : ` limit ${most}${mode ? ' %' : ''}${skipped}`;
    return (sorted && `\norder by ${sorted}`) + limited;
  }

  #opaque({ form, inputs, inputNames, columns }: Opaque): string {
    const aliases = inputs.map(() => `rowsmith_${this.#alias()}`);
    const ctes = inputs.map(
      (input, index) =>
        `${aliases[index]}(${idents(inputNames[index] ?? [])}) as not materialized (${this.select(input)})`,
    );
    const isNamed = columns.every(({ name }) => name !== undefined);
    const items = columns.map(({ id, name = '' }) =>
      isNamed ? `${ident(name)} as ${columnName(id)}` : columnName(id),
    );
    const source = `(${fill(form, (index) => aliases[index] as string)}) as ${this.#alias()}${isNamed ? '' : `(${items.join(', ')})`}`;
    return `${ctes.length > 0 ? `with ${ctes.join(',\n')}\n` : ''}select ${list(items)} from ${source}`;
  }

  #filled({ form, args }: { form: Form; args: readonly Expression[] }): string {
    return fill(form, (index) => `(${this.#expression(args[index] as Expression)})`);
  }

  #expression(value: Expression): string {
    switch (value.kind) {
      case 'column':
        return columnName(value.id);
      case 'local':
        return ident(...value.path);
      case 'constant':
        return value.type === 'text'
          ? literal(value.value)
          : value.type === 'parameter'
            ? `$${value.value}`
            : value.value;
      case 'call':
        return this.#filled(value);
      default: {
        const [tested] = value.args;
        const query = `(${this.select(value.query)})`;
        if (tested) return `(${this.#expression(tested)}) ${value.operator} ${value.mode} ${query}`;
        return value.mode === 'scalar' ? query : `${value.mode} ${query}`;
      }
    }
  }
}
