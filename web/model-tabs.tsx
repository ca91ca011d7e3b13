import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { ChangedRows } from '../src/server/changed-rows.js';
import { lagText, rateText } from './freshness.js';
import { Awaiting, Bar, Quiet, Table } from './parts.js';
import { route, useEvents, useFetched } from './server.js';
import type { TabProps } from './tab-props.js';
import { clock, counted, duration, listed } from './words.js';

/** How a model is kept up, and how that is going. */

const MAX_BATCHES = 10;

export function Stages({ step }: TabProps): VNode {
  const stages = step.stages ?? [];
  const at = (line: number | undefined): string => (line === undefined ? '' : `, line ${line}`);
  return (
    <ol class="stages">
      {[...stages.entries()].map(([index, { clause, line, reads, how, costs }]) => (
        <li key={index}>
          <strong>{`${index === stages.length - 1 ? 'table' : `stage ${index + 1}`}: ${clause}${at(line)}`}</strong>
          <small>{`reads ${reads.join(', ') || 'no table'}`}</small>
          <p>{how}</p>
          {costs.map((cost) => (
            <p key={cost.reason} class="message">
              {`dear${at(cost.line)}: ${cost.reason}`}
              {cost.sql && <code>{`\n${cost.sql}`}</code>}
            </p>
          ))}
        </li>
      ))}
    </ol>
  );
}

/** A refresh's time, against that of the model's last rebuild. */
export function RefreshTime({
  seconds = 0,
  rebuildSeconds,
  most,
}: {
  seconds?: number;
  rebuildSeconds?: number;
  most: number;
}): VNode {
  return (
    <span>
      <Bar share={seconds / most} whole={rebuildSeconds && rebuildSeconds / most} /> {duration(seconds)}
      {rebuildSeconds !== undefined && <span class="quiet">{`, rebuild ${duration(rebuildSeconds)}`}</span>}
    </span>
  );
}

export const longestOf = (times: readonly { seconds?: number; rebuildSeconds?: number }[]): number =>
  Math.max(1e-9, ...times.flatMap(({ seconds = 0, rebuildSeconds = 0 }) => [seconds, rebuildSeconds]));

/** On a small table a rebuild can be the quicker, and then it says so. */
export const savingText = (seconds: number, rebuildSeconds: number): string =>
  seconds <= rebuildSeconds
    ? `${duration(rebuildSeconds - seconds)} saved`
    : `${duration(seconds - rebuildSeconds)} lost`;

function Figure({ value, children }: { value: string; children: string }): VNode {
  return (
    <p>
      <strong>{value}</strong>
      <small>{children}</small>
    </p>
  );
}

export function Live({ step, freshness, table }: TabProps): VNode {
  if (!freshness) return <Quiet>No follower keeps this step current.</Quiet>;
  const { behind, lag, inPlace, recent, failure } = freshness;
  const most = longestOf(recent);
  const rows = recent.map(({ at, refresh, rows: count, added, removed, lag: late, ...times }) => [
    clock(at),
    added === undefined
      ? listed(refresh === 'full' && 'rebuilt', count !== undefined && counted(count, 'row'))
      : `+${added} −${removed}`,
    duration(late),
    times.seconds === undefined ? '' : <RefreshTime key="time" {...times} most={most} />,
  ]);
  return (
    <>
      {failure && (
        <p class="message failed">
          {`${failure.step && failure.step !== step.name ? `It waits for ${failure.step}: ` : ''}${failure.message}`}
        </p>
      )}
      <div class="figures">
        <Figure value={behind === undefined ? 'Current' : `${duration(behind)} behind`}>
          {lag === undefined ? 'it runs with each batch' : `its lag is ${lagText(lag)}`}
        </Figure>
        <Figure value={rateText(freshness) || 'No rows'}>over the last minute</Figure>
        {inPlace.count > 0 && (
          <Figure value={savingText(inPlace.seconds, inPlace.rebuildSeconds)}>
            {`against ${counted(inPlace.count, 'rebuild')}`}
          </Figure>
        )}
      </div>
      <div class="halves">
        <div>
          <h3>Latest refreshes</h3>
          {rows.length > 0 ? (
            <Table headings={['At', 'Rows', 'Behind', 'Took']} rows={rows} />
          ) : (
            <Quiet>Nothing has changed since the follower caught up.</Quiet>
          )}
        </div>
        {step.role === 'model' && step.planned?.kind !== 'view' && table && <Changes key={table} table={table} />}
      </div>
    </>
  );
}

function Changes({ table }: { table: string }): VNode {
  const [batches, setBatches] = useState<ChangedRows[]>();
  const error = useEvents<ChangedRows>(route('changes', { table }), (batch) =>
    setBatches((earlier = []) =>
      batch.rows.length > 0 || batch.note ? [batch, ...earlier].slice(0, MAX_BATCHES) : earlier,
    ),
  );
  const columns = batches?.[0]?.columns ?? [];
  const rows = (batches ?? [])
    .filter((batch) => batch.columns.join() === columns.join())
    .flatMap(({ at, rows: changed, note }) => [
      ...changed.map(({ isAdded, cells }, index) => [
        index === 0 ? clock(at) : '',
        <span key="sign" class={`sign ${isAdded ? 'done' : 'failed'}`}>
          {isAdded ? '+' : '−'}
        </span>,
        ...cells,
      ]),
      ...(note
        ? [
            [
              changed.length === 0 ? clock(at) : '',
              '…',
              <small key="note" class="aside">
                {note}
              </small>,
            ],
          ]
        : []),
    ]);
  return (
    <div id="changes">
      <h3>Latest changed rows</h3>
      {error && <Quiet>{error.message}</Quiet>}
      {rows.length > 0 && <Table headings={['At', 'Sign', ...columns]} rows={rows} />}
      {rows.length === 0 && !error && <Quiet>{batches ? 'Rows appear here as they change.' : 'Loading…'}</Quiet>}
    </div>
  );
}

export function Verify({ step }: TabProps): VNode {
  return (
    <Awaiting fetched={useFetched<string[]>(route('verify', { step: step.name }))}>
      {(lines) => <pre>{lines.join('\n')}</pre>}
    </Awaiting>
  );
}
