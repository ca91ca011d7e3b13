import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { RunSummary } from '../src/server/run-view.js';
import { Dot, moveFocus, Quiet } from './parts.js';
import type { Place } from './place.js';
import { addressOf, go } from './place.js';
import type { ShownStep } from './subject.js';
import { statusOf } from './subject.js';
import { counted, duration, listed, moment } from './words.js';

export const outcomeOf = ({ status, seconds, warnings }: RunSummary): string =>
  listed(status, duration(seconds), warnings > 0 && counted(warnings, 'warning'));

export function StepList({ steps, place, chosen }: { steps: ShownStep[]; place: Place; chosen?: string }): VNode {
  const [search, setSearch] = useState('');
  const words = search.toLowerCase().split(/\s+/);
  const found = steps.filter(({ name }) => words.every((word) => name.toLowerCase().includes(word)));
  const stop = found.find(({ name }) => name === chosen) ?? found[0];
  const placeOf = ({ name }: ShownStep): Place => ({ run: place.run, tab: place.tab, view: place.view, step: name });
  return (
    <nav aria-label="Steps" class="steps">
      <input
        type="search"
        aria-label="Find a step"
        placeholder={`Find among ${counted(steps.length, 'step')}`}
        onInput={({ currentTarget }) => setSearch(currentTarget.value)}
        onKeyDown={({ key }) => key === 'Enter' && found[0] && go(placeOf(found[0]))}
      />
      <div class="list">
        {found.map((step) => (
          <a
            key={step.name}
            href={addressOf(placeOf(step))}
            aria-current={step.name === chosen}
            tabIndex={step === stop ? 0 : -1}
            onKeyDown={moveFocus}
          >
            <Dot status={statusOf(step)} />
            {step.name}
          </a>
        ))}
        {steps.length > 0 && found.length === 0 && <Quiet>No step has that in its name.</Quiet>}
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
