import { countRows, hasRows } from '../engine/duckdb/session.js';
import { namesOf } from '../engine/frame/relation.js';
import { bind } from '../sql/bind/query.js';
import { idsAfter, written } from '../sql/build.js';
import { printQuery, withTemplates } from '../sql/print.js';
import { ident } from '../sql/quote.js';
import { columnsOf } from '../sql/walk.js';
import type { Warehouse } from '../warehouse/interface.js';
import { tableSql } from '../warehouse/interface.js';
import type { QuerySite } from '../warehouse/model-site.js';
import type { NativeColumn } from '../warehouse/stored-object.js';
import { type ComparedRows, columnAt, unmatchedRows } from '../warehouse/unmatched-rows.js';
import { whyVolatile } from './analysis.js';
import { type Model, typedModel } from './model.js';
import { hiddenChoice, openChoices, tiedGroups } from './open-choices.js';
import { dropSorts } from './plan/rules/drop-sorts.js';
import { pruneColumns } from './plan/rules/prune-columns.js';
import { surveyModel } from './survey.js';

/** Compares a model's table with its query, from one state of the warehouse. */

export interface Verification {
  /** Why the two cannot be compared, or are not alike in their columns. */
  fault?: string;
  /** Why the query may give other rows each time. Rows that differ are a failure even so, but this may be their cause. */
  caveat?: string;
  /** The columns that were left out, since they may hold other values each time. */
  leftOut?: string[];
  /** Set if the query has several right results. Only what is the same in all of them was then compared. */
  choice?: string;
  /** Rows that the query gives and the table lacks, and the other way round. */
  missing: { count: number; examples: string[] };
  extra: { count: number; examples: string[] };
}

const NONE = { count: 0, examples: [] };

export function verifyModel(warehouse: Warehouse, declared: Model, examples: number): Promise<Verification> {
  return warehouse.rehearse(async (site) => {
    await site.searchIn(declared.searchSchema);
    const model = await typedModel(site, declared);
    const [stored] = await site.objects([model.table]);
    if (!stored) return { fault: 'it has not been built', missing: NONE, extra: NONE };
    const columns = await site.describe(model.query.text);
    const names = namesOf(columns);
    const storedNames = namesOf(await site.describe(`select * from ${tableSql(model.table)}`));
    if (names.join() !== storedNames.join())
      return {
        fault: `its columns are ${storedNames.join(', ')}, and its query's are ${names.join(', ')}`,
        missing: NONE,
        extra: NONE,
      };

    const wanted = await site.temporary(model.query.text);
    const compare = (some: readonly NativeColumn[]): Promise<Verification> =>
      difference(site, wanted.table, tableSql(model.table), some, examples);
    const whole = await compare(columns);
    if (whole.missing.count + whole.extra.count === 0) return whole;

    const survey = await surveyModel(site, model);
    const bound = bind(model.query.syntax, survey.catalog);
    // An untracked table is only read again at each run, and is no reason for a difference now.
    const why = whyVolatile(bound.operator, {
      untracked: new Map([...survey.untracked].filter(([key]) => key.endsWith('()'))),
    });
    const volatile = why?.startsWith('Rowsmith cannot track') ? undefined : why;
    const failed = (tie?: string): Verification => ({
      ...whole,
      caveat: volatile ?? (tie && `it has ${tie}, and so may have several right results`),
    });
    const hidden = hiddenChoice(bound.operator);
    // Which of some tied rows is chosen does not explain another number of rows.
    if (hidden) return failed(whole.missing.count === whole.extra.count ? hidden : undefined);
    const root =
      bound.open || survey.obstacle
        ? undefined
        : await withTemplates(pruneColumns(dropSorts(bound.operator)), site.dialect.printForms);
    const newId = idsAfter(bound.lastId);
    const choices =
      root &&
      (await openChoices(root, volatile !== undefined, (rows, keys, others) => {
        const identity = written(others, (names) =>
          site.dialect.identity(names.map((sql) => ({ sql, isExact: false }))),
        );
        return hasRows(printQuery(tiedGroups(rows, keys, identity, newId), site.dialect), site);
      }));
    if (!root || !choices?.settled) return failed(choices?.cause);
    const among = (ids: readonly number[]): NativeColumn[] =>
      columns.filter((_, index) => ids.includes(columnsOf(root)[index] ?? 0));
    const compared = among(choices.settled.flat());
    const leftOut = namesOf(columns.filter((column) => !compared.includes(column)));
    const terms = { choice: choices.cause, ...(volatile && { leftOut }) };
    for (const ids of choices.settled) {
      const part = await compare(among(ids));
      if (part.missing.count + part.extra.count > 0) return { ...part, ...terms };
    }
    return { missing: NONE, extra: NONE, caveat: volatile, ...terms };
  });
}

async function difference(
  site: QuerySite,
  wanted: string,
  stored: string,
  columns: readonly NativeColumn[],
  examples: number,
): Promise<Verification> {
  const names = columns.map(({ name }) => ident(name));
  const rowsOf = (source: string): ComparedRows => ({ source, values: names });
  // Rows that differ only in the last digits of a float are as good as the same.
  const likeness = site.dialect.identity(
    columns.map((one, index) => ({ sql: site.settled(columnAt(index), one), isExact: false })),
  );
  const { table } = await site.temporary(
    unmatchedRows(site.dialect, [rowsOf(stored), rowsOf(wanted)], [likeness], false),
  );
  const side = async (sign: number): Promise<Verification['missing']> => {
    const rows = `select ${names.map((name, index) => `${columnAt(index)} as ${name}`).join(', ') || '1 as "row"'} from ${table} where __sign = ${sign}`;
    return { count: await countRows(rows, site), examples: await site.lines(`${rows} limit ${examples}`) };
  };
  return { missing: await side(1), extra: await side(-1) };
}
