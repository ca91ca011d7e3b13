import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import type { PastStep, Reject } from '../src/server/api.js';
import type { Grid } from '../src/server/table-views.js';
import type { Trails } from './lineage.js';
import { LineagePane } from './lineage.js';
import { Awaiting, Bar, GridView, Pager, Quiet, Table } from './parts.js';
import type { Place } from './place.js';
import { addressOf, go } from './place.js';
import { route, useFetched } from './server.js';
import type { ShownStep } from './subject.js';
import { duration, listed, moment } from './words.js';

export interface TabProps {
  step: ShownStep;
  output: ShownStep['outputs'][number] | undefined;
  place: Place;
  trails?: Trails;
  /** Changes when what the server would answer may have. */
  version: unknown;
}

export function Columns({ step, output, place, trails }: TabProps): VNode {
  const chosen = useRef<HTMLAnchorElement>(null);
  // A link in the lineage is gone once it has been followed, and the focus goes to where it led.
  useEffect(() => {
    if (document.activeElement === document.body) chosen.current?.focus();
  }, [step.name, place.column]);
  if (!output)
    return <Quiet>{step.note ? `Its columns are unknown: ${step.note}.` : 'It has no columns to show.'}</Quiet>;
  const rows = output.columns.map(({ name, type }) => {
    const isChosen = name === place.column;
    const href = addressOf({ step: step.name, output: output.id, column: isChosen ? undefined : name });
    const link = (
      <a class="link" href={href} aria-current={isChosen} ref={isChosen ? chosen : null}>
        {name}
      </a>
    );
    return [place.run ? name : link, listed(type, output.key?.includes(name) && 'key')];
  });
  return (
    <div class="split">
      <div>
        <Table headings={['Column', 'Type']} rows={rows} />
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

export function Rows({ step, output, place, version }: TabProps): VNode {
  const { run, offset } = place;
  const isStored = !run && step.role === 'load' && output?.id !== undefined;
  const path = isStored
    ? route('table', { table: output.id, offset })
    : route(run ? `runs/${run}/rows` : 'rows', { step: step.name, output: output?.name, offset });
  return (
    <Awaiting fetched={useFetched<Grid>(path, version)}>{(grid) => <GridView grid={grid} place={place} />}</Awaiting>
  );
}

export function Profile({ output, version }: TabProps): VNode {
  return (
    <Awaiting fetched={useFetched<Grid>(route('profile', { table: output?.id }), version)}>
      {(grid) => <GridView grid={grid} />}
    </Awaiting>
  );
}

export function Versions({ output, place, version }: TabProps): VNode {
  const fetched = useFetched<Grid>(route('versions', { table: output?.id, key: place.record }), version);
  const find = (event: SubmitEvent): void => {
    event.preventDefault();
    go({ ...place, record: String(new FormData(event.target as HTMLFormElement).get('key')) });
  };
  const changed =
    ({ columns, rows }: Grid) =>
    (row: number, column: number) =>
      row > 0 && !columns[column]?.startsWith('__') && rows[row]?.[column] !== rows[row - 1]?.[column];
  return (
    <>
      <form onSubmit={find}>
        <input name="key" aria-label="The record's key" placeholder="The record's key" defaultValue={place.record} />
        <button type="submit">Show versions</button>
      </form>
      <Awaiting fetched={fetched}>{(grid) => <GridView grid={grid} marks={changed(grid)} />}</Awaiting>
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
          <pre>{typeof record === 'string' ? record : JSON.stringify(record)}</pre>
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
    const [mostRows = 1, mostSeconds = 1] = (['rows', 'seconds'] as const).map((key) =>
      Math.max(1e-9, ...past.map((one) => one[key] ?? 0)),
    );
    const rows = past.map(({ id, startedAt, status, rows: count, seconds, refresh }) => [
      <a key="run" href={addressOf({ run: id, step: step.name })}>
        {moment(startedAt)}
      </a>,
      listed(status, refresh?.kind),
      <span key="rows">
        <Bar share={(count ?? 0) / mostRows} /> {count?.toLocaleString('en')}
      </span>,
      <span key="time">
        <Bar share={(seconds ?? 0) / mostSeconds} /> {duration(seconds)}
      </span>,
    ]);
    return <Table headings={['Run', 'Outcome', 'Rows', 'Time']} rows={rows} />;
  };
  const fetched = useFetched<PastStep[]>(route('history', { step: step.name }), version);
  return (
    <Awaiting fetched={fetched}>
      {(past) => (past.length > 0 ? table(past) : <Quiet>No recent run has had this step.</Quiet>)}
    </Awaiting>
  );
}
