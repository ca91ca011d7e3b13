import type { FollowedStep, FollowerStatus } from '../src/run/follow/status.js';
import { counted, duration, listed } from './words.js';

/** A follower's steps at one moment. */

export interface Freshness extends FollowedStep {
  /** The seconds that it is behind now, or else that it was before its last refresh. */
  behind?: number;
  /** `late` is past its lag, and `failed` cannot catch up for now. */
  state: 'current' | 'late' | 'failed';
  rowsPerSecond: number;
  /** Rows have come through it in the last few seconds. */
  isFlowing: boolean;
}

const RATE_MILLISECONDS = 60_000;
const FLOWING_MILLISECONDS = 8000;

function freshnessOf(step: FollowedStep, since: number, now: number): Freshness {
  const { lag, recent, flow, behindSince, failure } = step;
  const rowsWithin = (span: number): number =>
    flow.reduce((sum, { at, rows }) => sum + (now - at < span ? rows : 0), 0);
  const [last] = recent;
  // A refresh that was late has caught up all the same, so it counts only for a while.
  const lately =
    last && now - Date.parse(last.at) < Math.max(FLOWING_MILLISECONDS, (lag ?? 0) * 1000) ? last.lag : undefined;
  const behind = behindSince === undefined ? lately : Math.max(lately ?? 0, (now - behindSince) / 1000);
  return {
    ...step,
    behind,
    state: failure ? 'failed' : (behind ?? 0) > (lag ?? Number.POSITIVE_INFINITY) ? 'late' : 'current',
    rowsPerSecond: (rowsWithin(RATE_MILLISECONDS) * 1000) / Math.max(1000, Math.min(RATE_MILLISECONDS, now - since)),
    isFlowing: rowsWithin(FLOWING_MILLISECONDS) > 0,
  };
}

/** By step. A follower that is still catching up has nothing to say of any. */
export function freshnessByStep(followers: readonly FollowerStatus[], now: number): Map<string, Freshness> {
  return new Map(
    followers.flatMap(({ followingSince: since, steps }) =>
      since === undefined
        ? []
        : Object.entries(steps).map(([name, step]) => [name, freshnessOf(step, since, now)] as const),
    ),
  );
}

const rounded = (count: number): string =>
  count.toLocaleString('en', { notation: 'compact', maximumSignificantDigits: 2 });

export const rateText = ({ rowsPerSecond: rate }: Freshness): string =>
  rate === 0 ? '' : rate >= 2 ? `${rounded(rate)} rows/s` : `${counted(Math.ceil(rate * 60), 'row')}/min`;

export const lagText = (seconds: number): string =>
  duration(seconds).replace(/\.0 | min 0 s$/, (end) => (end === '.0 ' ? ' ' : ' min'));

/** For a node of the graph, which has room for little. */
export function freshnessText(name: string, freshness: Freshness): string {
  const { failure, behind, lag } = freshness;
  if (failure) return `${failure.step === name ? 'failing' : 'held up'} for ${duration(behind)}`;
  if (lag === undefined)
    return listed('live', behind !== undefined && `${duration(behind)} behind`, rateText(freshness));
  return listed(
    behind === undefined ? `within ${lagText(lag)}` : `${duration(behind)} of ${lagText(lag)}`,
    rateText(freshness),
  );
}
