import { ident, literal } from '../../../sql/quote.js';
import { AccessError, ConfigError } from '../../../support/errors.js';
import type { Postgres } from '../connection.js';
import type { FollowedTable } from './followed-table.js';

/** The publication, which has the slot's name. One that Rowsmith did not make is read, and never altered. */

const OWN_COMMENT = 'Made by Rowsmith';
/** Earlier versions left no comment, but nobody else gives a publication such a name. */
const OWN_NAME = /^rowsmith_.*_[\da-f]{8}$/;

export interface Publication {
  isOwn: boolean;
  /** Changes whenever its options do, even if they are then set back. */
  revision: string;
  hasEveryOperation: boolean;
  /** The tables under whose names changes are sent, and whether all their rows and columns are. */
  tables: { oid: number; isWhole: boolean }[];
}

/** Filters on rows and columns came with PostgreSQL 15, so they are looked for by way of JSON. */
const PUBLISHED = `
  select c.oid, coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') is null as "isWhole"
  from pg_publication p
  cross join pg_get_publication_tables(p.pubname::text) as published
  join pg_class c on c.oid = published.relid
  left join pg_publication_rel r on r.prpubid = p.oid and r.prrelid = c.oid
  where p.pubname = $1`;

export async function findPublication(postgres: Postgres, name: string): Promise<Publication | undefined> {
  const [found] = await postgres.rows<{ comment: string | null; revision: string; hasEveryOperation: boolean }>(
    `select obj_description(oid, 'pg_publication') as comment, xmin::text as revision,
       pubinsert and pubupdate and pubdelete and pubtruncate as "hasEveryOperation"
     from pg_publication
     where pubname = $1`,
    [name],
  );
  if (!found) return undefined;
  const tables = await postgres.rows<{ oid: string; isWhole: boolean }>(PUBLISHED, [name]);
  return {
    ...found,
    isOwn: found.comment === OWN_COMMENT || OWN_NAME.test(name),
    tables: tables.map(({ oid, isWhole }) => ({ oid: Number(oid), isWhole })),
  };
}

/** Makes Rowsmith's own publication hold just these tables, and checks that any other holds them. */
export async function publishTables(postgres: Postgres, name: string, tables: readonly FollowedTable[]): Promise<void> {
  const list = (some: readonly FollowedTable[]): string => some.map(({ sql }) => sql).join(', ');
  const absentFrom = (publication?: Publication): FollowedTable[] =>
    tables.filter(({ oid }) => !publication?.tables.some((table) => table.oid === oid));
  const asOwner = (statement: string, more = ''): Promise<unknown> =>
    postgres.run(`${statement}; ${more}`).catch((error: unknown) => {
      throw error instanceof AccessError
        ? new AccessError(error.message, { hint: `Have the tables' owner run: ${statement};` })
        : error;
    });

  const found = await findPublication(postgres, name);
  if (found) refuseFilters(name, found, tables);
  if (!found) {
    await asOwner(
      `create publication ${ident(name)} for table ${list(tables)} with (publish_via_partition_root = true)`,
      `comment on publication ${ident(name)} is ${literal(OWN_COMMENT)}`,
    );
  } else if (found.isOwn && (absentFrom(found).length > 0 || found.tables.length !== tables.length)) {
    await asOwner(`alter publication ${ident(name)} set table ${list(tables)}`);
  }
  const absent = absentFrom(await findPublication(postgres, name));
  if (absent.length === 0) return;
  const addition = `Rowsmith alters only publications that it made. Choose another slot, or run: alter publication ${ident(name)} add table ${list(absent)};`;
  throw new ConfigError(`the publication ${name} does not send changes as those of ${absent[0]?.name}`, {
    hint: `${found?.isOwn === false ? `${addition} ` : ''}A partitioned table needs publish_via_partition_root = true, and its partitions cannot be followed beside it.`,
  });
}

function refuseFilters(name: string, publication: Publication, tables: readonly FollowedTable[]): void {
  const isFiltered = publication.tables.some(({ oid, isWhole }) => !isWhole && tables.some((own) => own.oid === oid));
  if (publication.hasEveryOperation && !isFiltered) return;
  throw new ConfigError(`the publication ${name} leaves out some changes, rows or columns`, {
    hint: 'Make it with no filters and with every operation, or choose another slot.',
  });
}

/** Takes a table out of Rowsmith's own publication. Returns whether it did. */
export async function unpublish(postgres: Postgres, name: string, oid: number, sql: string): Promise<boolean> {
  const found = await findPublication(postgres, name);
  if (!found?.isOwn || !found.tables.some((table) => table.oid === oid)) return false;
  await postgres.run(`alter publication ${ident(name)} drop table ${sql}`);
  return true;
}

export async function dropOwnPublication(postgres: Postgres, name: string): Promise<void> {
  if ((await findPublication(postgres, name))?.isOwn) await postgres.run(`drop publication ${ident(name)}`);
}
