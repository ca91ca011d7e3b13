import { namesOf } from '../engine/frame/relation.js';
import { tokensOf, withoutComments } from '../engine/sql/lexer.js';
import type { ParsedSql } from '../sql/syntax.js';
import { partsOfKind } from '../sql/syntax.js';
import { folded } from '../support/names.js';
import type { Dialect } from '../warehouse/dialect.js';
import { tableLabel } from '../warehouse/interface.js';
import type { FunctionFacts, QuerySite, StoredObject } from '../warehouse/model-site.js';
import { digest, tableId } from '../warehouse/table-id.js';
import type { Call } from './analysis/expressions.js';
import { callsIn } from './analysis/expressions.js';
import type { Catalog } from './analysis/flatten.js';
import { isRowGenerator } from './analysis/plan-refresh.js';
import type { Words } from './analysis/words.js';
import { isKeyword, isName, isParentheses, isQuery, isSymbol, listItems, wordsOf } from './analysis/words.js';
import type { Model } from './model.js';
import { tableAt, tablesIn } from './model.js';

/** Finds all that a model's rows depend on, through views and functions. */

export interface Survey {
  /** The tables at the bottom of it, by id. */
  inputs: Map<string, StoredObject>;
  /** Why its rows may differ although no input that Rowsmith tracks does. */
  alwaysStale?: string;
  /** Whether that reason is a function or a word such as `now()`. */
  isVolatile: boolean;
  /** A hash of its query, and of the views and functions that it uses. */
  definition: string;
  /** Every name that those hold, in lower case. */
  names: Set<string>;
  catalog: Catalog;
}

/** Where a survey looks things up. A plan puts the tables that it foresees in front of the stored ones. */
export type Lookup = Pick<QuerySite, 'dialect' | 'objects' | 'functions'>;

const CLOCK_WORDS = new Set(
  'current_date current_time current_timestamp localtime localtimestamp current_user current_role session_user'.split(
    ' ',
  ),
);
/** PostgreSQL has these in its grammar, and not among its functions. */
const JSON_AGGREGATES = ['json_arrayagg', 'json_objectagg'];
const CLOCK_TEXT = /^'\s*(now|today|tomorrow|yesterday)\s*'$/i;

export async function surveyModel(lookup: Lookup, model: Model): Promise<Survey> {
  const { dialect } = lookup;
  const objects = new Map<string, StoredObject | undefined>();
  // Tracking would put triggers and records on production's tables.
  const reasons = model.environment ? ['an environment tracks no changes'] : [];
  const texts = [model.query.text];
  const tableFunctions: string[] = [];

  const follow = async (query: ParsedSql): Promise<void> => {
    tableFunctions.push(...partsOfKind(query.syntax, 'function').flatMap(({ names }) => names));
    const unseen = new Map(tablesIn(query, model.searchSchema).map((table) => [tableId(table, dialect), table]));
    for (const id of objects.keys()) unseen.delete(id);
    const found = await lookup.objects([...unseen.values()]);
    for (const [index, id] of [...unseen.keys()].entries()) objects.set(id, found[index]);
    for (const [index, table] of [...unseen.values()].entries()) {
      const { definition, isTrackable, isAmbiguous } = found[index] ?? {};
      if (isAmbiguous) reasons.push(`the warehouse does not show how the view ${tableLabel(table)} groups its joins`);
      if (definition !== undefined) {
        texts.push(definition);
        await dialect
          .parse(definition)
          .then(follow, () => reasons.push(`the view ${tableLabel(table)} cannot be analysed`));
      } else if (!isTrackable) reasons.push(`Rowsmith cannot track changes to ${tableLabel(table)}`);
    }
  };
  await follow(model.query);

  const levels = texts.flatMap((text) => allLevels(text, dialect));
  const { functions, volatile } = await followFunctions(lookup, levels, reasons, tableFunctions);
  const isUsers = (name: string): boolean =>
    functions.some((facts) => facts.name === name && facts.definition !== undefined);
  const outside = tableFunctions.find((name) => !isRowGenerator(name) && !isUsers(name));
  if (outside) reasons.push(`Rowsmith cannot track what ${outside}() reads`);

  const aggregates = withWrappers(functions, dialect, ({ name }) =>
    functions.some((facts) => facts.name === name && facts.isAggregate),
  );
  const windowed = withWrappers(functions, dialect, ({ window }) => window !== undefined);
  const tables = [...objects].flatMap(([id, object]) =>
    object?.isTrackable && object.definition === undefined ? [[id, object] as const] : [],
  );
  const definitions = functions.flatMap(({ name, definition }) => (definition ? [`${name} ${definition}`] : [])).sort();
  // DuckDB's catalog does not show a parameter's default.
  for (const { name, statement } of model.macros)
    if (isUsers(name)) definitions.push(withoutLayout(statement, dialect));
  return {
    inputs: new Map(tables),
    alwaysStale: volatile[0] ? `${volatile[0]} may differ from run to run` : reasons[0],
    isVolatile: volatile.length > 0,
    definition: digest([texts.map((text) => withoutLayout(text, dialect)), model.searchSchema, definitions]),
    names: new Set(
      levels
        .flat()
        .filter(isName)
        .map(({ text }) => folded(text)),
    ),
    catalog: {
      lexis: dialect.lexis,
      nameKey: dialect.nameKey,
      isAggregate: (name) =>
        aggregates.has(name) ||
        JSON_AGGREGATES.includes(name) ||
        functions.some((facts) => facts.name === name && facts.isAggregate),
      hidesWindow: (name) => windowed.has(name),
      relation(path) {
        const object = objects.get(tableId(tableAt(path, model.searchSchema), dialect));
        return object && { ...object, columns: namesOf(object.columns) };
      },
    },
  };
}

