import type { VNode } from 'preact';
import { useEffect, useMemo, useState } from 'preact/hooks';
import type { ProjectOutline, ProjectView } from '../src/server/project-view.js';
import type { Pulse } from '../src/server/pulse.js';
import type { RunView } from '../src/server/run-view.js';
import { freshnessByStep } from './freshness.js';
import { Graph } from './graph.js';
import { Header, useControls } from './header.js';
import { Quiet } from './parts.js';
import { type Place, usePlace } from './place.js';
import { useEvents, useFetched } from './server.js';
import { Finder, outcomeOf, RunList } from './sidebar.js';
import { StepPanel } from './step-panel.js';
import { ofOutline, ofProject, ofRun, type ShownOutput, type ShownStep, type Subject } from './subject.js';
import { TablePanel } from './table-tabs.js';
import { EnvironmentDiff, Timeline } from './views.js';
import { clock, listed, moment } from './words.js';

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

/** The time by the server's clock. While `isTicking`, the page is drawn again each second. */
function useServerTime(sentAt: number | undefined, isTicking: boolean): number {
  const ahead = useMemo(() => (sentAt ?? Date.now()) - Date.now(), [sentAt]);
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = isTicking ? setInterval(() => tick(Date.now()), 1000) : undefined;
    return () => clearInterval(timer);
  }, [isTicking]);
  return Date.now() + ahead;
}

/** What the address names. Where that is gone, something else is shown, and `gone` says so. */
function chosenIn(
  { steps }: Subject,
  place: Place,
): { step?: ShownStep; output?: ShownOutput; column?: string; gone?: string } {
  const named = steps.find(({ name }) => name === place.step);
  const step = named ?? steps.find(({ error }) => error) ?? steps[0];
  const namedOutput = named?.outputs.find(({ id, name }) => (id ?? name) === place.output);
  const shown = { step, output: namedOutput ?? step?.outputs[0] };
  const lacks = (what: string): typeof shown & { gone: string } => ({
    ...shown,
    gone: `${place.run ? 'This run' : 'The project'} has no ${what}.`,
  });
  if (place.step && !named) return lacks(`step ${place.step}`);
  if (!named || named.isPending) return shown;
  if (place.output && !namedOutput) return lacks(`output ${place.output}`);
  const column = shown.output?.columns.find(({ name }) => name === place.column)?.name;
  return place.column && !column ? lacks(`column ${place.step}.${place.column}`) : { ...shown, column };
}

/** `written` is the project of a static site, which has no server. */
export function App({ written }: { written?: ProjectView }): VNode {
  const place = usePlace();
  const [tokens, setTokens] = useState(0);
  const [pulse, setPulse] = useState<Pulse & { sentAt: number }>();
  const lost = useEvents(written ? undefined : 'events', setPulse, tokens);
  const { runs = [], edition, going, fault } = pulse ?? {};
  const lastEnded = runs.find(({ status }) => status !== 'running');
  // Under a follower, files land and runs end all the time, and to plan again for each would take the warehouse from it.
  const follower = pulse?.followers[0];
  const state = follower ? [pulse.codeEdition, follower.followingSince] : [edition, lastEnded?.id, lastEnded?.seconds];
  const version = listed(...state, lost?.message);
  const now = useFetched<ProjectView>(pulse && 'project', version);
  const isSettled = (now.answer ?? now.error) !== undefined;
  const outline = useFetched<ProjectOutline>(pulse && !isSettled ? 'outline' : undefined).answer;
  const tables = useFetched<string[]>(isSettled ? 'tables' : undefined, version).answer;
  const then = useFetched<RunView>(
    pulse && place.run && `runs/${encodeURIComponent(place.run)}`,
    listed(version, runs.find(({ id }) => id === place.run)?.version, runs[0]?.id),
  );
  const [project, run] = [written ?? now.answer, then.answer];
  const subject = useMemo(
    () => (place.run ? run && ofRun(run) : project ? ofProject(project) : outline && ofOutline(outline)),
    [place.run, run, project, outline],
  );
  const { step, output, column, gone } = subject && !place.table ? chosenIn(subject, place) : {};
  const trails = useMemo(() => {
    const [graph, start] = [subject?.columns, { source: output?.id ?? '', column, step: step?.name }];
    return graph && column ? { up: graph.trace(start, 'upstream'), down: graph.trace(start, 'downstream') } : undefined;
  }, [subject, output, column]);

  const known = project ?? outline;
  const followers = (lost ? [] : (pulse?.followers ?? [])).filter(
    ({ pipeline, warehouse }) => pipeline === project?.name && warehouse === project.warehouse,
  );
  const freshness = freshnessByStep(place.run ? [] : followers, useServerTime(pulse?.sentAt, followers.length > 0));
  const controls = useControls(listed(version, going, place.run));
  const name = known?.name ?? run?.pipeline ?? 'Rowsmith';
  useEffect(() => {
    document.title = listed(place.table ?? step?.name, name);
  }, [place.table, step?.name, name]);

  if (lost?.needsToken) return <TokenForm onToken={() => setTokens(tokens + 1)} />;
  const broken = project?.steps.find(({ error }) => error);
  const alerts = [
    controls.refusal,
    (lost ?? then.error ?? now.error)?.message,
    gone,
    broken && `As the project is now, ${broken.name} cannot run: ${broken.error?.message}`,
    fault && fault.id === (place.run ?? 'follower') && fault.message,
    ...(run?.hooks ?? []).map(({ text, hasFailed }) => hasFailed && text),
  ].filter(Boolean);
  const since = followers[0]?.followingSince;
  const status = run
    ? listed(
        `Run of ${moment(run.startedAt)}`,
        outcomeOf(run),
        ...Object.entries(run.vars).map(([key, value]) => `${key}=${value}`),
        run.warehouse,
      )
    : listed(
        followers.length > 0 && (since ? `Following since ${clock(since)}` : 'Catching up'),
        known?.warehouse && `Runs write to ${known.warehouse}`,
      );
  const otherView = place.run ? 'timeline' : project?.env ? 'diff' : undefined;
  const view = place.view === otherView ? otherView : undefined;
  return (
    <>
      <Header
        {...{ name, status, place, otherView, run, going }}
        isFollowed={followers.length > 0}
        controls={written ? undefined : controls}
      />
      <div id="alert" role="alert">
        {alerts.map((text) => (
          <p key={text}>{text}</p>
        ))}
      </div>
      <aside>
        <Finder steps={subject?.steps ?? []} tables={tables} freshness={freshness} place={place} chosen={step?.name} />
        {!written && <RunList runs={runs} place={place} project={known?.name} />}
      </aside>
      <main>
        {view === 'timeline' && run && <Timeline run={run} />}
        {view === 'diff' && <EnvironmentDiff version={version} />}
        {!view && subject && (
          <Graph subject={subject} place={place} chosen={step?.name} trails={trails} freshness={freshness} />
        )}
        {!subject && <p class="quiet waiting">{alerts.length > 0 ? '' : 'Loading…'}</p>}
        {place.table && <TablePanel table={place.table} place={place} version={version} />}
        {step && (
          <StepPanel
            {...{ step, output, place, trails }}
            freshness={freshness.get(step.name)}
            version={listed(version, step.record?.status, step.record?.rejects)}
            onRun={written ? undefined : (select) => controls.launch('runs', { select })}
          />
        )}
      </main>
    </>
  );
}
