import { ident, literal } from '../sql/quote.js';
import type { TableName } from './interface.js';
import { tableSql } from './interface.js';

/** The roles that may use a table, by privilege. */
export type Grants = Readonly<Record<string, readonly string[] | undefined>>;

const roleSql = (role: string): string => (role.toLowerCase() === 'public' ? 'public' : ident(role));

/**
 * Brings a table from the `earlier` grants to these, and leaves alone any that someone else gave.
 */
export function grantStatements(table: TableName, grants: Grants = {}, earlier: Grants = {}, isNew = false): string[] {
  const pairs = (own: Grants, others: Grants): [string, string][] =>
    Object.entries(own).flatMap(([privilege, roles = []]) =>
      roles
        .filter((role) => !others[privilege]?.includes(role))
        .map((role): [string, string] => [privilege, roleSql(role)]),
    );
  const given = pairs(grants, isNew ? {} : earlier);
  return [
    ...pairs(earlier, grants).map(([privilege, role]) => `revoke ${privilege} on ${tableSql(table)} from ${role}`),
    ...given.map(([privilege, role]) => `grant ${privilege} on ${tableSql(table)} to ${role}`),
    ...[...new Set(given.map(([, role]) => role))].map((role) => usageStatement(table.schema, role)),
  ];
}

/** Models that are published at once would each update the schema's row, so it is granted only where it is lacking. */
function usageStatement(schema: string, role: string): string {
  const name = role === 'public' ? role : role.slice(1, -1).replaceAll('""', '"');
  const body = `begin
    if not has_schema_privilege(${literal(name)}, ${literal(schema)}, 'usage') then
      perform pg_advisory_xact_lock(hashtext('rowsmith usage'));
      grant usage on schema ${ident(schema)} to ${role};
    end if; end`;
  return `do ${literal(body)}`;
}
