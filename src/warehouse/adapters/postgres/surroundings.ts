import { type Postgres, sessionSettings } from '../../../connectors/postgres/connection.js';
import { ident, literal } from '../../../sql/quote.js';
import { currentScope } from '../../../support/scope.js';
import { checkFormat } from '../../metadata/migrations.js';
import { digest } from '../../table-id.js';
import { HAS_PUBLICATIONS } from './replica-identity.js';
import { usualLockTimeout } from './waiting.js';

/** What every transaction sets, and what a run finds out once about the database and its role in it. */

/** A pooler lends each transaction another session, so nothing is set for longer. Compiling pays only for long statements. */
export function beginStatement(isolation: string, timeZone = currentScope().timeZone): string {
  return `
    begin isolation level ${isolation};
    ${sessionSettings('set local')};
    ${timeZone ? `set local timezone = ${literal(timeZone)};` : ''}
    set local jit = off; set local work_mem = '64MB'; ${usualLockTimeout()}`;
}

export interface Surroundings {
  format: number;
  recordSchemas: string[];
  /** Set for a role that may not write to `rowsmith`: the schema for its own records, which may not be there yet. */
  ownSchema?: string;
  hasPublications: boolean;
}

const OWN_SCHEMA = 'rowsmith_role_';

/** The tables in which a role records its environments. */
const OWN_TABLES = ['model', 'model_analysis', 'macro', 'owner'];

export async function surroundingsOf(postgres: Postgres, label: string): Promise<Surroundings> {
  const format = await checkFormat(postgres, label);
  const [found] = await postgres.rows<{
    role: string;
    may_write: boolean;
    schemas: string;
    has_publications: boolean;
  }>(`
    select current_user as role, ${HAS_PUBLICATIONS} as has_publications,
      ${format > 1 ? "has_table_privilege('rowsmith.model', 'insert')" : 'true'} as may_write,
      to_json(array(
        select nspname from pg_namespace as space join pg_class as class on relnamespace = space.oid
        where starts_with(nspname, '${OWN_SCHEMA}') and relname = 'model' and relkind = 'r' and not relrowsecurity
          and has_schema_privilege(space.oid, 'usage') and has_table_privilege(class.oid, 'select'))) as schemas`);
  const others = JSON.parse(found?.schemas ?? '[]') as string[];
  const ownSchema = found?.may_write ? undefined : `${OWN_SCHEMA}${digest(found?.role)}`;
  const recordSchemas = [...new Set([...others.filter((schema) => schema === ownSchema), 'rowsmith', ...others])];
  return { format, recordSchemas, ownSchema, hasPublications: found?.has_publications ?? false };
}

/** Lets a role that may only read production and create schemas build environments. */
export const ownSchemaStatements = (schema: string): string =>
  [
    `create schema if not exists ${ident(schema)}`,
    ...OWN_TABLES.flatMap((name) => [
      `create table if not exists ${ident(schema, name)} (like rowsmith.${name} including all)`,
      `alter table ${ident(schema, name)} replica identity full`,
    ]),
  ].join(';\n');
