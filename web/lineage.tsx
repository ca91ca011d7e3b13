import type { VNode } from 'preact';
import type { LineageNode } from '../src/run/inspect/column-graph.js';
import { Quiet } from './parts.js';
import { addressOf } from './place.js';
import { listed } from './words.js';

export interface Trails {
  up: LineageNode;
  down: LineageNode;
}

const ENDS: Record<string, string> = {
  source: 'read from the source',
  constant: 'reads no column',
  unknown: 'origin unknown',
  repeated: 'see above',
};

const nameOf = ({ source, column }: LineageNode): string => (column === undefined ? source : `${source}.${column}`);

/** Downstream, a step whose columns are unknown may use any that it is given. */
const endOf = ({ end, column }: LineageNode): string | undefined =>
  end === 'unknown' && column === undefined ? 'unknown: it may use it' : end && ENDS[end];

function TrailList({ trails }: { trails: LineageNode[] }): VNode {
  return (
    <ul class="trail">
      {[...trails.entries()].map(([at, node]) => {
        const { source, column, step, path, next } = node;
        return (
          <li key={at}>
            {step ? (
              <a class="link" href={addressOf({ step, output: column && source, column })}>
                {nameOf(node)}
              </a>
            ) : (
              <code>{nameOf(node)}</code>
            )}
            <small>{listed(path && ['$', ...path].join('.'), endOf(node))}</small>
            {next.length > 0 && <TrailList trails={next} />}
          </li>
        );
      })}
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
