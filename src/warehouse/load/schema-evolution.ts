import { hasRows } from '../../engine/duckdb/session.js';
import { matchColumns } from '../../engine/frame/match-columns.js';
import { type Column, commonType, namesOf, type Relation, type Values } from '../../engine/frame/relation.js';
import { changesValue, convert, isFloat, isInteger, isNumeric, TEXT, typeLabel } from '../../engine/types/rules.js';
import { ident, literal, literals } from '../../sql/quote.js';
import { DataError } from '../../support/errors.js';
import { counted } from '../../support/messages.js';
import { distinctNames } from '../../support/names.js';
import { warn } from '../../support/scope.js';
import type { Field } from '../../transform/nested/layout.js';
import { MAX_COLUMNS } from '../../transform/nested/split-tables.js';
import { warnOfRepeatedKeys } from '../adapters/postgres/jsonb.js';
import { ANY_NUMBER, type TableName, tableLabel, tableSql } from '../interface.js';
import { restoreAccess } from '../metadata/grants.js';
import { recordsOf } from '../metadata/managed-tables.js';
import type { Transaction } from '../transaction.js';

/** Schema evolution: a table gains columns and widens them, and never narrows or drops one by itself. */

/** An incoming column and the stored one that takes its values. */
export interface Placement {
  incoming: Column;
  stored: Column;
  /** The stored column's type before this load; unset if it is new. */
  formerType?: string;
}

interface NameRecord {
  source_key: string;
  column_name: string;
  untyped: boolean;
}

/** As JSON, so that a NUL in a key can be stored. */
const sourceKeyOf = (column: Column): string => JSON.stringify(column.spelling ?? column.name);

export interface Evolution {
  placements: Placement[];
  /** The stored columns that the input lacks. */
  absent: Column[];
  /** Whether the table was created or altered. */
  hasChanged: boolean;
}

export interface EvolveOptions {
  /** Columns that the caller fills itself. */
  own?: readonly string[];
  /** Whether the columns are the input's own, rather than taken out of nested values, so that there may be more. */
  isFlat?: boolean;
  /** Creates the table, if it is not a plain one. */
  create?(definitions: string[]): Promise<void>;
}

/** Creates or alters a table so that it holds `relation`, whose rows have a `__place`, exactly. */
export async function evolveTable(
  transaction: Transaction,
  table: TableName,
  relation: Relation,
  { own = [], isFlat, create }: EvolveOptions = {},
): Promise<Evolution> {
  const existing = (await transaction.columns(table))?.filter(({ name }) => !own.includes(name));
  if (!existing) await transaction.run(`delete from rowsmith.column_name where ${recordsOf(table)}`);
  const records = !existing
    ? []
    : await transaction.rows<NameRecord>(
        `select source_key, column_name, untyped from rowsmith.column_name where ${recordsOf(table)}`,
      );
  const recordOf = new Map(records.map((record) => [record.column_name, record]));
  const chosen = new Map(records.map((record) => [JSON.parse(record.source_key) as string, record.column_name]));
  const matches = matchColumns(relation.columns, existing ?? [], chosen);
  const fresh = relation.columns.filter((column) => !matches.has(column));
  await refuseTooWide(transaction, table, existing?.length ?? 0, { ...relation, columns: fresh }, isFlat);
  const taken = [...own, ...namesOf(existing ?? [])];
  const names = distinctNames(namesOf(fresh), {
    clean: transaction.columnName,
    taken,
    maxBytes: transaction.capabilities.maxNameBytes,
  });

  const placements: Placement[] = [];
  const definitions: string[] = [];
  for (const incoming of relation.columns) {
    const match = matches.get(incoming);
    const stored = match
      ? await widen(transaction, table, { ...match, untyped: recordOf.get(match.name)?.untyped }, relation, incoming)
      : { name: names.get(incoming.name) as string, type: transaction.storedType(incoming), untyped: incoming.untyped };
    if (!match) definitions.push(`${ident(stored.name)} ${transaction.typeSql(stored.type)}`);
    if (!match && stored.name !== incoming.name)
      warn(`"${incoming.name}" is stored as column "${stored.name}" of ${tableLabel(table)}`);
    if (transaction.capabilities.dropsRepeatedJsonKeys && stored.type === 'JSON' && incoming.type === 'JSON')
      await warnOfRepeatedKeys(transaction.scratch, relation.sql, incoming);
    if (match?.type === TEXT && stored.type === TEXT && !stored.untyped && relation.rows !== 0)
      warnOfNarrower(transaction, table, { incoming, stored }, own.length > 0);
    placements.push({ incoming, stored, formerType: match?.type });
  }
  if (existing) {
    if (definitions.length > 0) await transaction.addColumns(table, definitions);
    await transaction.makeRoom(table, asStored(relation, placements));
  } else {
    await createSchema(transaction, table.schema);
    await (create?.(definitions) ?? transaction.run(`create table ${tableSql(table)} (${definitions.join(', ')})`));
    await restoreAccess(transaction, [table]);
  }
  await recordNames(transaction, table, placements, records);

  const used = new Set(matches.values());
  const spellingOf = ({ name }: Column): string | undefined =>
    JSON.parse(recordOf.get(name)?.source_key ?? '""') || undefined;
  const absent = (existing ?? [])
    .filter((column) => !used.has(column))
    .map((column) => ({ ...column, spelling: spellingOf(column) }));
  const hasChanged =
    !existing || placements.some(({ incoming, stored }) => matches.get(incoming)?.type !== stored.type);
  return { placements, absent, hasChanged };
}

