import { modelRunOn } from '../../models/model-run.js';
import { currentScope, pause, withScope } from '../../support/scope.js';
import { tableId } from '../../warehouse/table-id.js';
import { parentsOf, type Step } from '../graph/pipeline.js';
import { lagOf, readsClock } from './duties.js';
import { backoffAfter, type Follower } from './follower.js';

/** Keeps models, and the checks of declared tables, within their `lag`. Half of a lag is for waiting, and half for work. */

interface Kept {
  step: Step;
  id: string | undefined;
  /** Those among the kept that it waits for. */
  parents: Kept[];
  lastRun: number;
  failures: number;
  /** When a change to what it reads was first noticed. */
  noticedAt?: number;
  /** It may have work to do although nothing that is tracked has changed. */
  isRestless: boolean;
}

/** Its checks can fail although its own rows stay the same. */
function checksOtherTables({ action, expect }: Step): boolean {
  return action.role === 'external' || [expect, expect?.warn].some((some) => some?.relationships ?? some?.empty);
}

/** Runs until the scope is cancelled. */
export async function keepModels(follower: Follower, steps: readonly Step[]): Promise<void> {
  const { pipeline, activity, monitor } = follower;
  const { signal } = currentScope();
  const rounds = follower.rounds();
  const { warehouse } = rounds;
  const byName = new Map<string, Kept>();
  for (const step of steps) {
    const id = step.action.role === 'model' ? tableId(step.action.writes, warehouse.dialect) : undefined;
    const parents = parentsOf(step).flatMap((name) => byName.get(name) ?? []);
    byName.set(step.name, { step, id, parents, lastRun: Date.now(), failures: 0, isRestless: false });
  }
  const all = [...byName.values()];
  const upstream = new Map(all.map((kept) => [kept, withParents([kept])]));
  const shortest = Math.min(...steps.map(lagOf));
  const listener = activity.listen(shortest);
  /** Set while there is a write that the models' states have not been looked at since. */
  let touchedAt: number | undefined;
  let lookedAt = 0;

  const isBehind = (kept: Kept, now: number): boolean =>
    kept.noticedAt !== undefined ||
    kept.isRestless ||
    (kept.failures > 0 && now - kept.lastRun > backoffAfter(kept.failures));
  const dueAt = (now: number): Kept[] =>
    all.some((kept) => isBehind(kept, now))
      ? all.filter(
          (kept) =>
            now - kept.lastRun >= lagOf(kept.step) / 2 &&
            upstream.get(kept)?.some((one) => (one === kept || one.id !== undefined) && isBehind(one, now)),
        )
      : [];

  const look = async (): Promise<void> => {
    const noticedAt = touchedAt;
    lookedAt = Date.now();
    modelRunOn(warehouse).forget();
    const { settled, states } = await modelRunOn(warehouse).overview(pipeline.name);
    touchedAt = undefined;
    for (const kept of all) {
      const { id, step } = kept;
      kept.isRestless = readsClock(step) || (id !== undefined && states.get(id)?.built?.isVolatile === true);
      if (id !== undefined && !settled.has(id)) kept.noticedAt ??= noticedAt;
      else if (!checksOtherTables(step)) kept.noticedAt = undefined;
    }
  };

  const round = async (): Promise<void> => {
    await look();
    const now = Date.now();
    const due = dueAt(now);
    // A model is refreshed after all the models that it reads, and never while one of them is failing.
    const chosen = withParents(due).filter(
      (kept) =>
        due.includes(kept) ||
        (kept.id === undefined
          ? kept.failures > 0
          : upstream.get(kept)?.some((one) => one.failures > 0 || isBehind(one, now))),
    );
    if (chosen.length === 0) return;
    const noticedAt = Math.min(now, ...chosen.flatMap((kept) => kept.noticedAt ?? []));
    const done = await rounds.run(
      chosen.map(({ step }) => step.name),
      (event) => {
        follower.observe(event, { noticedAt });
        if (event.type === 'finished') activity.poke();
      },
    );
    for (const kept of chosen)
      Object.assign(kept, {
        lastRun: now,
        noticedAt: undefined,
        failures: done.has(kept.step.name) ? 0 : kept.failures + 1,
      });
  };

  let faults = 0;
  while (!signal.aborted) {
    const now = Date.now();
    if (listener.isTouched()) touchedAt ??= now;
    if (listener.hasMoved()) for (const kept of all) if (checksOtherTables(kept.step)) kept.noticedAt ??= now;
    const wantsRound = (touchedAt !== undefined && now - lookedAt >= shortest / 2) || dueAt(now).length > 0;
    if (wantsRound || rounds.isTidyDue) {
      const work = async (): Promise<void> => {
        if (wantsRound) await round();
        if (rounds.isTidyDue) await rounds.tidy();
      };
      faults = (await monitor.outlive('models', () => withScope({}, work))) ? 0 : faults + 1;
      // A DuckDB file is free for others between rounds.
      if (warehouse.sharesEngine) await rounds.end().catch(() => {});
      if (faults > 0) await pause(backoffAfter(faults)).catch(() => {});
      activity.poke();
    }
    await listener.next();
  }
  listener.close();
  await rounds.end();
}

function withParents(some: readonly Kept[]): Kept[] {
  const found = new Set(some);
  for (const kept of found) for (const parent of kept.parents) found.add(parent);
  return [...found];
}
