import type { VNode } from 'preact';
import { Live, Stages, Verify } from './model-tabs.js';
import { Panel } from './panel.js';
import { go } from './place.js';
import type { ShownStep } from './subject.js';
import type { TabProps } from './tab-props.js';
import { keepsHistory, Profile, Versions } from './table-tabs.js';
import { Checks, Columns, History, Rejects, Rows, Sql } from './tabs.js';
import { counted, duration, listed } from './words.js';

/** `onRun` is unset on a static site, which has no server to ask. */
type PanelProps = Omit<TabProps, 'table'> & { onRun?(select: string[]): void };

/** The first is the one that opens. */
function tabsFor(
  { step, output, place, freshness, onRun }: PanelProps,
  table?: string,
): Map<string, (props: TabProps) => VNode> {
  const tabs: [string, (props: TabProps) => VNode, unknown][] = [
    ['Live', Live, freshness],
    ['Columns', Columns, true],
    ['Rows', Rows, onRun],
    ['Rejects', Rejects, step.record?.rejects],
    ['SQL', Sql, step.text ?? step.sql],
    ['Stages', Stages, step.stages?.length],
    ['Checks', Checks, step.checks.length],
    ['Profile', Profile, table],
    ['Versions', Versions, table && keepsHistory(output?.columns)],
    ['Verify', Verify, onRun && !place.run && step.role === 'model'],
    ['History', History, onRun],
  ];
  return new Map(tabs.filter(([, , isShown]) => isShown).map(([name, tab]) => [name, tab]));
}

function factsOf({ kind, record, planned, remark, when, forEach }: ShownStep): string {
  const { status, rows, seconds, summary } = record ?? {};
  const refresh =
    planned &&
    { view: 'a view', incremental: 'refreshes incrementally', full: `rebuilds in full, since ${planned.reason}` }[
      planned.kind
    ];
  return listed(
    kind,
    status,
    rows !== undefined && counted(rows, 'row'),
    duration(seconds),
    summary,
    remark,
    refresh,
    when && `when ${when}`,
    forEach && `for each of ${forEach}`,
  );
}

export function StepPanel(props: PanelProps): VNode {
  const { step, output, place, onRun } = props;
  const { name, role, description, error, warnings, outputs, record } = step;
  const table =
    onRun && !place.run && ['load', 'model', 'external'].includes(role) ? (output?.id ?? step.table) : undefined;
  const tabs = tabsFor(props, table);
  const open = [place.tab, place.column && 'Columns', ...tabs.keys()].find((tab) => tab && tabs.has(tab)) as string;
  const Tab = tabs.get(open) ?? Columns;
  const here = { run: place.run, view: place.view, step: name, output: place.output };
  const idOf = (one: TabProps['output']): string | undefined => one?.id ?? one?.name;
  const actions = (
    <>
      {outputs.length > 1 && (
        <select
          aria-label="Output"
          value={idOf(output)}
          onChange={({ currentTarget }) => go({ ...here, tab: open, output: currentTarget.value })}
        >
          {outputs.map((one) => (
            <option key={idOf(one)}>{idOf(one)}</option>
          ))}
        </select>
      )}
      {onRun && !place.run && !props.freshness && (
        <button type="button" onClick={() => onRun([`+${name}`])}>
          Run up to here
        </button>
      )}
    </>
  );
  return (
    <Panel
      name={name}
      facts={factsOf(step)}
      actions={actions}
      tabs={[...tabs.keys()]}
      open={open}
      counts={{ Rejects: record?.rejects }}
      here={here}
    >
      {error && <p class="message failed">{[error.message, error.hint].filter(Boolean).join('\n')}</p>}
      {warnings.map((warning) => (
        <p key={warning} class="message">
          {warning}
        </p>
      ))}
      {description && <p class="description">{description}</p>}
      <Tab {...props} table={table} />
    </Panel>
  );
}
