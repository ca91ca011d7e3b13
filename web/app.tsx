import type { VNode } from 'preact';
import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { Pulse } from '../src/server/api.js';
import type { ProjectView } from '../src/server/project-view.js';
import type { RunView } from '../src/server/run-view.js';
import { Graph } from './graph.js';
import { trailsOf } from './lineage.js';
import { Quiet } from './parts.js';
import { addressOf, go, usePlace } from './place.js';
import { call, useFetched } from './server.js';
import { outcomeOf, RunList, StepList } from './sidebar.js';
import { StepPanel } from './step-panel.js';
import { ofProject, ofRun } from './subject.js';
import { EnvironmentDiff, Timeline } from './views.js';
import { listed, moment } from './words.js';

/** A second press this soon after the first is a double click, even if the first run has already ended. */
const DOUBLE_CLICK_MILLISECONDS = 1000;

function TokenForm({ onToken }: { onToken(): void }): VNode {
  const submit = (event: SubmitEvent): void => {
    event.preventDefault();
    sessionStorage.setItem('token', String(new FormData(event.target as HTMLFormElement).get('token')));
    onToken();
  };
  return (
    <main class="token">
      <h1>Rowsmith</h1>
      <Quiet>
        {sessionStorage.getItem('token') ? 'That token was refused.' : 'This server needs the value of ROWSMITH_TOKEN.'}
      </Quiet>
      <form onSubmit={submit}>
        <input type="password" name="token" aria-label="Token" />
        <button type="submit">Open</button>
      </form>
    </main>
  );
}

/** `written` is the project of a static site, which has no server. */
export function App({ written }: { written?: ProjectView }): VNode {
  const place = usePlace();
  const [nudges, nudge] = useState(0);
  const pulse = useFetched<Pulse>(written ? undefined : 'runs', nudges, 1000);
  const { runs = [], edition, going, fault } = pulse.answer ?? {};
  const lastEnded = runs.find(({ status }) => status !== 'running');
  const version = listed(edition, lastEnded?.id, lastEnded?.seconds);
  const now = useFetched<ProjectView>(pulse.answer && 'project', version);
  const status = runs.find(({ id }) => id === place.run)?.status;
  const then = useFetched<RunView>(
    pulse.answer && place.run && `runs/${encodeURIComponent(place.run)}`,
    listed(version, status, nudges),
    status === 'running' ? 400 : undefined,
  );
  const [project, run] = [written ?? now.answer, then.answer];

  const subject = useMemo(
    () => (place.run ? run && ofRun(run) : project && ofProject(project)),
    [place.run, run, project],
  );
  const steps = subject?.steps ?? [];
  const step = steps.find(({ name }) => name === place.step) ?? steps.find(({ error }) => error) ?? steps[0];
  const output = step?.outputs.find(({ id, name }) => (id ?? name) === place.output) ?? step?.outputs[0];
  const trails =
    subject && place.column && output?.id
      ? trailsOf(subject.links, { source: output.id, column: place.column, step: step?.name })
      : undefined;
  const name = project?.name ?? run?.pipeline ?? 'Rowsmith';
  useEffect(() => {
    document.title = listed(step?.name, name);
  }, [step?.name, name]);

  const [refusal, setRefusal] = useState<string>();
  const busyUntil = useRef(0);
  const launch = async (path: string, body: object): Promise<void> => {
    if (Date.now() < busyUntil.current) return;
    const earliest = Date.now() + DOUBLE_CLICK_MILLISECONDS;
    busyUntil.current = Number.POSITIVE_INFINITY;
    setRefusal(undefined);
    await call<{ id: string }>(path, { body }).then(
      ({ id }) => go({ run: id }),
      ({ message }: Error) => setRefusal(message),
    );
    busyUntil.current = earliest;
    nudge((count) => count + 1);
  };
  const stop = (): Promise<void> =>
    call(`runs/${going}/stop`, { body: {} }).then(
      () => nudge((count) => count + 1),
      ({ message }: Error) => setRefusal(message),
    );

  if (pulse.error?.needsToken) return <TokenForm onToken={() => nudge(nudges + 1)} />;
  const broken = project?.steps.find(({ error }) => error);
  const alerts = [
    refusal,
    (pulse.error ?? then.error ?? now.error)?.message,
    broken && `As the project is now, ${broken.name} cannot run: ${broken.error?.message}`,
    fault && fault.id === place.run && fault.message,
  ].filter(Boolean);
  const vars = Object.entries(run?.vars ?? {}).map(([key, value]) => `${key}=${value}`);
  const other = place.run ? 'timeline' : project?.env && 'diff';
  const view = place.view === other ? other : undefined;
  return (
    <>
      <header>
        <img src="icon.svg" alt="" width="22" height="22" />
        <h1>{name}</h1>
        <p role="status">
          {run
            ? listed(`Run of ${moment(run.startedAt)}`, outcomeOf(run), ...vars, run.warehouse)
            : project?.warehouse && `Runs write to ${project.warehouse}`}
        </p>
        {other && (
          <a href={addressOf({ ...place, view: view ? undefined : other })}>
            {view ? 'Graph' : other === 'diff' ? 'Differences' : 'Timeline'}
          </a>
        )}
        {run?.canRetry && !going && (
          <button type="button" onClick={() => launch(`runs/${run.id}/retry`, {})}>
            Retry
          </button>
        )}
        {going && (
          <button type="button" onClick={stop}>
            Stop
          </button>
        )}
        {!written && (
          <button
            type="button"
            class="primary"
            aria-disabled={going !== undefined}
            onClick={() => going || launch('runs', {})}
          >
            Run
          </button>
        )}
      </header>
      <div id="alert" role="alert">
        {alerts.map((text) => (
          <p key={text}>{text}</p>
        ))}
      </div>
      <aside>
        <StepList steps={steps} place={place} chosen={step?.name} />
        {!written && <RunList runs={runs} place={place} project={project?.name} />}
      </aside>
      <main>
        {view === 'timeline' && run && <Timeline run={run} />}
        {view === 'diff' && <EnvironmentDiff version={version} />}
        {!view && subject && <Graph subject={subject} place={place} chosen={step?.name} trails={trails} />}
        {step && (
          <StepPanel
            step={step}
            output={output}
            place={place}
            trails={trails}
            version={listed(version, step.record?.status)}
            onRun={written ? undefined : (select) => launch('runs', { select })}
          />
        )}
      </main>
    </>
  );
}
