import { namesOf } from '../../engine/frame/relation.js';
import { idents } from '../../engine/sql/quote.js';
import { QueryError } from '../../support/errors.js';
import type { TableName } from '../../warehouse/interface.js';
import { tableLabel, tableSql } from '../../warehouse/interface.js';
import type { ModelState } from '../../warehouse/metadata/model-states.js';
import { changeLogOf, RESET_REASONS } from '../../warehouse/metadata/tracked-tables.js';
import type { BuildSite, StoredObject } from '../../warehouse/model-site.js';
import type { Block, Input, RefreshPlan, Stage } from '../analysis/refresh-plan.js';
import { fill } from '../analysis/refresh-plan.js';
import type { Build } from '../build-state.js';
import type { Applied, Target } from './apply.js';
import { applyKeys, applyRows, applySums } from './apply.js';
import type { Changes } from './changes.js';
import { NeedsRebuild, netChanges } from './changes.js';
import { chooseLocator } from './indexes.js';
import { narrow } from './narrow.js';

/** Carries out a refresh plan: from the inputs' change records to the change of each stage, and of the model last. */

export interface Refreshed {
  /** Whether any input's changes were more than rows that cancel out. */
  hadChanges: boolean;
  added: number;
  removed: number;
  version: number | undefined;
  locators: ModelState['locators'];
}

/** Under `refresh: auto`, work on more than this share of an input is given up for a rebuild. */
const MAX_SHARE = 0.3;
/** Below these counts, either way is quick, and an incremental refresh spares the models that follow. */
const MIN_LARGE_CHANGE = 500;
const MIN_LARGE_REACH = 20_000;

export async function refreshIncrementally(build: Build, plan: RefreshPlan, state: ModelState): Promise<Refreshed> {
  try {
    return await new Refresh(build, plan, state).run();
  } catch (error) {
    // An expression may fail on a row that the whole query never meets. If the query itself fails, the rebuild says so.
    if (error instanceof QueryError)
      throw new NeedsRebuild(`the incremental refresh failed: ${error.message.split('\n')[0]}`);
    throw error;
  }
}

class Refresh {
  readonly #build: Build;
  readonly #site: BuildSite;
  readonly #plan: RefreshPlan;
  readonly #state: ModelState;
  /** By the SQL of a table or a subquery. */
  readonly #changes = new Map<string, Changes | undefined>();
  readonly #sizes = new Map<string, number>();

  constructor(build: Build, plan: RefreshPlan, state: ModelState) {
    this.#build = build;
    this.#site = build.site;
    this.#plan = plan;
    this.#state = state;
  }