/** The same text for two spellings that differ only in comments and white space. */
export function withoutLayout(sql: string, { lexis }: Dialect): string {
  const tokens = tokensOf(withoutComments(sql, lexis), lexis);
  return tokens
    .map(({ kind, text }) => (kind === 'code' ? text.replace(/\s+/g, ' ') : text))
    .join('')
    .trim();
}

/** The facts of every function that is called, and of those that they call. Adds to `reasons` and `tableFunctions`. */
async function followFunctions(
  lookup: Lookup,
  first: readonly Words[],
  reasons: string[],
  tableFunctions: string[],
): Promise<{ functions: FunctionFacts[]; volatile: string[] }> {
  const volatile: string[] = [];
  const all: FunctionFacts[] = [];
  const asked = new Set<string>();
  for (let levels = first; levels.length > 0; ) {
    const clock = levels
      .flat()
      .find(({ kind, text }) =>
        kind === 'bare' ? CLOCK_WORDS.has(text) : kind === 'literal' && CLOCK_TEXT.test(text),
      );
    if (clock) volatile.push(clock.text);
    // The age between two given times is always the same.
    if (levels.flatMap(callsIn).some(({ name, args }) => name === 'age' && listItems(args).length < 2))
      volatile.push('age()');
    const names = calledNames(levels).filter((name) => !asked.has(name) && asked.add(name));
    const found = names.length > 0 ? await lookup.functions(names) : [];
    all.push(...found);
    levels = found.flatMap((facts) => {
      if (facts.isVolatile) volatile.push(`${facts.name}()`);
      const body = facts.body === undefined ? [] : allLevels(facts.body, lookup.dialect);
      const sources = body.flatMap((words) => sourcesIn(words));
      if (sources.some(({ isCall }) => !isCall)) reasons.push(`Rowsmith cannot track what ${facts.name}() reads`);
      tableFunctions.push(...sources.filter(({ isCall }) => isCall).map(({ name }) => name));
      return body;
    });
  }
  return { functions: all, volatile };
}

/** The macros whose expression has such a call, itself or through other macros. */
function withWrappers(
  functions: readonly FunctionFacts[],
  { lexis }: Dialect,
  isSuch: (call: Call) => boolean,
): Set<string> {
  const macros = functions.flatMap(({ name, body = '' }) => {
    const words = wordsOf(body, lexis);
    return isQuery(words) ? [] : [{ name, calls: callsIn(words) }];
  });
  const found = new Set<string>();
  for (let known = -1; known < found.size; ) {
    known = found.size;
    for (const { name, calls } of macros)
      if (calls.some((call) => isSuch(call) || found.has(call.name))) found.add(name);
  }
  return found;
}

const ENDS_FROM = ['select', 'where', 'group', 'having', 'window', 'qualify', 'order', 'limit'];

/** The tables and calls in each FROM at this level of a function's body. `isFrom` is for a join in parentheses. */
function sourcesIn(words: Words, isFrom = false): { name: string; isCall: boolean }[] {
  if (!isFrom && !words.some((word) => isKeyword(word, 'select')) && !isQuery(words)) return [];
  let isInFrom = isFrom;
  const starts = isFrom ? [0] : [];
  for (const [index, word] of words.entries()) {
    if (isSymbol(words[index - 1], '.')) continue;
    const opens = isKeyword(word, 'from', 'table', 'pivot', 'unpivot') && !isKeyword(words[index - 1], 'distinct');
    isInFrom = opens || (isInFrom && !isKeyword(word, ...ENDS_FROM));
    if (opens || isKeyword(word, 'join') || (isInFrom && isSymbol(word, ','))) starts.push(index + 1);
  }
  return starts.flatMap((start) => {
    let at = start + Number(isKeyword(words[start], 'lateral'));
    while (isSymbol(words[at + 1], '.')) at += 2;
    const word = words[at];
    if (isParentheses(word)) return isQuery(word.inner) ? [] : sourcesIn(word.inner, true);
    return word ? [{ name: folded(word.text), isCall: isParentheses(words[at + 1]) }] : [];
  });
}

const deepLevels = (words: Words): Words[] => [
  words,
  ...words.flatMap(({ inner }) => (inner.length > 0 ? deepLevels(inner) : [])),
];
const allLevels = (sql: string, { lexis }: Dialect): Words[] => deepLevels(wordsOf(sql, lexis));

function calledNames(levels: readonly Words[]): string[] {
  const names = levels.flatMap((words) =>
    words.filter((word, index) => isName(word) && isParentheses(words[index + 1])),
  );
  return [...new Set(names.map(({ text }) => folded(text)))];
}
