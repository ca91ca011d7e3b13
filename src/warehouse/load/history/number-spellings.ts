import type { Relation } from '../../../engine/frame/relation.js';
import { isInteger, isNumeric, TEXT } from '../../../engine/types/rules.js';
import { ident } from '../../../sql/quote.js';
import { ANY_NUMBER, type TableName } from '../../interface.js';
import type { Transaction } from '../../transaction.js';
import type { Placement } from '../schema-evolution.js';

/**
 * A number type pads 1.9 to 1.90, or 2 to 2.0. When its column becomes text, the input's 1.9 would pass for a change, so
 * the stored numbers that the input repeats get its spelling. The others stay as the table showed them.
 */

const PLAIN_NUMBER = '^-?(0|[1-9][0-9]*)([.][0-9]+)?$';

const shortest = (text: string): string =>
  `case when ${text} ~ '^-?[0-9]+[.][0-9]+$' then regexp_replace(${text}, '[.]?0*$', '') else ${text} end`;

const mayPad = (type = TEXT): boolean => type === ANY_NUMBER || (isNumeric(type) && !isInteger(type));

export async function respellNumbers(
  transaction: Transaction,
  table: TableName,
  { sql, key, source }: Relation,
  placements: readonly Placement[],
): Promise<void> {
  for (const { incoming, stored, formerType } of placements) {
    // A source database pads its decimals as the warehouse does, and keys are left to `alignKey`.
    if (stored.type !== TEXT || !mayPad(formerType) || source || key.includes(incoming.name)) continue;
    const spellings = await transaction.stage({
      sql: `
        select ${shortest('text')} as number, min(text) as text
        from (select cast(${ident(incoming.name)} as text) as text from (${sql}))
        where text ~ '${PLAIN_NUMBER}'
        group by number`,
      columns: ['number', 'text'].map((name) => ({ name, type: TEXT })),
      key: [],
      extent: 'snapshot',
    });
    const value = `stored.${ident(stored.name)}`;
    await transaction.update(table, new Map([[stored.name, 'given.text']]), {
      from: `${spellings} as given`,
      where: `given.number = ${shortest(value)} and given.text <> ${value}`,
    });
  }
}
