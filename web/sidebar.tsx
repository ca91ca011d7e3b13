import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { RunSummary } from '../src/server/run-view.js';
import type { Freshness } from './freshness.js';
import { Dot, moveFocus, Quiet } from './parts.js';
import type { Place } from './place.js';
import { addressOf, go } from './place.js';
import type { ShownStep } from './subject.js';
import { statusOf } from './subject.js';
import { counted, duration, listed, moment } from './words.js';

export const outcomeOf = ({ status, seconds, warnings, failedHooks }: RunSummary): string =>
  listed(
    status,
    duration(seconds),
    warnings > 0 && counted(warnings, 'warning'),
    failedHooks > 0 && counted(failedHooks, 'failed hook'),
  );

/** A warehouse may have thousands, which a search narrows. */
const MAX_TABLES = 200;

interface FinderProps {
  steps: ShownStep[];
  tables?: string[];
  freshness: ReadonlyMap<string, Freshness>;
  place: Place;
  chosen?: string;
}

export function Finder({ steps, tables = [], freshness, place, chosen }: FinderProps): VNode {
  const [search, setSearch] = useState('');
  const words = search.toLowerCase().split(/\s+/);
  const matches = (name = ''): boolean => words.every((word) => name.toLowerCase().includes(word));
  const stepLinks = steps
    .filter(({ name, outputs }) => matches(name) || outputs.some(({ id }) => matches(id)))
    .map((step) => ({
      name: step.name,
      to: { run: place.run, tab: place.tab, view: place.view, step: step.name } as Place,
      isChosen: step.name === chosen,
      status: freshness.get(step.name)?.state ?? statusOf(step) ?? '',
    }));
  const foundTables = tables.filter(matches);
  const tableLinks = foundTables.slice(0, MAX_TABLES).map((table) => ({
    name: table,
    to: { table, tab: place.table && place.tab } as Place,
    isChosen: table === place.table,
    status: 'table',
  }));
  const links = [...stepLinks, ...tableLinks];
  const stop = links.find(({ isChosen }) => isChosen) ?? links[0];
  const linkTo = (link: (typeof links)[number]): VNode => (
    <a
      key={addressOf({ step: link.to.step, table: link.to.table })}
      href={addressOf(link.to)}
      aria-current={link.isChosen}
      tabIndex={link === stop ? 0 : -1}
      onKeyDown={moveFocus}
    >
      <Dot status={link.status} />
      {link.name}
    </a>
  );
  return (
    <nav aria-label="Steps and tables" class="steps">
      <input
        type="search"
        aria-label="Find a step or table"
        placeholder={`Find in ${counted(steps.length, 'step')}${tables.length > 0 ? `, ${counted(tables.length, 'table')}` : ''}`}
        onInput={({ currentTarget }) => setSearch(currentTarget.value)}
        onKeyDown={({ key }) => key === 'Enter' && links[0] && go(links[0].to)}
      />
      <div class="list">
        {stepLinks.map(linkTo)}
        {tableLinks.length > 0 && <h2>Tables</h2>}
        {tableLinks.map(linkTo)}
        {foundTables.length > MAX_TABLES && (
          <Quiet>{`${foundTables.length - MAX_TABLES} more: search to find them.`}</Quiet>
        )}
        {search && links.length === 0 && <Quiet>Nothing has that in its name.</Quiet>}
      </div>
    </nav>
  );
}

export function RunList({ runs, place, project }: { runs: RunSummary[]; place: Place; project?: string }): VNode {
  const isListed = runs.some(({ id }) => id === place.run);
  return (
    <nav aria-label="Runs" class="runs">
      <div class="list">
        <a
          href={addressOf({ step: place.step })}
          aria-current={!place.run}
          tabIndex={isListed ? -1 : 0}
          onKeyDown={moveFocus}
        >
          <strong>The project as it is now</strong>
        </a>
        {runs.map((run) => (
          <a
            key={run.id}
            href={addressOf({ run: run.id })}
            aria-current={run.id === place.run}
            tabIndex={run.id === place.run ? 0 : -1}
            onKeyDown={moveFocus}
          >
            <Dot status={run.status} />
            <span>
              {moment(run.startedAt)}
              <small>{listed(run.pipeline !== project && run.pipeline, outcomeOf(run))}</small>
            </span>
          </a>
        ))}
      </div>
    </nav>
  );
}
