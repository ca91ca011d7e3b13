import { nodesOf, type SyntaxNode } from '../sql/parse.js';
import { argumentsOf, isNamed, merged, nodesAt, type Traced, textOf, UNKNOWN } from './expression.js';

/** The columns of a PIVOT or UNPIVOT, in DuckDB's order. */

export interface PivotInput {
  columns: readonly Traced[];
  trace(expression: SyntaxNode): Traced;
  /** The columns that a star or COLUMNS stands for. */
  expand(star: SyntaxNode): readonly Traced[] | undefined;
}

export function tracePivot(node: SyntaxNode, input: PivotInput): Traced[] | undefined {
  return node.unpivot_names ? unpivoted(node, input) : pivoted(node, input);
}

const namesIn = (expressions: readonly SyntaxNode[]): (string | undefined)[] =>
  expressions.flatMap((expression) => nodesOf(expression)).map((node) => node.column_names?.at(-1));

const otherThan = (columns: readonly Traced[], used: readonly (string | undefined)[]): Traced[] =>
  columns.filter((column) => !used.some((name) => isNamed(name, column.name)));

function pivoted(node: SyntaxNode, { columns, trace }: PivotInput): Traced[] {
  const [pivots, aggregates] = [nodesAt(node, 'pivots'), nodesAt(node, 'aggregates')];
  const choosers = pivots.flatMap((pivot) => nodesAt(pivot, 'pivot_expressions'));
  const groups =
    (node.groups as string[] | undefined)?.map(
      (name) => columns.find((column) => isNamed(column.name, name)) ?? UNKNOWN,
    ) ?? otherThan(columns, namesIn([...choosers, ...aggregates]));
  const labelOf = (entry: SyntaxNode): string | undefined => entry.alias ?? textOf(entry.star_expr as SyntaxNode);
  const cells = pivots.reduce<(string | undefined)[][]>(
    (found, pivot) => found.flatMap((labels) => nodesAt(pivot, 'entries').map((entry) => [...labels, labelOf(entry)])),
    [[]],
  );
  const values = cells.flatMap((labels) =>
    aggregates.map((aggregate) => {
      const parts = aggregate.alias || aggregates.length > 1 ? [...labels, aggregate.alias] : labels;
      // The columns that select a cell count as its origins, as those in an aggregate's FILTER do.
      return {
        ...merged([aggregate, ...choosers].map(trace)),
        name: parts.includes(undefined) ? undefined : parts.join('_'),
      };
    }),
  );
  return [...groups, ...values];
}

function unpivoted(node: SyntaxNode, { columns, trace, expand }: PivotInput): Traced[] | undefined {
  const [pivot = {}] = nodesAt(node, 'pivots');
  const valueNames = node.unpivot_names as string[];
  const used: (string | undefined)[] = [];
  const rows: Traced[][] = [];
  for (const entry of nodesAt(pivot, 'entries').map(({ star_expr }) => star_expr as SyntaxNode)) {
    if (entry.class === 'STAR') {
      const expanded = expand(entry);
      if (!expanded) return undefined;
      used.push(...expanded.map(({ name }) => name));
      rows.push(...expanded.map((column) => [column]));
    } else {
      if (nodesOf(entry).some((part) => part.class === 'STAR')) return undefined;
      used.push(...namesIn([entry]));
      rows.push((entry.function_name === 'row' ? argumentsOf(entry) : [entry]).map(trace));
    }
  }
  return [
    ...otherThan(columns, used),
    ...(pivot.unpivot_names as string[]).map((name) => ({ name, origins: [] })),
    ...valueNames.map((name, at) => ({ ...merged(rows.map((row) => row[at] ?? UNKNOWN)), name })),
  ];
}
