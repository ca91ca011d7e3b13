import type { VNode } from 'preact';
import type { RunView } from '../src/server/run-view.js';
import type { Difference } from '../src/warehouse/diff.js';
import { Awaiting, Bar, Quiet, Table } from './parts.js';
import { addressOf } from './place.js';
import { useFetched } from './server.js';
import { duration, listed } from './words.js';

/** What can be shown in place of the graph. */

export function Timeline({ run }: { run: RunView }): VNode {
  const spans = Object.entries(run.spans).sort(([, a], [, b]) => a.start - b.start);
  const first = spans[0]?.[1].start ?? 0;
  const last = Math.max(
    first + 1,
    run.status === 'running' ? Date.now() : 0,
    ...spans.map(([, { start, end = start }]) => end),
  );
  const rows = spans.map(([task, { start, end = last }]) => [
    <a key="task" href={addressOf({ run: run.id, step: task, view: 'timeline' })}>
      {task}
    </a>,
    <Bar
      key="bar"
      from={(start - first) / (last - first)}
      share={(end - start) / (last - first)}
      status={run.records[task]?.status}
    />,
    listed(run.records[task]?.status, duration((end - start) / 1000)),
  ]);
  return (
    <section class="sheet timeline" aria-label="Timeline">
      {rows.length > 0 ? (
        <Table headings={['Task', `Over ${duration((last - first) / 1000)}`, 'Outcome']} rows={rows} />
      ) : (
        <Quiet>No task has started.</Quiet>
      )}
    </section>
  );
}

/** `facts` are the lines that `rowsmith diff` prints. */
type ShownDifference = Difference & { facts: string[] };

function TableDifference({ before, after, isEqual, facts, samples }: Omit<ShownDifference, 'key'>): VNode {
  // In quotes, so that null is not the text null, and a space at the end shows.
  const cells = (row: object): string =>
    listed(...Object.entries(row).map(([name, value]) => `${name}: ${JSON.stringify(value)}`));
  const lines = [
    ...samples.removed.map((row) => ['removed', '', cells(row), '']),
    ...samples.added.map((row) => ['added', '', '', cells(row)]),
    ...samples.changed.map((row) => ['changed', cells(row.key), cells(row.before), cells(row.after)]),
  ];
  return (
    <div>
      <h3>{`${before} and ${after} ${isEqual ? 'are equal' : 'differ'}`}</h3>
      {!isEqual && facts.map((fact) => <p key={fact}>{fact}</p>)}
      {lines.length > 0 && <Table headings={['Sample', 'Of', 'In production', 'Here']} rows={lines} />}
    </div>
  );
}

export function EnvironmentDiff({ version }: { version: unknown }): VNode {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: a pane that scrolls must be within the keyboard's reach
    <section class="sheet" aria-label="Differences from production" tabIndex={0}>
      <Awaiting fetched={useFetched<ShownDifference[]>('diff', version)}>
        {(differences) =>
          differences.map(({ key, ...difference }) => <TableDifference key={difference.after} {...difference} />)
        }
      </Awaiting>
    </section>
  );
}
