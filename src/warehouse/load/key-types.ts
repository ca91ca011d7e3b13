import { hasRows } from '../../engine/duckdb/session.js';
import type { Relation } from '../../engine/frame/relation.js';
import { isInteger, isNumeric, TEXT, typeLabel } from '../../engine/types/rules.js';
import { ident, literal } from '../../sql/quote.js';
import { DataError } from '../../support/errors.js';
import { ANY_NUMBER, tableSql } from '../interface.js';
import type { Entry, Family } from '../metadata/managed-tables.js';
import type { Transaction } from '../transaction.js';
import { type Placement, storedValue } from './schema-evolution.js';

/**
 * A typed key has lost its source's formatting: 25/01/2024 is stored as 2024-01-25, and 1.5 perhaps as 1.50. Such keys
 * are compared with text keys as text, so one record could look like two. The stored keys are corrected if the batch
 * shows the formatting; otherwise the load is refused.
 */

/** SQL that finds a text key, as `text`, which shows that the two sides spell keys differently. */
type Search = (stored: string, incoming: string) => string;

const PLAIN_INTEGER = '0|-?[1-9][0-9]*';
const SHORTEST_NUMBER = `${PLAIN_INTEGER}|-?(0|[1-9][0-9]*)[.][0-9]*[1-9]`;
const PADDED_NUMBER = '-?[0-9]+[.][0-9]*0';
const NUMBER = String.raw`\s*[-+]?[\d.,\x{a0}\x{202f}]*\d[.]?([eE][-+]?\d+)?\s*`;

/** What a value of a type may have looked like at its source. */
const LOOKS: [type: RegExp, text: string][] = [
  [
    /^(DATE|TIMESTAMP)/,
    String.raw`\s*(\d{1,4}[-/. ](\d\d?|[a-z]{3,9})[-/. ]\d.*|[a-z]{3,9} \d\d?,? \d{4}.*|(19|20)\d{6})`,
  ],
  [/^TIME/, String.raw`\s*\d\d?:\d\d.*`],
  [/^BOOLEAN/, 'true|false|yes|no|[01tfyn]'],
  [/^UUID/, String.raw`\{?[\da-f]{8}(-?[\da-f]{4}){3}-?[\da-f]{12}\}?`],
];

const matches = (pattern: string): string => `regexp_full_match(text, ${literal(pattern)}, 'i')`;
const isAnyNumber = (type: string): boolean => isNumeric(type) || type === ANY_NUMBER;

const childrenOf = (family: Family): Entry[] => family.members.filter(({ kind, key }) => kind !== 'view' && key);

/** Makes sure that a batch finds the stored rows of its keys, in the root table and in its child tables. */
export async function alignKey(
  transaction: Transaction,
  family: Family,
  rows: Pick<Relation, 'sql' | 'key'>,
  placements: readonly Placement[],
): Promise<void> {
  const table = tableSql(family.storedIn(family.root));
  for (const [index, name] of rows.key.entries()) {
    const placement = placements.find(({ incoming }) => incoming.name === name) as Placement;
    const { incoming, stored, formerType } = placement;
    const isSettled = formerType === stored.type && (stored.type !== TEXT || incoming.type === TEXT);
    if (isSettled || incoming.untyped) continue;
    if (formerType && formerType !== stored.type) await widenChildren(transaction, family, index, placement);
    if (!(await hasRows(`select 1 from ${table}`, transaction))) continue;
    if (!formerType) {
      const label = family.label(family.root);
      throw new DataError(
        `the rows already in ${label} have no "${stored.name}", so the key would match none of them`,
        {
          hint: 'Nothing was changed. Add that column to the table and fill it in, or rebuild the table with --full-refresh.',
        },
      );
    }
    if (stored.type === TEXT) {
      const given = `(select distinct ${storedValue(placement)} as text from (${rows.sql}) where ${ident(name)} is not null)`;
      if (isAnyNumber(formerType) && !isInteger(formerType))
        await dropPadding(transaction, family, index, placement, given);
      await refuseRespelled(transaction, family, placement, formerType, given);
    }
  }
}

/** A child table that gets no rows from this batch must still agree with its parent. */
async function widenChildren(
  transaction: Transaction,
  family: Family,
  index: number,
  { incoming, stored }: Placement,
): Promise<void> {
  for (const entry of childrenOf(family)) {
    const table = family.storedIn(entry);
    const column = (await transaction.columns(table))?.find(({ name }) => name === entry.key?.[index]);
    if (!column || [stored.type, TEXT].includes(column.type)) continue;
    await transaction.changeType(table, column, stored.type, incoming.spelled);
    if (entry.kind === 'history') await transaction.showCurrent(family.table(entry));
  }
}

/** The distinct keys of the root table, as a query in the scratch database. */
async function storedKeys(transaction: Transaction, family: Family, name: string, condition = 'true'): Promise<string> {
  const keys = await transaction.fetch(`
    select distinct ${ident(name)} as "text" from ${tableSql(family.storedIn(family.root))}
    where ${ident(name)} is not null and ${condition}`);
  return `(${keys})`;
}

