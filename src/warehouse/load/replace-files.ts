import { hasRows } from '../../engine/duckdb/session.js';
import { findColumn } from '../../engine/frame/match-columns.js';
import { columnNamed, type FileReplacement, type Relation } from '../../engine/frame/relation.js';
import { ident, literal, literals } from '../../sql/quote.js';
import { DataError } from '../../support/errors.js';
import { someOf } from '../../support/messages.js';
import { warn } from '../../support/scope.js';
import type { Family } from '../metadata/managed-tables.js';
import type { Transaction } from '../transaction.js';
import { deleteWithChildren } from './delete-records.js';
import type { LoadMode } from './modes.js';
import { columnFor, type Rows } from './prepare-rows.js';
import type { Placement } from './schema-evolution.js';

/** A file that has changed replaces its own rows, which are found by the column that names each row's file. */

/** SQL that is true for the rows of these files. A row from a zip archive has the archive's name, then its member's. */
export function isFrom(column: string, files: readonly string[]): string {
  const inside = files.map((file) => `starts_with(${column}, ${literal(`${file}/`)})`);
  return `(${[`${column} in (${literals(files)})`, ...inside].join(' or ')})`;
}

/** The replacement that a load can carry out. One that cannot would double rows, or keep those that are gone. */
export async function usableReplacement(
  input: Relation,
  mode: LoadMode,
  table: string,
  force = false,
): Promise<FileReplacement | undefined> {
  const { replaces } = input;
  if (!replaces?.replaced.length) return undefined;
  const column = findColumn(input.columns, replaces.column);
  const isIntact =
    input.columns.length === 0 ||
    (column &&
      !(await hasRows(`
        from (select distinct cast(${ident(column.name)} as varchar) as file from (${input.sql}))
        where not exists (
          from unnest([${literals(replaces.given)}]) as given (name)
          where file = name or starts_with(file, name || '/')
        )`)));
  if (isIntact) return replaces;
  const changed = `${someOf(replaces.replaced)} has changed`;
  if (mode === 'append' || !force)
    throw new DataError(
      `${changed}, but "${replaces.column}" does not reach ${table} as it was read, so its earlier rows cannot be found`,
      {
        hint: `Keep that column through the steps between, and run with --full-refresh.${mode === 'append' ? '' : ' Or add --force, to keep any record that the file no longer has.'}`,
      },
    );
  warn(`${changed}; ${table} takes its rows by key, and keeps any that the file no longer has`);
  return undefined;
}

/** Deletes the stored rows of the changed files, and their rows in child tables. Returns how many of the former. */
export async function deleteReplacedRows(
  transaction: Transaction,
  family: Family,
  rows: Rows,
  placements: readonly Placement[],
  { column, replaced }: FileReplacement,
): Promise<number> {
  const table = family.table(family.root);
  const parent = { columns: (await transaction.columns(table)) ?? [] };
  const incoming = rows.columns.length > 0 ? columnFor(rows, column).name : column;
  const name =
    placements.find((placement) => placement.incoming.name === incoming)?.stored.name ??
    columnNamed(parent, column).name;
  return deleteWithChildren(transaction, family, isFrom(ident('stored', name), replaced), rows.key);
}