/** A column stays text after the values that made it text have gone, and would silently sort and sum as text. */
function warnOfNarrower(
  transaction: Transaction,
  table: TableName,
  { incoming, stored }: Placement,
  isHistory: boolean,
): void {
  const isNarrower = isNumeric(incoming.type) || /^(BOOLEAN|DATE|TIME|UUID)/.test(incoming.type);
  if (!isNarrower || incoming.untyped || transaction.storedType(incoming) === TEXT) return;
  const [label, kind] = [tableLabel(table), typeLabel(incoming.type)];
  const spelling = incoming.spelled || isInteger(incoming.type) ? '' : ', which may not be spelled as at their source';
  const reset = isHistory
    ? `run: alter table ${label} alter column ${ident(stored.name)} type ${kind}`
    : 'rebuild the table with --full-refresh';
  warn(
    `column "${stored.name}" of ${label} is text and gets ${kind} values${spelling}. If text is meant, declare it as text where it is read; if not, ${reset}`,
  );
}

/** PostgreSQL would ask for the right to create schemas even if this one exists. */
export async function createSchema(transaction: Transaction, schema: string): Promise<void> {
  const found = `
    select 1 from information_schema.schemata
    where catalog_name = current_database() and schema_name = ${literal(schema)}`;
  if (!(await hasRows(found, transaction))) await transaction.run(`create schema if not exists ${ident(schema)}`);
}

async function refuseTooWide(
  { scratch, capabilities }: Transaction,
  table: TableName,
  stored: number,
  { sql, columns }: Relation,
  isFlat = false,
): Promise<void> {
  const maxColumns = isFlat ? capabilities.maxColumns : MAX_COLUMNS;
  const room = Math.max(0, maxColumns - stored);
  if (columns.length <= room) return;
  // Columns come in the order in which they were first seen.
  const { name } = columns[room] as Column;
  const [first] = await scratch.rows<{ place: string | null }>(
    `select min(__place) as place from (${sql}) where ${ident(name)} is not null`,
  );
  const width = `${tableLabel(table)} would have ${counted(stored + columns.length, 'column')}`;
  const culprit = `"${name}"${first?.place ? `, in record ${first.place}` : ''}`;
  throw new DataError(`${width}, and the limit is ${maxColumns}; the first beyond it is ${culprit}`, {
    hint: 'Leave some columns out, or keep a nested object with many keys as JSON.',
  });
}

