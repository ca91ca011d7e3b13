import type { NearFit, Plan, Run, ValuePlan } from './plan.js';
import { fittingRun, fittingValueEnd, nearFit } from './scanner.js';

/** Inspecting a record costs about as much as this many bytes, on top of its own. */
const RECORD_COST = 64;
/** Making a plan costs about as much as inspecting this many bytes, and so many more for each of its parts. */
const PLAN_COST = 512;
const PART_COST = 8;
const MAX_PATIENCE = 32;

/**
 * The fast path of a survey. After inspecting some records in JavaScript, the survey describes in a plan those that
 * would not change the inferred types. Nearly all records fit it and are skipped, with the same result as if each had
 * been inspected. A new plan is made only once inspecting has cost as much, so the whole takes linear time.
 */
export class Matcher {
  readonly #makePlan: () => Plan | undefined;
  #plan: Plan | undefined;
  /** A file that is shorter than this is inspected in less time than the scanner takes to start. */
  #credit = -4 * PLAN_COST;
  /** Grows while plans match nothing. */
  #patience = 1;

  constructor(makePlan: () => Plan | undefined) {
    this.#makePlan = makePlan;
  }

  get plan(): Plan | undefined {
    return this.#plan;
  }

  /** The records from `start` on that need not be inspected, if there are any. */
  skip(bytes: Buffer, start: number, maxLines?: number): Run | undefined {
    const run = this.#plan && fittingRun(this.#plan, bytes, start, maxLines);
    if (!run?.records) return undefined;
    this.#patience = 1;
    return run;
  }

  /** The CSV record at `start`, if only some of its cells must be inspected. A wide record nearly always has one. */
  nearFit(bytes: Buffer, start: number): NearFit | undefined {
    return this.#plan?.format === 'csv' ? nearFit(this.#plan, bytes, start) : undefined;
  }

  /** Where the JSON value at `start` ends, or -1 if it must be inspected. */
  skipValue(bytes: Buffer, start: number): number {
    const end = this.#plan ? fittingValueEnd(this.#plan, bytes, start) : -1;
    if (end >= 0) this.#patience = 1;
    return end;
  }

  /** Notes that this many bytes of a record have been inspected. */
  inspected(bytes: number): void {
    this.#credit += bytes + RECORD_COST;
    if (this.#credit < 0) return;
    const plan = this.#makePlan();
    const parts = plan?.format === 'json' ? partsOf(plan.value) : (plan?.cells.length ?? 0);
    this.#plan = plan;
    this.#credit = -(PLAN_COST + parts * PART_COST) * this.#patience;
    this.#patience = Math.min(2 * this.#patience, MAX_PATIENCE);
  }
}

function partsOf({ members = [], elements, entries }: ValuePlan): number {
  const below = [...members.map(({ value }) => value), elements, entries];
  return below.reduce((sum, value) => sum + (value ? partsOf(value) : 0), 1);
}
