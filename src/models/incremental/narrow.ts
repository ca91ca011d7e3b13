import { idents } from '../../engine/sql/quote.js';
import type { QuerySite } from '../../warehouse/model-site.js';
import type { Block, Input, Link } from '../analysis/refresh-plan.js';
import { SUM_COLUMNS } from '../analysis/refresh-plan.js';
import type { Changes } from './changes.js';
import { isAmong, netSql, rowsOf } from './changes.js';

/**
 * Narrows a SELECT's inputs to the rows that a change can reach, as they are now and as they were before it. The
 * SELECT over the one, less the SELECT over the other, is then the change to its result.
 *
 * One input is the anchor: each row of the result comes from just one of its rows. Changed rows are followed up the
 * links to the anchor's rows that they touch, and from those back down to all the rows that they need.
 */

/** For each input, something to put after FROM. */
export interface Narrowed {
  now: string[];
  before: string[];
}

export interface Narrowing {
  site: QuerySite;
  block: Block;
  /** For each input. */
  changes: readonly (Changes | undefined)[];
  sizes: readonly number[];
  /** Stores a query's rows, unless they are so many that a rebuild is cheaper. */
  keep(sql: string): Promise<{ table: string; rows: number }>;
}

/** For each input that the links reach from `roots`, the link by which they first do. Parents come first. */
function treeFrom(roots: readonly number[], links: readonly Link[]): Link[] {
  const [reached, tree] = [new Set(roots), [] as Link[]];
  for (const parent of reached) {
    for (const link of links.filter(({ from, to }) => from === parent && !reached.has(to))) {
      reached.add(link.to);
      tree.push(link);
    }
  }
  return tree;
}

export function narrow(narrowing: Narrowing): Promise<Narrowed> {
  return new Narrower(narrowing).run();
}

class Narrower {
  readonly #of: Narrowing;
  readonly #result: Narrowed;

  constructor(narrowing: Narrowing) {
    this.#of = narrowing;
    const whole = narrowing.block.inputs.map(({ sql }) => sql);
    this.#result = { now: whole, before: [...whole] };
  }