async function widen(
  transaction: Transaction,
  table: TableName,
  stored: Column,
  relation: Relation,
  incoming: Column,
): Promise<Column> {
  if (incoming.untyped) return stored;
  // A user may have filled the column since it was noted as empty.
  const untyped =
    stored.untyped &&
    !(await hasRows(`select 1 from ${tableSql(table)} where ${ident(stored.name)} is not null`, transaction));
  if (stored.type === TEXT && !untyped) return { ...stored, untyped };
  const requestedType = transaction.storedType(incoming);
  const value = incoming.spelled ? `cast(${ident(incoming.name)} as ${incoming.type})` : ident(incoming.name);
  const storedValues: Values = {
    column: { ...stored, untyped },
    wouldChange: (type) => transaction.wouldChange(table, stored, type),
  };
  const incomingValues: Values = {
    column: { ...incoming, type: requestedType },
    wouldChange: (type) =>
      hasRows(`from (${relation.sql}) where ${changesValue(value, incoming.type, type)}`, transaction.scratch),
  };
  const type = untyped ? requestedType : await widerType(transaction, storedValues, incomingValues);
  if (type !== stored.type) {
    if (type === TEXT && !untyped)
      warn(`column "${stored.name}" of ${tableLabel(table)} widens from ${typeLabel(stored.type)} to text`);
    await transaction.changeType(table, stored, type, incoming.spelled);
  }
  return { name: stored.name, type };
}

/** The one widening rule, except that numbers need not become text where the warehouse has a type for any number. */
async function widerType(transaction: Transaction, stored: Values, incoming: Values): Promise<string> {
  const types = [stored.column.type, incoming.column.type];
  const areNumbers =
    transaction.capabilities.hasUnboundedNumbers && types.every((type) => type === ANY_NUMBER || isNumeric(type));
  if (!areNumbers || types.every(isInteger) || types.every(isFloat)) return commonType([stored, incoming]);
  const { type, numeric } = incoming.column;
  // A user's own float column stays one while it holds what comes, as on DuckDB.
  if (stored.column.type === 'DOUBLE' && !numeric && !(await incoming.wouldChange('DOUBLE'))) return 'DOUBLE';
  return isInteger(stored.column.type) && isFloat(type) && !(await stored.wouldChange(type)) ? type : ANY_NUMBER;
}

/** SQL, in the scratch database, for an incoming value as its column stores it. */
export function storedValue({ incoming, stored }: Placement): string {
  const name = ident(incoming.name);
  if (incoming.untyped) return nullOf(stored);
  if (stored.type === ANY_NUMBER) return name;
  return incoming.spelled ? `cast(${name} as ${stored.type})` : convert(name, incoming.type, stored.type);
}

const nullOf = ({ type }: Column): string => `cast(null as ${type})`;

/** The rows under their stored names and types, with nulls for `absent`, and with the columns of `extra`. */
export function asStored(
  relation: Pick<Relation, 'sql'>,
  placements: readonly Placement[],
  absent: readonly Column[] = [],
  extra: readonly Field[] = [],
): Relation {
  const fields = [
    ...extra,
    ...placements.map((placement) => ({ ...placement.stored, sql: storedValue(placement) })),
    ...absent.map((column) => ({ ...column, sql: nullOf(column) })),
  ];
  const items = fields.map(({ sql, name }) => `${sql} as ${ident(name)}`);
  return { sql: `select ${items.join(', ')} from (${relation.sql})`, columns: fields, key: [], extent: 'snapshot' };
}

async function recordNames(
  transaction: Transaction,
  table: TableName,
  placements: readonly Placement[],
  records: readonly NameRecord[],
): Promise<void> {
  const known = new Map(records.map((record) => [record.source_key, record]));
  const changed = placements.filter(({ incoming, stored }) => {
    const record = known.get(sourceKeyOf(incoming));
    return record?.column_name !== stored.name || record.untyped !== Boolean(stored.untyped);
  });
  if (changed.length === 0) return;
  const keys = changed.map(({ incoming }) => sourceKeyOf(incoming));
  const values = changed.map(
    ({ incoming, stored }) =>
      `(${literals([table.schema, table.name, sourceKeyOf(incoming), stored.name])}, ${Boolean(stored.untyped)})`,
  );
  if (records.length > 0)
    await transaction.run(
      `delete from rowsmith.column_name where ${recordsOf(table)} and source_key in (${literals(keys)})`,
    );
  await transaction.run(`insert into rowsmith.column_name values ${values.join(', ')}`);
}
