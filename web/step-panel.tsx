import type { VNode } from 'preact';
import { Quiet } from './parts.js';
import { addressOf, go } from './place.js';
import type { ShownStep } from './subject.js';
import type { TabProps } from './tabs.js';
import { Checks, Columns, History, Profile, Rejects, Rows, Sql, Versions } from './tabs.js';
import { counted, duration, listed } from './words.js';

/** `onRun` is unset on a static site, which has no server to ask. */
type PanelProps = TabProps & { onRun?(select: string[]): void };

function tabsFor({ step, output, place, onRun }: PanelProps): [string, (props: TabProps) => VNode][] {
  const isStored = onRun && !place.run && output && ['load', 'model'].includes(step.role);
  const tabs: [string, (props: TabProps) => VNode, unknown][] = [
    ['Columns', Columns, true],
    ['Rows', Rows, onRun],
    ['Rejects', Rejects, step.record?.rejects],
    ['SQL', Sql, step.text ?? step.sql],
    ['Checks', Checks, step.checks.length],
    ['Profile', Profile, isStored],
    ['Versions', Versions, isStored && output.columns.some(({ name }) => name === '__start')],
    ['History', History, onRun],
  ];
  return tabs.filter(([, , isShown]) => isShown).map(([name, tab]) => [name, tab]);
}

function factsOf({ kind, record, planned, when, forEach }: ShownStep): string {
  const { status, rows, seconds, note, skipped, tables = [] } = record ?? {};
  const refresh =
    planned &&
    { view: 'a view', incremental: 'refreshed incrementally', full: `rebuilt in full, since ${planned.reason}` }[
      planned.kind
    ];
  const effects = tables.slice(0, 1).map(({ table, effect }) => `${table} ${effect}`);
  return listed(
    kind,
    status,
    rows !== undefined && counted(rows, 'row'),
    duration(seconds),
    skipped,
    note,
    ...effects,
    refresh,
    when && `when ${when}`,
    forEach && `for each of ${forEach}`,
  );
}

export function StepPanel(props: PanelProps): VNode {
  const { step, output, place, onRun } = props;
  const { name, description, error, warnings, outputs, record } = step;
  const tabs = tabsFor(props);
  const [open, Tab] = tabs.find(([tab]) => tab === place.tab) ?? ['Columns', Columns];
  const here = { run: place.run, step: name, output: place.output };
  const idOf = (one: TabProps['output']): string | undefined => one?.id ?? one?.name;
  return (
    <section id="step" aria-label="The chosen step">
      <div class="title">
        <h2>{name}</h2>
        <Quiet>{factsOf(step)}</Quiet>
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
        {onRun && !place.run && (
          <button type="button" onClick={() => onRun([`+${name}`])}>
            Run up to here
          </button>
        )}
      </div>
      <div class="tabs">
        {tabs.map(([tab]) => (
          <a key={tab} class="tab" href={addressOf({ ...here, tab })} aria-current={tab === open}>
            {tab}
            {tab === 'Rejects' && <em>{record?.rejects}</em>}
          </a>
        ))}
      </div>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a pane that scrolls must be within the keyboard's reach */}
      <div class="scroll" tabIndex={0}>
        {error && <p class="message failed">{[error.message, error.hint].filter(Boolean).join('\n')}</p>}
        {warnings.map((warning) => (
          <p key={warning} class="message">
            {warning}
          </p>
        ))}
        {description && <p class="description">{description}</p>}
        <Tab {...props} />
      </div>
    </section>
  );
}
