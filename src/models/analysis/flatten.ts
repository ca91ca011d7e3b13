import type { Lexis } from '../../engine/sql/lexer.js';
import type { TableName } from '../../warehouse/interface.js';
import { tableSql } from '../../warehouse/interface.js';
import type { Query } from './clauses.js';
import { itemsOf, readClauses } from './clauses.js';
import type { Binding } from './names.js';
import type { Replacement, Word, Words } from './words.js';
import { isName, isSymbol, NotIncremental, spanOf, textOf, wordsOf } from './words.js';

/** What the analysis needs to know of a warehouse. It is plain data and lookups, so that the analysis is pure. */
export interface Catalog {
  lexis: Lexis;
  /** The same text for any two spellings of one name. */
  nameKey(name: string): string;
  /** `path` has had its names without quotes put in lower case. */
  relation(path: readonly string[]): CatalogRelation | undefined;
  isAggregate(name: string): boolean;
  /** Whether it is a macro that stands for a window function. */
  hidesWindow(name: string): boolean;
}

export interface CatalogRelation {
  table: TableName;
  columns: Binding['columns'];
  /** The query of a view. */
  definition?: string;
}

/** A CTE that is read twice is written out twice, so a chain of them can grow without bound. */
const MAX_LENGTH = 1_000_000;

export const parse = (sql: string, { lexis }: Catalog): Query => readClauses(wordsOf(sql, lexis));

/**
 * The same query with its CTEs and views written out where they are read, every table named in full and given an
 * alias, and UNION as DISTINCT over UNION ALL.
 */
export function flatten(sql: string, catalog: Catalog, isNested = false): string {
  const words = wordsOf(sql, catalog.lexis);
  const shortened = withoutSchemas(words, catalog);
  const top = readClauses(words);
  let unnamed = 0;

  const write = (query: Query, outer: ReadonlyMap<string, string>): string => {
    const ctes = new Map(outer);
    for (const { name, columns, query: body } of query.ctes) {
      const text = write(body, ctes);
      ctes.set(catalog.nameKey(name.text), columns ? `select * from (${text}) as cte${textOf(sql, columns)}` : text);
    }
    if (query.kind === 'union') {
      const all = query.branches.map((branch) => `(${write(branch, ctes)})`).join(' union all ');
      const order = query.order && (query !== top || isNested) ? ` ${textOf(sql, query.order)}` : '';
      return `${query.isAll ? all : `select distinct * from (${all}) as united`}${order}`;
    }
    const replacements = [...shortened];
    if (query.kind === 'select') {
      for (const [group, inner] of query.subqueries)
        replacements.push({ ...spanOf([group]), text: `(${write(inner, ctes)})` });
      for (const item of itemsOf(query.from)) {
        if (item.kind === 'function') continue;
        const name = item.kind === 'table' ? textOf(sql, item.path.at(-1) as Word) : `unnamed_${++unnamed}`;
        const source = item.kind === 'table' ? sourceOf(item.path, ctes) : `(${write(item.query, ctes)})`;
        replacements.push({ start: item.start, end: item.end, text: item.alias ? source : `${source} as ${name}` });
      }
    }
    const text = textOf(sql, { start: query.bodyStart, end: query.end }, replacements);
    if (text.length > MAX_LENGTH) throw new NotIncremental('CTEs or views that are read too many times over');
    return text;
  };

  const sourceOf = (path: Words, ctes: ReadonlyMap<string, string>): string => {
    const names = path.map(({ text }) => text);
    const cte = names.length === 1 ? ctes.get(catalog.nameKey(names.join())) : undefined;
    if (cte !== undefined) return `(${cte})`;
    const relation = catalog.relation(names);
    if (!relation) throw new NotIncremental(`${names.join('.')}, which is not a table of the warehouse`);
    if (relation.definition === undefined) return tableSql(relation.table);
    return `(${flatten(relation.definition, catalog, true)})`;
  };

  return write(top, new Map());
}

/** Once a table has an alias, `schema.table.column` no longer finds it. */
function withoutSchemas(words: Words, catalog: Catalog): Replacement[] {
  return words.flatMap((word, index) => {
    const [dot, table, next] = words.slice(index + 1, index + 4);
    const isQualified = isName(word) && isSymbol(dot, '.') && isName(table) && isSymbol(next, '.');
    if (isQualified && catalog.relation([word.text, table.text]))
      return [{ start: word.start, end: table.start, text: '' }];
    return withoutSchemas(word.inner, catalog);
  });
}
