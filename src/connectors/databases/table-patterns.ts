import { ConfigError } from '../../support/errors.js';
import { escapeRegExp, suggest } from '../../support/messages.js';

/** Tables are chosen as `table` or `schema.table`, in which `*` stands for any text. */

export interface TableChoice {
  tables: readonly string[];
  except?: readonly string[];
}

export interface NamedTable {
  schema: string;
  name: string;
}

export const idOf = ({ schema, name }: NamedTable): string => JSON.stringify([schema, name]);

export const isPattern = (written: string): boolean => written.replace(/"[^"]*"/g, '').includes('*');

/** Whether a pattern names the end of a path. A part in double quotes is taken as it stands; any other, in any letter case. */
export function matchesPath(written: string, path: readonly string[]): boolean {
  const parts = written.match(/"(?:[^"]|"")*"|[^.]+/g) ?? [];
  return (
    parts.length <= path.length &&
    parts.every((part, index) => {
      const name = path[path.length - parts.length + index] as string;
      if (part.startsWith('"')) return part.slice(1, -1).replaceAll('""', '"') === name;
      return new RegExp(`^${part.split('*').map(escapeRegExp).join('.*')}$`, 'is').test(name);
    })
  );
}

export const matchesAny = (patterns: readonly string[] | undefined, { schema, name }: NamedTable): boolean =>
  (patterns ?? []).some((written) => matchesPath(written, [schema, name]));

/** The chosen tables. One that `isOptional` must be named outright, and a name that fits no table is an error. */
export function chooseTables<Table extends NamedTable & { isOptional?: boolean }>(
  all: readonly Table[],
  { tables, except }: TableChoice,
): Table[] {
  const named = tables.filter((written) => !isPattern(written));
  const chosen = all.filter(
    (table) => matchesAny(table.isOptional ? named : tables, table) && !matchesAny(except, table),
  );
  const unknown = named.find((written) => !all.some((table) => matchesAny([written], table)));
  if (unknown === undefined && chosen.length > 0) return chosen;
  const names = all.map(({ name }) => name);
  throw new ConfigError(`the source has no table ${unknown ?? `that fits ${tables.join(', ')}`}`, {
    hint: suggest(unknown ?? '', names) ?? 'Check tables and except, and that the user may see the tables.',
  });
}
