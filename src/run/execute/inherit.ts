import { hasRows } from '../../engine/duckdb/session.js';
import type { Column, Relation } from '../../engine/frame/relation.js';
import { ident } from '../../sql/quote.js';
import type { Output } from '../graph/output.js';
import { entriesOf, mapOutput } from '../graph/output.js';

/** What a source says of its rows reaches the load, however the steps between rebuild them. */
export function inherit(inputs: readonly Output[], output: Output): Promise<Output> {
  const relations = inputs.flatMap(entriesOf).map(([, relation]) => relation);
  const ignoresConflicts = relations.some((relation) => relation.ignoresConflicts);
  const marksDeletes = relations.some((relation) => relation.marksDeletes);
  const absent = relations.flatMap(({ columns }) => columns.filter((column) => column.absent));
  return mapOutput(output, async (relation) => {
    const marked = absent.length > 0 ? await withAbsentMarked(relation, absent) : relation;
    return {
      ...marked,
      ...(marksDeletes && { marksDeletes }),
      ...(ignoresConflicts && { ignoresConflicts }),
      ...replacementIn(relations, relation),
    };
  });
}

/** The file column is followed through a rename. */
function replacementIn(inputs: readonly Relation[], { columns }: Relation): Pick<Relation, 'replaces'> {
  const all = inputs.flatMap(({ replaces }) => replaces ?? []);
  const name = all[0]?.column;
  if (name === undefined) return {};
  const renamed = columns.find(({ origins }) => origins?.length === 1 && origins[0]?.column === name);
  const column = columns.some((one) => one.name === name) ? name : (renamed?.name ?? name);
  return {
    replaces: {
      column,
      replaced: all.flatMap(({ replaced }) => replaced),
      given: all.flatMap(({ given }) => given),
      hasRereadFiles: all.some((one) => one.hasRereadFiles),
    },
  };
}

async function withAbsentMarked(relation: Relation, absent: readonly Column[]): Promise<Relation> {
  const sources = absent.flatMap(({ origins = [] }) => origins);
  const columns: Column[] = [];
  for (const column of relation.columns) {
    // Code that rebuilds rows leaves no trail, so there a column with no values stands for the one that is missing.
    const isAbsent = column.origins
      ? column.origins.some((origin) =>
          sources.some((one) => one.source === origin.source && one.column === origin.column),
        )
      : !(await hasRows(`from (${relation.sql}) where ${ident(column.name)} is not null`));
    columns.push(isAbsent ? { ...column, absent: true } : column);
  }
  return { ...relation, columns };
}
