import { listsFiles } from '../../connectors/files/loaded-files.js';
import { hasRows } from '../../engine/duckdb/session.js';
import { findColumn } from '../../engine/frame/match-columns.js';
import type { Column } from '../../engine/frame/relation.js';
import { ExactNumber, parseJson } from '../../engine/json/text.js';
import { isInteger } from '../../engine/types/rules.js';
import { ident, literal } from '../../sql/quote.js';
import { folded } from '../../support/names.js';
import { type TableName, tableLabel } from '../interface.js';
import { deletePosition, type Position, readPositions, tablesFilledBy, writePosition } from '../metadata/positions.js';
import type { Transaction } from '../transaction.js';
import { hideFileNames } from './file-names.js';
import { type Erasure, goingRows, keptRows } from './rows.js';

/** A cursor over text, such as an email address, or over the key leaves a record's value in its source's position. */

/** Where a database's or an API's position has values of its cursor, and where a tap's has whatever it likes. */
const CURSOR_KEYS = ['value', 'pending', 'since'];
const TAP_STATE = 'state';

/** Unless it identifies a record, a number or a time says how far a source was read, and not whose row was there. */
const COUNTER = /^[-+\d\s:.TZ]*$/;
const INTEGER = /^-?\d+$/;

function cursorTexts(node: unknown, key = 'value', isInState = false): string[] {
  if (node === null || node === undefined || typeof node === 'boolean') return [];
  if (typeof node !== 'object' || node instanceof ExactNumber) {
    const text = node instanceof ExactNumber ? node.text : String(node);
    return isInState || CURSOR_KEYS.includes(key) ? [text] : [];
  }
  const { order, cursor, value } = node as Partial<Cursor> & { order?: { by?: string } };
  if (order?.by === 'number') return [];
  const texts = Object.entries(node).flatMap(([name, inner]) =>
    // Beside a value, `since` is only a step back from it.
    name === 'since' && value !== undefined && !isInState
      ? []
      : cursorTexts(inner, name, isInState || name === TAP_STATE),
  );
  // A database's position names its column, and so its numbers need no guessing.
  return typeof cursor === 'string' && !isInState ? texts.filter((text) => !COUNTER.test(text)) : texts;
}

/** The positions within one: itself, and under `for_each` that of each item. */
function parsed(value: string): unknown[] {
  try {
    const whole = parseJson(value);
    const items = Object.entries(whole ?? {}).filter(
      ([key, own]) => /^[\w-]{8,}:[\w:-]{8,}$/.test(key) && typeof own === 'string',
    );
    return items.length > 0 ? items.flatMap(([, own]) => parsed(own as string)) : [whole];
  } catch {
    // A plugin's position may be any text.
    return [value];
  }
}

/** What a database's position has of its cursor. A mirror has one for each table. */
interface Cursor {
  cursor: string;
  value?: string;
  pending?: { value: string };
  isNumber?: boolean;
  isMoved?: boolean;
}

/** One that was moved back tells of the key just below it. */
function valuesOf({ value, pending, isMoved }: Cursor): string[] {
  const below = isMoved && value && INTEGER.test(value) ? `${BigInt(value) - 1n}` : undefined;
  return [value, pending?.value, below].filter((text) => text !== undefined);
}

function cursorsOver(node: unknown, column: string): Cursor[] {
  if (typeof node !== 'object' || node === null) return [];
  const { cursor } = node as Partial<Cursor>;
  if (typeof cursor === 'string') return folded(cursor) === folded(column) ? [node as Cursor] : [];
  return Object.values(node).flatMap((inner) => cursorsOver(inner, column));
}

async function holdsText(
  transaction: Transaction,
  { value }: Position,
  erasure: Erasure,
  columns: readonly Column[],
  identifying: readonly Column[],
): Promise<boolean> {
  for (const text of new Set(parsed(value).flatMap((own) => cursorTexts(own)))) {
    const holders = INTEGER.test(text) ? identifying : COUNTER.test(text) ? [] : columns;
    const texts = holders.map(({ name }) => `cast(${ident('stored', name)} as text)`);
    if (texts.length === 0) continue;
    const isIn = (rows: string): Promise<boolean> =>
      hasRows(`select 1 ${rows} and ${literal(text)} in (${texts.join(', ')})`, transaction);
    if ((await isIn(goingRows(erasure))) && !(await isIn(keptRows(erasure)))) return true;
  }
  return false;
}

async function holdsKey(transaction: Transaction, position: Position, erasure: Erasure, key: Column): Promise<boolean> {
  const cursors = cursorsOver(parsed(position.value), key.name);
  const column = ident('stored', key.name);
  for (const value of cursors.flatMap(valuesOf)) {
    // Only the scratch database can try a cast.
    const going = await transaction.fetch(`select ${column} as erased ${goingRows(erasure)}`);
    const [found] = await transaction.scratch.rows<{ text: string }>(
      `select erased::varchar as text from (${going}) where erased = try_cast(${literal(value)} as ${key.type}) limit 1`,
    );
    if (found && !(await hasRows(`select 1 ${keptRows(erasure)} and ${column} = ${literal(found.text)}`, transaction)))
      return true;
  }
  return false;
}

/**
 * The position just above the highest key that stays, from which a query gives again only rows that the table lacks.
 * Undefined where the table does not show all that the source has delivered.
 */
async function movedBack(
  transaction: Transaction,
  position: Position,
  erasure: Erasure,
  key: Column,
): Promise<Position | undefined> {
  const last = JSON.parse(position.value) as Partial<Cursor>;
  const isDirect = tablesFilledBy(position).length === 1 && Object.keys(position.steps).length === 0;
  if (!isDirect || !isInteger(key.type) || !last.isNumber || !INTEGER.test(last.value ?? '')) return undefined;
  const [{ highest = null } = {}] = await transaction.rows<{ highest?: string | null }>(
    `select cast(max(${ident('stored', key.name)}) as text) as highest ${keptRows(erasure)}`,
  );
  if (highest === null || BigInt(highest) >= BigInt(last.value ?? '')) return undefined;
  const value = JSON.stringify({ ...last, value: `${BigInt(highest) + 1n}`, pending: undefined, isMoved: true });
  return { ...position, value };
}

/**
 * Clears each position that has filled `table` of a value which only the rows that are to go have. The root's erasure is
 * last, and `key` names the columns that identify its records. Returns the ids of the positions that had to be forgotten.
 */
export async function clearPositions(
  transaction: Transaction,
  table: TableName,
  erasures: readonly Erasure[],
  key: readonly string[],
): Promise<string[]> {
  const [label, erasure] = [folded(tableLabel(table)).replace(/__$/, ''), erasures.at(-1) as Erasure];
  const columns = (await transaction.columns(erasure[0])) ?? [];
  const identifying = [...new Set(key.flatMap((name) => findColumn(columns, name) ?? []))];
  const forgotten: string[] = [];
  for (const position of await readPositions(transaction)) {
    if (!tablesFilledBy(position).map(folded).includes(label)) continue;
    if (listsFiles(position.value)) {
      await hideFileNames(transaction, position, erasures);
      continue;
    }
    let held: Column | undefined;
    for (const column of identifying) if (await holdsKey(transaction, position, erasure, column)) held = column;
    if (!held && !(await holdsText(transaction, position, erasure, columns, identifying))) continue;
    const moved = held && (await movedBack(transaction, position, erasure, held));
    if (moved) await writePosition(transaction, moved);
    else {
      await deletePosition(transaction, position.id);
      forgotten.push(position.id);
    }
  }
  return forgotten;
}