  async run(): Promise<Refreshed> {
    const { survey, model } = this.#build;
    const { stages } = this.#plan;
    const tables = [...[...survey.inputs.values()].map(({ table }) => table), ...stages.map(({ table }) => table)];
    for (const [index, rows] of (await this.#site.sizes(tables)).entries())
      this.#sizes.set(tableSql(tables[index] as TableName), rows);
    for (const [id, object] of survey.inputs) await this.#readRecords(id, object);

    const locators = { ...this.#state.locators };
    const refreshed: Refreshed = {
      hadChanges: [...this.#changes.values()].some(Boolean),
      added: 0,
      removed: 0,
      version: this.#state.version,
      locators,
    };
    for (const [index, stage] of refreshed.hadChanges ? stages.entries() : []) {
      const { table } = stage;
      const columns = namesOf(await this.#site.describe(`select * from ${tableSql(table)}`));
      await chooseLocator(this.#site, { stage, index, table, rows: this.#sizeOf(table) }, locators);
      const target = {
        site: this.#site,
        table,
        columns,
        locator: locators[index],
        keep: (sql: string) => this.#keep(sql),
      };
      const applied = await this.#apply(stage, target);
      this.#changes.set(tableSql(table), applied?.changes);
      if (!applied || table !== model.table) continue;
      const version = await this.#site.changes.noteChanged(table, rowsWithSign(applied.changes));
      Object.assign(refreshed, { added: applied.added, removed: applied.removed, version });
    }
    return refreshed;
  }

  async #readRecords(id: string, { table, columns }: StoredObject): Promise<void> {
    const [since = 0, record] = [this.#state.inputs[id]?.version, this.#build.tracked.get(id)];
    if (!record || record.version === since || record.loggedRows === 0) return;
    const names = namesOf(columns);
    const logged = `select ${idents(names)}, __sign from ${tableSql(changeLogOf(id))} where __version > ${since}`;
    const changes = await netChanges(this.#site, logged, names);
    const isLarge = changes && changes.rows > Math.max(MIN_LARGE_CHANGE, this.#sizeOf(table) * MAX_SHARE);
    if (isLarge && this.#build.model.refresh === 'auto')
      throw new NeedsRebuild(`${tableLabel(table)} ${RESET_REASONS.large}`);
    this.#changes.set(tableSql(table), changes);
  }

  async #apply(stage: Stage, target: Target): Promise<Applied | undefined> {
    const signed =
      stage.method === 'rows'
        ? await this.#signedRows(stage.blocks, tableSql(stage.table))
        : await this.#signed(stage.block);
    if (signed === undefined) return undefined;
    if (stage.method === 'rows') return applyRows(target, signed);
    return stage.method === 'keys' ? applyKeys(target, stage, signed) : applySums(target, stage, signed);
  }

  #sizeOf(source: Input['source']): number {
    if (!Array.isArray(source)) return this.#sizes.get(tableSql(source)) ?? 0;
    return Math.max(0, ...source.flatMap(({ inputs }) => inputs.map((input) => this.#sizeOf(input.source))));
  }

  async #keep(sql: string): Promise<{ table: string; rows: number }> {
    if (this.#build.model.refresh !== 'auto') return this.#site.temporary(sql);
    const limit = Math.round(Math.max(MIN_LARGE_REACH, Math.max(...this.#sizes.values()) * MAX_SHARE));
    const kept = await this.#site.temporary(sql);
    if (kept.rows > limit) throw new NeedsRebuild('the change reaches too many rows');
    return kept;
  }

  async #changesOf({ sql, source }: Input): Promise<Changes | undefined> {
    if (!Array.isArray(source)) return this.#changes.get(tableSql(source));
    if (!this.#changes.has(sql)) {
      const signed = await this.#signedRows(source, sql);
      const columns = signed === undefined ? [] : namesOf(await this.#site.describe(`select * from ${sql} as input`));
      this.#changes.set(sql, signed === undefined ? undefined : await netChanges(this.#site, signed, columns));
    }
    return this.#changes.get(sql);
  }

  /** A block over the rows that the changes reach, as they are now and as they were. Undefined if they reach none. */
  async #versions(block: Block): Promise<[now: string, before: string] | undefined> {
    const changes = [];
    for (const input of block.inputs) changes.push(await this.#changesOf(input));
    if (!changes.some(Boolean)) return undefined;
    const sizes = block.inputs.map(({ source }) => this.#sizeOf(source));
    const { now, before } = await narrow({ site: this.#site, block, changes, sizes, keep: (sql) => this.#keep(sql) });
    return [
      fill(block.template, (input) => now[input] as string),
      fill(block.template, (input) => before[input] as string),
    ];
  }

  async #signed(block: Block): Promise<string | undefined> {
    const versions = await this.#versions(block);
    return versions && withSigns(...versions);
  }

  /** The same for the branches of a union, whose values take the types of the whole, which `shape` has. */
  async #signedRows(blocks: readonly Block[], shape: string): Promise<string | undefined> {
    if (blocks.length === 1 && blocks[0]?.isAlone) return this.#signed(blocks[0]);
    let sides: string[] | undefined;
    for (const block of blocks) {
      const versions = await this.#versions(block);
      if (!versions) continue;
      const empty = async (): Promise<string> =>
        (await this.#site.temporary(`select * from ${shape} as shape limit 0`)).table;
      sides ??= [await empty(), await empty()];
      for (const [index, sql] of versions.entries()) await this.#site.run(`insert into ${sides[index]} ${sql}`);
    }
    return sides && withSigns(`select * from ${sides[0]}`, `select * from ${sides[1]}`);
  }
}

const withSigns = (now: string, before: string): string => `
  select *, 1 from (${now}) as added
  union all
  select *, -1 from (${before}) as removed`;

const rowsWithSign = ({ table, columns }: Changes): string => `select ${idents(columns)}, __sign from ${table}`;
