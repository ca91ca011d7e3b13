import { withNamesHidden } from '../../connectors/files/loaded-files.js';
import { ident } from '../../sql/quote.js';
import { type Position, writePosition } from '../metadata/positions.js';
import type { Transaction } from '../transaction.js';
import { type Erasure, goingRows } from './rows.js';

/** A file may be named after a person, and the position of a landing folder has the names of its files. */

const wordsOf = (text: string): string[] =>
  (text.normalize('NFC').match(/\p{Lu}+(?!\p{Ll})|\p{Lu}?[\p{Ll}\p{Lo}\p{M}]+|\p{N}+/gu) ?? []).map((word) =>
    word.toLowerCase(),
  );

/** A name is no longer than this. */
const LONGEST_VALUE = 1024;

async function goingValues(transaction: Transaction, erasures: readonly Erasure[]): Promise<Set<string>> {
  const values = new Set<string>();
  for (const erasure of erasures) {
    const columns = (await transaction.columns(erasure[0])) ?? [];
    const texts = columns.map(({ name }, index) => `cast(${ident('stored', name)} as text) as value_${index}`);
    for (const row of await transaction.rows<object>(`select ${texts.join(', ')} ${goingRows(erasure)}`))
      for (const value of Object.values(row) as (string | null)[])
        if (value && value.length <= LONGEST_VALUE) values.add(wordsOf(value).join(''));
  }
  return values;
}

/** Leaves only a salted hash of each name that spells a value of the rows that are to go, as `ann-lee.csv` does `Ann Lee`. */
export async function hideFileNames(
  transaction: Transaction,
  position: Position,
  erasures: readonly Erasure[],
): Promise<void> {
  const values = await goingValues(transaction, erasures);
  const spellsOne = (name: string): boolean => {
    const words = wordsOf(name);
    return words.some((_, start) =>
      words.some((_, end) => end >= start && values.has(words.slice(start, end + 1).join(''))),
    );
  };
  await writePosition(transaction, { ...position, value: withNamesHidden(position.value, spellsOne) });
}
