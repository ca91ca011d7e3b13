import type { Failure, StepReport } from '../state/run-record.js';

/** What a follower tells whoever is listening. Each is plain data. `at` is a time in ISO 8601. */
export type FollowEvent =
  /** The first run has ended, and this process now keeps the steps current. */
  | { type: 'following'; at: string }
  | Refreshed
  /** A step has begun to fail, and is being tried again. `step` is unset for a fault of the follower's own. */
  | { type: 'failing'; at: string; step?: string; error: Failure }
  | { type: 'recovered'; at: string; step?: string };

/** A step has run, or a live source has delivered a batch. A model that had nothing to do gives no event. */
export interface Refreshed {
  type: 'refreshed';
  at: string;
  step: string;
  /** For a model, how it was brought up to date. */
  refresh?: NonNullable<StepReport['refresh']>['kind'];
  /** All that a model has, or those that another step has handled. */
  rows?: number;
  /** For a model that was refreshed in place. A changed row counts in both. */
  added?: number;
  removed?: number;
  seconds?: number;
  /** For a model that was refreshed in place, how long its last rebuild took. */
  rebuildSeconds?: number;
  /** The seconds from when the change was noticed until the step had dealt with it. */
  lag?: number;
}
