import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import type { PastStep, Reject } from '../src/server/api.js';
import type { Grid } from '../src/server/grid.js';
import { LineagePane } from './lineage.js';
import { longestOf, RefreshTime, savingText } from './model-tabs.js';
import { Awaiting, Bar, GridView, moveFocus, Pager, Quiet, Table } from './parts.js';
import { addressOf } from './place.js';
import { route, useFetched } from './server.js';
import type { TabProps } from './tab-props.js';
import { StoredRows } from './table-tabs.js';
import { listed, moment } from './words.js';

export function Columns({ step, output, place, trails }: TabProps): VNode {
  const chosen = useRef<HTMLAnchorElement>(null);
  // A link in the lineage is gone once it has been followed, and the focus goes to where it led.
  useEffect(() => {
    if (document.activeElement === document.body) chosen.current?.focus();
  }, [step.name, place.column]);
  if (step.isPending)
    return <Quiet>Working out its columns. This waits for whatever is writing to a DuckDB file.</Quiet>;
  if (!output)
    return <Quiet>{step.note ? `Its columns are unknown: ${step.note}.` : 'It has no columns to show.'}</Quiet>;
  const stop = output.columns.find(({ name }) => name === place.column) ?? output.columns[0];
  const isDescribed = output.columns.some(({ description }) => description);
  const rows = output.columns.map(({ name, type, description = '' }) => {
    const isChosen = name === place.column;
    const href = addressOf({
      view: place.view,
      step: step.name,
      tab: 'Columns',
      output: output.id,
      column: isChosen ? undefined : name,
    });
    const link = (
      <a
        class="link"
        href={href}
        aria-current={isChosen}
        ref={isChosen ? chosen : null}
        tabIndex={name === stop?.name ? 0 : -1}
        onKeyDown={moveFocus}
      >
        {name}
      </a>
    );
    return [
      place.run ? name : link,
      listed(type, output.key?.includes(name) && 'key'),
      ...(isDescribed
        ? [
            <span key="description" class="prose">
              {description}
            </span>,
          ]
        : []),
    ];
  });
  return (
    <div class="split">
      <div>
        <Table headings={['Column', 'Type', ...(isDescribed ? ['Description'] : [])]} rows={rows} />
        {step.note && <Quiet>Shown {step.note}.</Quiet>}
      </div>
      <div id="lineage">
        {trails ? (
          <LineagePane trails={trails} />
        ) : (
          <Quiet>
            {place.run
              ? 'Lineage is shown for the project as it is now.'
              : 'Choose a column to see where it comes from and where it goes.'}
          </Quiet>
        )}
      </div>
    </div>
  );
}

export function Rows(props: TabProps): VNode {
  return props.table && props.step.role !== 'model' ? <StoredRows {...props} /> : <GivenRows {...props} />;
}

function GivenRows({ step, output, place, version }: TabProps): VNode {
  const { run, offset } = place;
  const path = route(run ? `runs/${run}/rows` : 'rows', { step: step.name, output: output?.name, offset });
  const fetched = useFetched<Grid>(path, version);
  return (
    <>
      <Awaiting fetched={fetched}>{(grid) => <GridView grid={grid} place={place} />}</Awaiting>
      {run && fetched.error && (
        <a href={addressOf({ step: step.name, tab: 'Rows' })}>Show the rows that it gives now</a>
      )}
    </>
  );
}

export function Rejects({ step, place, version }: TabProps): VNode {
  const fetched = useFetched<Reject[]>(
    route(`runs/${place.run}/rejects`, { step: step.name, offset: place.offset }),
    version,
  );
  const total = step.record?.rejects ?? 0;
  const list = (rejects: Reject[]): VNode => (
    <>
      <Pager
        place={place}
        shown={rejects.length}
        total={total}
        hasMore={Number(place.offset ?? 0) + rejects.length < total}
      />
      {[...rejects.entries()].map(([at, { file, line, column, cause, record }]) => (
        <details key={at}>
          <summary>
            <code>{listed([file, line].filter(Boolean).join(':'), column)}</code> {cause}
          </summary>
          <pre>{record}</pre>
        </details>
      ))}
    </>
  );
  return (
    <Awaiting fetched={fetched}>
      {(rejects) => (rejects.length > 0 ? list(rejects) : <Quiet>The rejects are no longer kept.</Quiet>)}
    </Awaiting>
  );
}

export const Sql = ({ step }: TabProps): VNode => <pre>{step.text ?? step.sql}</pre>;

export const Checks = ({ step }: TabProps): VNode => <pre>{step.checks.join('\n')}</pre>;

export function History({ step, version }: TabProps): VNode {
  const table = (past: PastStep[]): VNode => {
    const mostRows = Math.max(1, ...past.map(({ rows = 0 }) => rows));
    const times = past.map(({ seconds, refresh }) => ({ seconds, rebuildSeconds: refresh?.rebuildSeconds }));
    const inPlace = times.filter(({ rebuildSeconds }) => rebuildSeconds !== undefined);
    const total = (key: keyof (typeof times)[number]): number => inPlace.reduce((sum, one) => sum + (one[key] ?? 0), 0);
    const rows = past.map(({ id, startedAt, status, rows: count, seconds, refresh }) => [
      <a key="run" href={addressOf({ run: id, step: step.name })}>
        {moment(startedAt)}
      </a>,
      listed(status, refresh?.kind),
      <span key="rows">
        <Bar share={(count ?? 0) / mostRows} /> {count?.toLocaleString('en')}
      </span>,
      seconds === undefined ? (
        ''
      ) : (
        <RefreshTime key="time" seconds={seconds} rebuildSeconds={refresh?.rebuildSeconds} most={longestOf(times)} />
      ),
    ]);
    return (
      <>
        {inPlace.length > 0 && (
          <Quiet>{`${savingText(total('seconds'), total('rebuildSeconds'))} by the refreshes in place, against as many rebuilds.`}</Quiet>
        )}
        <Table headings={['Run', 'Outcome', 'Rows', 'Time']} rows={rows} />
      </>
    );
  };
  const fetched = useFetched<PastStep[]>(route('history', { step: step.name }), version);
  return (
    <Awaiting fetched={fetched}>
      {(past) => (past.length > 0 ? table(past) : <Quiet>No recent run has had this step.</Quiet>)}
    </Awaiting>
  );
}
