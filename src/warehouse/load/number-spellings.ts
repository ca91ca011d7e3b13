import type { Column, Relation } from '../../engine/frame/relation.js';
import { TEXT } from '../../engine/types/rules.js';
import { ident } from '../../sql/quote.js';
import type { TableName } from '../interface.js';
import type { Transaction } from '../transaction.js';

/**
 * A number type pads 1.9 to 1.90, or 2 to 2.0. When its column becomes text, each stored number is spelled as the input
 * spells it, so that an unchanged value stays unchanged.
 */

const PLAIN_NUMBER = '^-?(0|[1-9][0-9]*)([.][0-9]+)?$';

const hasPoint = (text: string): string => `${text} ~ '^-?[0-9]+[.][0-9]+$'`;
const shortest = (text: string): string =>
  `case when ${hasPoint(text)} then regexp_replace(${text}, '[.]?0*$', '') else ${text} end`;

/** `stored` has just become text. */
export async function respellNumbers(
  transaction: Transaction,
  table: TableName,
  stored: Column,
  { sql }: Relation,
  incoming: Column,
): Promise<void> {
  const given = `
    select distinct text, ${shortest('text')} as number, length(split_part(text, '.', 2)) as scale
    from (select cast(${ident(incoming.name)} as text) as text from (${sql}))
    where text ~ '${PLAIN_NUMBER}'`;
  const [style] = await transaction.scratch.rows<{ scale: number | null }>(`
    select cast(if(bool_or(text <> number) and min(scale) = max(scale), max(scale), null) as integer) as scale
    from (${given}) having count(*) > 0`);
  // With nothing to go by, the numbers stay as the table showed them.
  if (!style) return;
  const { scale } = style;

  // A number that the input lacks is padded if all the input's are.
  const value = `stored.${ident(stored.name)}`;
  const [whole, decimals] = [`split_part(${value}, '.', 1)`, `rtrim(split_part(${value}, '.', 2), '0')`];
  const usual = scale
    ? `${whole} || '.' || rpad(${decimals}, cast(greatest(length(${decimals}), ${scale}) as integer), '0')`
    : shortest(value);
  const where = `${value} ~ '${PLAIN_NUMBER}' and ${value} <> ${usual}`;
  await transaction.update(table, new Map([[stored.name, usual]]), { where });

  const spellings = await transaction.stage({
    ...SPELLINGS,
    sql: `select number, min(text) as text from (${given}) group by number`,
  });
  await transaction.update(table, new Map([[stored.name, 'given.text']]), {
    from: `${spellings} as given`,
    where: `given.number = ${shortest(value)} and given.text <> ${value}`,
  });
}

const SPELLINGS: Omit<Relation, 'sql'> = {
  columns: ['number', 'text'].map((name) => ({ name, type: TEXT })),
  key: [],
  extent: 'snapshot',
};
