import type { Queryable } from '../../engine/duckdb/session.js';
import { ident, literal, literals } from '../../sql/quote.js';
import { ConfigError } from '../../support/errors.js';
import { folded } from '../../support/names.js';
import type { Claimant, Home, Owner } from '../../support/owner.js';
import { describeOwner } from '../../support/owner.js';
import { currentScope } from '../../support/scope.js';
import type { TableName } from '../interface.js';
import { tableLabel } from '../interface.js';

/** Who made each table and macro. Any number of loads may fill a table, but nothing replaces what another owner made. */

export type OwnedKind = 'load' | 'model' | 'macro';

export interface Ownership extends Owner {
  kind: OwnedKind;
  /** `schema.table` or a macro's name, in lower case. */
  name: string;
  /** A hash of a model's or a macro's text, or a load's key as JSON. */
  definition: string;
}

export interface OwnerRow {
  project: string;
  step: string;
  home: string;
}

export const ownerValues = ({ project, step, home }: Owner): string[] => [project, step, JSON.stringify(home) ?? ''];

export const withHome = <Row extends OwnerRow>(row: Row): Omit<Row, 'home'> & Owner => ({
  ...row,
  home: row.home ? (JSON.parse(row.home) as Home) : undefined,
});

/** A role that may not write to `rowsmith` keeps its records in a schema of its own. */
type Records = Queryable & { recordSchemas?: readonly string[] };

export const ownerTable = ({ recordSchemas }: Records): string => ident(recordSchemas?.[0] ?? 'rowsmith', 'owner');

const kindsBeside = (kind: OwnedKind): string => `kind ${kind === 'macro' ? '=' : '<>'} 'macro'`;

/** The owners of one table or macro, or of all of them. */
export async function readOwners(database: Records, kind: OwnedKind, name?: string): Promise<Ownership[]> {
  const rows = await database.rows<OwnerRow & Omit<Ownership, 'home'>>(`
    select * from ${ownerTable(database)}
    where ${kindsBeside(kind)}${name === undefined ? '' : ` and name = ${literal(folded(name))}`}
    order by name, project, step`);
  return rows.map(withHome);
}

/** Makes `owner` the only owner of a table or a macro. */
export async function handOver(database: Records, owner: Ownership): Promise<void> {
  await database.run(
    `delete from ${ownerTable(database)} where ${kindsBeside(owner.kind)} and name = ${literal(owner.name)}`,
  );
  await record(database, owner, []);
}

export async function forgetOwners(database: Records, owners: readonly Ownership[]): Promise<void> {
  for (const { kind, name, project, step } of owners)
    await database.run(
      `delete from ${ownerTable(database)} where (kind, name, project, step) = (${literals([kind, name, project, step])})`,
    );
}

const valuesOf = (one: Ownership): string => literals([one.kind, one.name, ...ownerValues(one), one.definition]);

/** Writes nothing if `earlier` says the same already, as it does on most runs. */
async function record(database: Records, owner: Ownership, earlier: readonly Ownership[]): Promise<void> {
  if (earlier.map(valuesOf).join() === valuesOf(owner)) return;
  await forgetOwners(database, earlier);
  await database.run(`
    insert into ${ownerTable(database)} values (${valuesOf(owner)})
    on conflict (kind, name, project, step) do update set home = excluded.home, definition = excluded.definition`);
}

/** Records that the running step fills a table, and by which key. */
export async function noteLoad(database: Records, table: string, key: readonly string[]): Promise<void> {
  const { owner } = currentScope();
  if (!owner) return;
  const earlier = (await readOwners(database, 'load', table)).filter(
    (other) => other.kind === 'load' && owner.isSameStep(other),
  );
  await record(database, { ...owner, kind: 'load', name: folded(table), definition: JSON.stringify(key) }, earlier);
}

interface Claim {
  /** Owners with the same definition share the thing, since neither changes it for the other. */
  definition: string;
  exists: boolean;
  /** Whether it may replace one that has no owner on record. */
  replacesUnowned?: boolean;
  /** It is known that no owner is on record, and that nobody else can write meanwhile. */
  isUnclaimed?: boolean;
}

/** Throws unless the running step may build this table, and records that it does. */
export function claimModelTable(database: Records, table: TableName, claim: Claim): Promise<void> {
  return claimFor(database, 'model', tableLabel(table), claim);
}

/** Throws unless the running project may define this macro, and records that it does. */
export function claimMacro(database: Records, name: string, claim: Claim): Promise<void> {
  return claimFor(database, 'macro', name, claim);
}

async function claimFor(database: Records, kind: OwnedKind, label: string, claim: Claim): Promise<void> {
  const { owner: claimant } = currentScope();
  if (!claimant) return;
  const { definition, exists, replacesUnowned, isUnclaimed } = claim;
  const owner = { ...claimant, step: kind === 'macro' ? '' : claimant.step, kind, name: folded(label), definition };
  if (isUnclaimed && !exists)
    return void (await database.run(`insert into ${ownerTable(database)} values (${valuesOf(owner)})`));
  const owners = await readOwners(database, kind, label);
  // Format 2 did not record whose a macro was, so it goes to the first project that defines it.
  const isOwn = (other: Ownership): boolean =>
    other.kind === kind && (other.project === '' || claimant.isSameProject(other));
  const rival = owners.find((other) => !isOwn(other) && (other.kind !== kind || other.definition !== definition));
  if (exists && (rival || (owners.length === 0 && !replacesUnowned))) throw refusal(claimant, kind, label, rival);
  await record(database, owner, exists ? owners.filter(isOwn) : owners);
}

function refusal({ project }: Claimant, kind: OwnedKind, label: string, rival: Ownership | undefined): ConfigError {
  const verb = { load: 'is filled by', model: 'is built by', macro: 'is defined otherwise by' };
  const subject = kind === 'macro' ? `the macro ${label}` : label;
  const whose = rival
    ? `${verb[rival.kind]} ${describeOwner(rival)}`
    : `exists, and was not made by a ${kind === 'macro' ? 'project' : 'model'}`;
  const [, environment] = /@([a-z]\w*)$/.exec(project) ?? [];
  const remedy = environment
    ? `Give the environment another name than ${environment}, or drop what is in its way.`
    : `Use another name, or hand it over to this project, which then replaces it, with: rowsmith state take ${label}`;
  const namesake =
    rival?.project === project && rival.kind === kind ? ' If that is this project, give both a name.' : '';
  return new ConfigError(`${subject} ${whose}`, { hint: `It was left as it is.${namesake} ${remedy}` });
}