/** A number type pads 1.5 to 1.50, or 1 to 1.0. If the batch shows that its source does not, stored keys lose the zeros. */
async function dropPadding(
  transaction: Transaction,
  family: Family,
  index: number,
  { stored }: Placement,
  given: string,
): Promise<void> {
  if (await hasRows(`from ${given} where ${matches(PADDED_NUMBER)}`, transaction.scratch)) return;
  if (!(await hasRows(sameNumber(await storedKeys(transaction, family, stored.name), given), transaction.scratch)))
    return;
  for (const entry of [family.root, ...childrenOf(family)]) {
    const name = ident(entry === family.root ? stored.name : (entry.key?.[index] as string));
    await transaction.run(`
      update ${tableSql(family.storedIn(entry))} set ${name} = regexp_replace(${name}, '[.]?0+$', '')
      where ${name} ~ '^${PADDED_NUMBER}$'`);
  }
}

async function refuseRespelled(
  transaction: Transaction,
  family: Family,
  { incoming, stored }: Placement,
  formerType: string,
  given: string,
): Promise<void> {
  const widens = formerType !== TEXT;
  const searches = [
    ...(widens ? searchesAfterWidening(formerType) : []),
    ...(incoming.type === TEXT ? [] : searchesAmongText(incoming.type, Boolean(incoming.spelled))),
  ];
  if (searches.length === 0) return;
  // This runs on every load of integers into a text key, and there only the stored keys that are spelled oddly count.
  const isOdd = !widens && isInteger(incoming.type) ? `not ${ident(stored.name)} ~ '^(${PLAIN_INTEGER})$'` : undefined;
  const kept = await storedKeys(transaction, family, stored.name, isOdd);
  for (const search of searches) {
    const [found] = await transaction.scratch.rows<{ text: string }>(`${search(kept, given)} order by 1 limit 1`);
    if (!found) continue;
    const sides = `holds ${typeLabel(formerType)} and gets ${typeLabel(incoming.type)}`;
    throw new DataError(
      `the key "${stored.name}" of ${family.label(family.root)} ${sides}, and as text a key such as "${found.text}" might not match the same key on the other side`,
      {
        hint: `Nothing was changed. Declare "${incoming.name}" as ${typeLabel(formerType)} where it is read, and mend or reject the rows that do not fit; or load everything into a new table.`,
      },
    );
  }
}

function searchesAfterWidening(type: string): Search[] {
  if (isAnyNumber(type)) {
    // Leading zeros mark a code, which was never read as a number. Any other unusual format may have been.
    const isOdd = isInteger(type)
      ? matches(String.raw`-?\d{1,3}([.,\x{a0}\x{202f}]\d{3})+`)
      : `${matches(NUMBER)} and not ${matches(SHORTEST_NUMBER)} and not ${matches(String.raw`0\d+`)}`;
    const laterDoubles: Search = (stored, incoming) => `
      select text from (from ${stored} union all from ${incoming})
      where ${isOdd} and exists (from ${stored} except from ${incoming})`;
    return [sameNumber, laterDoubles];
  }
  const looks = LOOKS.find(([pattern]) => pattern.test(type))?.[1];
  if (!looks) return [];
  // With no such value in the batch, nothing shows how the source spells them. A UUID is seldom respelled.
  const unproven: Search = (stored, incoming) =>
    `select text from ${stored} where not exists (from ${incoming} where ${matches(looks)})`;
  return [(_, incoming) => respelled(incoming, type, looks), ...(type === 'UUID' ? [] : [unproven])];
}

function searchesAmongText(type: string, isSpelled: boolean): Search[] {
  if (isNumeric(type)) return [sameNumber];
  const looks = LOOKS.find(([pattern]) => pattern.test(type))?.[1];
  return looks && !isSpelled ? [(stored) => respelled(stored, type, looks)] : [];
}

/** Text that looks like a value of the type, and is not how that value is written. 0000-00-00 is no value at all. */
function respelled(keys: string, type: string, looks: string): string {
  const written = `try_cast(text as ${type})::varchar`;
  return `
    select text from ${keys}
    where ${matches(looks)} and text is distinct from ${written}
      and not (${written} is null and regexp_matches(text, '^\\d{4}-\\d\\d-\\d\\d( 00:00:00)?$'))`;
}

/** A key that only one side has, and that is the same number as one that only the other has, with either decimal mark. */
function sameNumber(stored: string, incoming: string): string {
  const number = (digits: string): string =>
    `coalesce(try_cast(${digits} as decimal(38, 12))::varchar, ltrim(${digits}, '0'))`;
  const readings = ["translate(text, ',\u00a0\u202f', '')", "replace(translate(text, '.\u00a0\u202f', ''), ',', '.')"];
  const only = (side: string, other: string): string => `
    select text, unnest([
      ${number(readings[0] as string)},
      if(regexp_matches(text, ',|^-?[1-9]\\d{0,2}(\\.\\d{3})+$'), ${number(readings[1] as string)}, null)
    ]) as number
    from (from ${side} except from ${other})
    where ${matches(NUMBER)}`;
  return `select given.text from (${only(incoming, stored)}) as given semi join (${only(stored, incoming)}) using (number)`;
}
