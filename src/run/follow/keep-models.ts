import { modelRunOn } from '../../models/model-run.js';
import { currentScope, pause, withScope } from '../../support/scope.js';
import { tableId } from '../../warehouse/table-id.js';
import { parentsOf, reach, type Step } from '../graph/pipeline.js';
import { lagOf, readsClock } from './duties.js';
import { backoffAfter, type Follower } from './follower.js';
import type { Rounds } from './rounds.js';

/** Keeps models, and the checks of declared tables, within their `lag`. Half of a lag is for waiting, and half for work. */

interface Kept {
  step: Step;
  /** Unset for a declared table. */
  id: string | undefined;
  /** Itself, and those of its lane that it waits for at any depth. */
  upstream: Set<Kept>;
  lastRun: number;
  failures: number;
  /** When a change to what it reads was first noticed. */
  noticedAt?: number;
  /** It may have work to do although nothing that is tracked has changed. */
  isRestless: boolean;
}

/** Steps that are linked share a lane, as do those with the same shortest lag. So a slow model delays no hurried stranger. */
export function lanesOf(steps: readonly Step[]): Step[][] {
  const links = new Map(steps.map(({ name }): [string, string[]] => [name, []]));
  for (const step of steps) {
    for (const parent of parentsOf(step).filter((name) => links.has(name))) {
      links.get(parent)?.push(step.name);
      links.get(step.name)?.push(parent);
    }
  }
  const shortest = new Map<string, number>();
  for (const step of steps.toSorted((a, b) => lagOf(a) - lagOf(b)))
    if (!shortest.has(step.name))
      for (const name of reach([step.name], (other) => links.get(other) ?? [])) shortest.set(name, lagOf(step));
  return [...new Set(shortest.values())].map((lag) => steps.filter(({ name }) => shortest.get(name) === lag));
}

/** Its checks can fail although no model's rows have changed. */
function checksOtherTables({ action, expect }: Step): boolean {
  return action.role === 'external' || [expect, expect?.warn].some((some) => some?.relationships ?? some?.empty);
}

function isBehind({ noticedAt, isRestless, failures, lastRun }: Kept, now: number): boolean {
  return noticedAt !== undefined || (failures > 0 ? now - lastRun > backoffAfter(failures) : isRestless);
}

class Lane {
  readonly #follower: Follower;
  readonly #rounds: Rounds;
  readonly #all: Kept[];
  readonly #lag: number;
  /** Set while there is a write that the models' states have not been looked at since. */
  #touchedAt: number | undefined;
  #lookedAt = 0;

  constructor(follower: Follower, steps: readonly Step[]) {
    this.#follower = follower;
    this.#rounds = follower.rounds();
    this.#lag = Math.min(...steps.map(lagOf));
    const byName = new Map<string, Kept>();
    for (const step of steps) {
      const id = step.action.role === 'model' ? tableId(step.action.writes, this.#rounds.warehouse.dialect) : undefined;
      const upstream = new Set(parentsOf(step).flatMap((name) => [...(byName.get(name)?.upstream ?? [])]));
      const kept = {
        step,
        id,
        upstream,
        lastRun: Date.now(),
        failures: follower.isFailing(step.name) ? 1 : 0,
        isRestless: false,
      };
      upstream.add(kept);
      byName.set(step.name, kept);
    }
    this.#all = [...byName.values()];
  }

  async run(): Promise<void> {
    const { activity, monitor } = this.#follower;
    const [rounds, listener] = [this.#rounds, activity.listen(this.#lag)];
    const checking = this.#all.filter(({ step }) => checksOtherTables(step));
    for (let faults = 0; !currentScope().signal.aborted; await listener.next()) {
      const now = Date.now();
      if (listener.isTouched()) this.#touchedAt ??= now;
      if (listener.hasMoved()) for (const kept of checking) kept.noticedAt ??= now;
      const wantsLook = this.#touchedAt !== undefined && now - this.#lookedAt >= this.#lag / 2;
      const wantsRound = wantsLook || this.#dueAt(now).length > 0;
      if (!wantsRound && !rounds.isTidyDue) continue;
      const work = async (): Promise<void> => {
        if (wantsRound) await this.#round();
        if (rounds.isTidyDue) await rounds.tidy();
      };
      faults = (await monitor.outlive(`models with a lag of ${this.#lag / 1000} s`, () => withScope({}, work)))
        ? 0
        : faults + 1;
      await rounds.rest();
      if (faults > 0) await pause(backoffAfter(faults)).catch(() => {});
      activity.poke();
    }
    listener.close();
    await rounds.end();
  }

  /** The checks of a declared table come round at their own pace, and hold up its models only once they have failed. */
  #dueAt(now: number): Kept[] {
    const behind = this.#all.filter((kept) => isBehind(kept, now));
    if (behind.length === 0) return [];
    return this.#all.filter(
      (kept) =>
        now - kept.lastRun >= lagOf(kept.step) / 2 &&
        behind.some((one) => one === kept || (one.id !== undefined && kept.upstream.has(one))),
    );
  }

  async #look(): Promise<void> {
    const run = modelRunOn(this.#rounds.warehouse);
    this.#lookedAt = Date.now();
    run.forget();
    const overview = await run.overview(this.#follower.pipeline.name);
    for (const kept of this.#all) {
      const { id, step } = kept;
      kept.isRestless = readsClock(step) || (id !== undefined && overview.states.get(id)?.built?.isVolatile === true);
      if (id !== undefined && !overview.settled.has(id)) kept.noticedAt ??= this.#touchedAt;
      else if (!checksOtherTables(step)) kept.noticedAt = undefined;
    }
    this.#touchedAt = undefined;
  }

  async #round(): Promise<void> {
    await this.#look();
    const now = Date.now();
    const due = this.#dueAt(now);
    const isWanted = (kept: Kept): boolean => kept.id !== undefined || kept.failures > 0 || due.includes(kept);
    const chosen = [...new Set(due.flatMap(({ upstream }) => [...upstream]))].filter(isWanted);
    if (chosen.length === 0) return;
    const noticedAt = Math.min(now, ...chosen.flatMap((kept) => kept.noticedAt ?? []));
    const done = await this.#rounds.run(
      chosen.map(({ step }) => step.name),
      (event) => {
        this.#follower.observe(event, { noticedAt });
        if (event.type === 'finished') this.#follower.activity.poke();
      },
    );
    for (const kept of chosen) {
      kept.failures = done.has(kept.step.name) ? 0 : kept.failures + 1;
      [kept.lastRun, kept.noticedAt] = [now, undefined];
    }
  }
}

/** Runs one of `lanesOf` until the scope is cancelled. */
export const keepModels = (follower: Follower, steps: readonly Step[]): Promise<void> =>
  new Lane(follower, steps).run();
