import type { VNode } from 'preact';
import type { Grid } from '../src/server/grid.js';
import type { Versions as RecordVersions } from '../src/server/versions.js';
import { Panel } from './panel.js';
import { Awaiting, GridView, Quiet, Table } from './parts.js';
import { go, type Place } from './place.js';
import { route, useFetched } from './server.js';

/** What can be shown of any stored table, whether or not a step fills it. */

export interface TableProps {
  table?: string;
  place: Place;
  /** Changes when what the server would answer may have. */
  version: unknown;
}

export function StoredRows({ table, place, version }: TableProps): VNode {
  const fetched = useFetched<Grid>(route('table', { table, offset: place.offset }), version);
  return <Awaiting fetched={fetched}>{(grid) => <GridView grid={grid} place={place} />}</Awaiting>;
}

export function Profile({ table, version }: TableProps): VNode {
  return (
    <Awaiting fetched={useFetched<Grid>(route('profile', { table }), version)}>
      {(grid) => <GridView grid={grid} />}
    </Awaiting>
  );
}

export function Versions({ table, place, version }: TableProps): VNode {
  const values = new URLSearchParams(place.record).getAll('key');
  const blank = useFetched<RecordVersions>(route('versions', { table }));
  const found = useFetched<RecordVersions>(
    values.length > 0 ? route('versions', { table, key: values }) : undefined,
    version,
  );
  const find = (event: SubmitEvent): void => {
    event.preventDefault();
    const typed = new FormData(event.target as HTMLFormElement).getAll('key').map((value) => ['key', String(value)]);
    go({ ...place, record: String(new URLSearchParams(typed)) });
  };
  const marksIn =
    ({ columns, changed }: RecordVersions) =>
    (row: number, column: number) =>
      changed[row]?.includes(`${columns[column]}`) ?? false;
  return (
    <Awaiting fetched={blank}>
      {({ key }) => (
        <>
          <form onSubmit={find}>
            {key.map((name, at) => (
              <input key={name} name="key" aria-label={name} placeholder={name} defaultValue={values[at]} />
            ))}
            <button type="submit">Show versions</button>
          </form>
          {values.length > 0 ? (
            <Awaiting fetched={found}>{(versions) => <GridView grid={versions} marks={marksIn(versions)} />}</Awaiting>
          ) : (
            <Quiet>Give a record's key, as Rows shows it.</Quiet>
          )}
        </>
      )}
    </Awaiting>
  );
}

export const keepsHistory = (columns: readonly { name: string }[] = []): boolean =>
  columns.some(({ name }) => name === '__start');

export function TablePanel(props: TableProps): VNode {
  const { table, place, version } = props;
  const fetched = useFetched<{ name: string; type: string }[]>(route('columns', { table }), version);
  const tabs = ['Rows', 'Columns', 'Profile', ...(keepsHistory(fetched.answer) ? ['Versions'] : [])];
  const open = tabs.find((tab) => tab === place.tab) ?? 'Rows';
  const Tab = { Rows: StoredRows, Profile, Versions }[open];
  return (
    <Panel
      name={`${table}`}
      facts="a table in the warehouse"
      tabs={tabs}
      open={open}
      here={{ table, view: place.view }}
    >
      {Tab ? (
        <Tab {...props} />
      ) : (
        <Awaiting fetched={fetched}>
          {(columns) => <Table headings={['Column', 'Type']} rows={columns.map(({ name, type }) => [name, type])} />}
        </Awaiting>
      )}
    </Panel>
  );
}
