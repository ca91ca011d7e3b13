import type { VNode } from 'preact';
import type { ColumnLink } from '../src/run/inspect/lineage.js';
import { Quiet } from './parts.js';
import { addressOf } from './place.js';
import { listed } from './words.js';

type Spot = ColumnLink['from'][number];

export interface Trail extends Spot {
  end?: string;
  next: Trail[];
}

export interface Trails {
  up: Trail;
  down: Trail;
}

const ENDS: Record<string, string> = {
  source: 'read from the source',
  constant: 'reads no column',
  unknown: 'origin unknown',
  repeated: 'see above',
};

const keyOf = ({ source, column }: Spot): string => JSON.stringify([source, column]);

export function trailsOf(links: readonly ColumnLink[], start: Spot): Trails {
  const known = new Map(links.map((link) => [keyOf(link), link]));
  const readers = new Map<string, Spot[]>();
  for (const link of links)
    for (const origin of link.from) readers.set(keyOf(origin), [...(readers.get(keyOf(origin)) ?? []), link]);
  const follow = ({ source, column, step, path }: Spot, isUp: boolean, seen: Set<string>): Trail => {
    const spot = { source, column, step, path };
    const link = known.get(keyOf(spot));
    const next = (isUp ? link?.from : readers.get(keyOf(spot))) ?? [];
    if (next.length > 0 && seen.size === seen.add(keyOf(spot)).size) return { ...spot, end: 'repeated', next: [] };
    return {
      ...spot,
      end: isUp ? (link ? link.end : 'source') : undefined,
      next: next.map((other) => follow(other, isUp, seen)),
    };
  };
  return { up: follow(start, true, new Set()), down: follow(start, false, new Set()) };
}

function TrailList({ trails }: { trails: Trail[] }): VNode {
  return (
    <ul class="trail">
      {trails.map(({ source, column, step, path, end, next }) => (
        <li key={`${source}.${column}`}>
          {step ? (
            <a class="link" href={addressOf({ step, output: source, column })}>{`${source}.${column}`}</a>
          ) : (
            <code>{`${source}.${column}`}</code>
          )}
          <small>{listed(path && ['$', ...path].join('.'), end && ENDS[end])}</small>
          {next.length > 0 && <TrailList trails={next} />}
        </li>
      ))}
    </ul>
  );
}

export function LineagePane({ trails: { up, down } }: { trails: Trails }): VNode {
  return (
    <>
      <h3>Comes from</h3>
      {up.next.length > 0 ? <TrailList trails={up.next} /> : <Quiet>{ENDS[up.end ?? 'unknown']}</Quiet>}
      <h3>Goes to</h3>
      {down.next.length > 0 ? (
        <TrailList trails={down.next} />
      ) : (
        <Quiet>No later column is known to be made from it.</Quiet>
      )}
    </>
  );
}