  async run(): Promise<Narrowed> {
    const { block, changes } = this.#of;
    const changed = [...changes.keys()].filter((input) => changes[input]);
    const choice = this.#rootChoices()
      .map((roots) => ({ roots, tree: treeFrom(roots, block.links) }))
      .find(({ roots, tree }) =>
        changed.every((input) => roots.includes(input) || tree.some(({ to }) => to === input)),
      );
    if (!choice) {
      // No equality leads from the change to the rows that it affects, so all of them may be.
      for (const input of changed) await this.#settle(input, undefined);
      return this.#result;
    }

    const { roots, tree } = choice;
    const conditions = block.inputs.map((): string[] => []);
    const leadsToChange = new Set(changed);
    for (const { from, to, pairs } of tree.toReversed().filter((link) => this.#notes(link, leadsToChange))) {
      const keys = await this.#keys(
        to,
        pairs.map((pair) => pair.to),
        [...this.#changed(to), ...this.#matching(to, conditions[to] ?? [])],
      );
      conditions[from]?.push(
        isAmong(
          pairs.map((pair) => pair.from),
          keys.table,
        ),
      );
    }
    if (roots.length > 1) await this.#closeOverTies(roots, conditions);
    for (const root of roots) await this.#settle(root, conditions[root]);
    for (const { from, to, pairs } of tree.filter((link) => leadsToChange.has(link.to))) {
      const parents = [this.#result.now[from] as string, ...this.#changed(from)];
      const keys = await this.#keys(
        from,
        pairs.map((pair) => pair.from),
        parents,
      );
      await this.#settle(to, [
        isAmong(
          pairs.map((pair) => pair.to),
          keys.table,
        ),
      ]);
    }
    return this.#result;
  }

  /** Whether a link leads down to a change. If so, its parent does too. */
  #notes({ from, to }: Link, leadsToChange: Set<number>): boolean {
    if (leadsToChange.has(to)) leadsToChange.add(from);
    return leadsToChange.has(to);
  }

  /** The largest anchor is best, since a change touches the smallest share of it. A full join has all its sides as roots. */
  #rootChoices(): number[][] {
    const { block, sizes } = this.#of;
    const all = [...block.inputs.keys()];
    const anchors = all
      .filter((input) => block.inputs[input]?.canAnchor)
      .sort((a, b) => (sizes[b] ?? 0) - (sizes[a] ?? 0));
    const joined = all.filter((input) => block.inputs[input]?.isJoined);
    return [...anchors.map((anchor) => [anchor]), ...(block.ties && joined.length > 1 ? [joined] : [])];
  }

  #changed(input: number): string[] {
    const changes = this.#of.changes[input];
    return changes ? [rowsOf(changes)] : [];
  }

  /** The input's rows that meet any of the conditions, each once. An OR would keep indexes from being used. */
  #matching(input: number, conditions: readonly string[]): string[] {
    const { sql, alias } = this.#of.block.inputs[input] as Input;
    return conditions.map((condition, index) => {
      const earlier = conditions.slice(0, index).map((other) => ` and ${other} is not true`);
      return `(select * from ${sql} ${alias} where ${condition}${earlier.join('')})`;
    });
  }

  #keys(
    input: number,
    expressions: readonly string[],
    sources: readonly string[],
  ): Promise<{ table: string; rows: number }> {
    const { alias } = this.#of.block.inputs[input] as Input;
    const items = expressions.map((expression, index) => `${expression} as ${SUM_COLUMNS.key(index)}`).join(', ');
    return this.#of.keep(sources.map((source) => `select distinct ${items} from ${source} ${alias}`).join('\nunion\n'));
  }

  /** Widens the roots' conditions until every row that is tied to a chosen one is chosen too. */
  async #closeOverTies(roots: readonly number[], conditions: string[][]): Promise<void> {
    const ties = (this.#of.block.ties ?? []).flatMap(({ from, to, pairs }) => [
      { from, to, own: pairs.map((pair) => pair.from), other: pairs.map((pair) => pair.to) },
      { from: to, to: from, own: pairs.map((pair) => pair.to), other: pairs.map((pair) => pair.from) },
    ]);
    const seeds = conditions.map((own) => [...own]);
    const found = new Map<(typeof ties)[number], { condition: string; rows: number }>();
    for (let hasGrown = true; hasGrown; ) {
      hasGrown = false;
      for (const tie of ties) {
        const sources = [...this.#changed(tie.from), ...this.#matching(tie.from, conditions[tie.from] ?? [])];
        if (sources.length === 0) continue;
        const { table, rows } = await this.#keys(tie.from, tie.own, sources);
        if (rows <= (found.get(tie)?.rows ?? 0)) continue;
        hasGrown = true;
        found.set(tie, { condition: isAmong(tie.other, table), rows });
        for (const root of roots)
          conditions[root] = [
            ...(seeds[root] ?? []),
            ...[...found].filter(([{ to }]) => to === root).map(([, { condition }]) => condition),
          ];
      }
    }
  }

  /** Stores an input's rows that meet the conditions or have changed, now and before. With no conditions at all, it is taken whole. */
  async #settle(input: number, conditions: readonly string[] | undefined): Promise<void> {
    const { site, block, keep } = this.#of;
    const { sql, alias } = block.inputs[input] as Input;
    const changes = this.#of.changes[input];
    const { now, before } = this.#result;
    if (changes && conditions?.length === 0) {
      [now[input], before[input]] = [rowsOf(changes, 1), rowsOf(changes, -1)];
      return;
    }
    if (conditions) {
      const unmatched = conditions.map((condition) => `${condition} is not true`).join(' and ');
      const added = changes ? [`(select * from ${rowsOf(changes, 1)} ${alias} where ${unmatched})`] : [];
      const parts = [...this.#matching(input, conditions), ...added];
      now[input] = (await keep(parts.join('\nunion all\n') || `select * from ${sql} ${alias} where false`)).table;
    }
    before[input] = now[input] as string;
    if (!changes) return;
    const undone = `
      select *, 1 from ${now[input]} as present
      union all
      select ${idents(changes.columns)}, -__sign from ${changes.table}`;
    before[input] = (
      await keep(
        `select ${idents(changes.columns)} from (${netSql(site, undone, changes.columns)}) as undone where __sign = 1`,
      )
    ).table;
  }
}
