import { button, byId, counted, dot, duration, el, fill, listed, quiet } from './dom.js';
import { graph } from './graph.js';
import { stepPanel } from './step.js';

const state = { runs: [], tab: 'Columns' };

// A fragment never reaches a server or its logs. It is moved out of the address bar all the same.
const givenToken = /^#token=(.+)/.exec(location.hash)?.[1];
if (givenToken) {
  sessionStorage.setItem('token', decodeURIComponent(givenToken));
  history.replaceState(null, '', location.pathname);
}

async function api(path, { query = {}, body } = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value !== undefined));
  const response = await fetch(`api/${path}?${search}`, {
    method: body ? 'POST' : 'GET',
    headers: { authorization: `Bearer ${sessionStorage.getItem('token')}`, 'content-type': 'application/json' },
    body: body && JSON.stringify(body),
  }).catch(() => {
    throw new Error('The server does not answer.');
  });
  const answer = await response.json();
  if (!response.ok) throw new Error([answer.detail, answer.hint].filter(Boolean).join('\n'));
  return answer;
}

function showAlert(message) {
  Object.assign(byId('alert'), { textContent: message ?? '', hidden: !message });
}

function runSummary({ status, seconds, steps }) {
  const warnings = Object.values(steps).reduce((sum, step) => sum + step.warnings.length, 0);
  return listed(status, duration(seconds), warnings > 0 && counted(warnings, 'warning'));
}

function runItem(run) {
  const started = new Date(run.startedAt).toLocaleString([], { dateStyle: 'medium', timeStyle: 'medium' });
  const attributes = {
    class: 'run',
    'aria-pressed': run === state.run,
    title: run.id,
    click: () => actions.chooseRun(run.id),
  };
  return button(run.id, attributes, el('strong', {}, dot(run.status), started), el('small', {}, runSummary(run)));
}

function draw() {
  const { project } = state;
  if (!project) return;
  const runs = state.runs.filter(({ pipeline }) => pipeline === project.pipeline);
  state.run = runs.find(({ id }) => id === state.runId) ?? runs[0];
  document.title = `${project.pipeline} · Rowsmith`;
  byId('name').textContent = project.pipeline;
  byId('status').textContent = listed(counted(project.steps.length, 'step'), state.run && runSummary(state.run));
  byId('run').setAttribute('aria-disabled', runs[0]?.status === 'running');
  byId('retry').hidden = !state.run || ['done', 'running'].includes(state.run.status);
  fill(byId('runs'), runs.length > 0 ? runs.map(runItem) : quiet('None yet.'));
  fill(byId('graph'), graph(state, actions));
  fill(byId('step'), stepPanel(state, actions));
}

/** Fetches what the open tab shows. An answer to an earlier choice is dropped. */
async function loadTab() {
  const turn = Symbol();
  Object.assign(state, { turn, fetched: undefined });
  draw();
  const { step, tab, run, column } = state;
  const { outputs } = state.project.steps.find(({ name }) => name === step);
  const output = outputs.find(({ id }) => id === state.output) ?? outputs[0];
  const request =
    tab === 'Rows'
      ? api('rows', { query: { step, output: output?.name } })
      : tab === 'Rejects' && run && api(`runs/${run.id}/rejects`, { query: { step } });
  const [fetched, lineage] = await Promise.all([
    request ? request.catch(({ message }) => ({ error: message })) : [],
    column && api('lineage', { query: { column: `${output?.id}.${column}` } }).catch(() => undefined),
  ]);
  if (state.turn !== turn) return;
  Object.assign(state, { fetched, lineage });
  draw();
}

async function loadProject() {
  try {
    const project = await api('project');
    showAlert();
    if (JSON.stringify(project) === JSON.stringify(state.project)) return;
    state.project = project;
    if (!project.steps.some(({ name }) => name === state.step)) state.step = project.steps[0].name;
    await loadTab();
  } catch ({ message }) {
    showAlert(message);
  }
}

/** Runs are read from their records, so those started on the command line show too. */
async function loadRuns() {
  const runs = await api('runs');
  if (JSON.stringify(runs) === JSON.stringify(state.runs)) return;
  const hasEnded = state.project && runs[0]?.status !== 'running';
  state.runs = runs;
  draw();
  if (!hasEnded) return;
  const failed = Object.entries(state.run?.steps ?? {}).find(([, { error }]) => error)?.[0];
  if (state.project.steps.some(({ name }) => name === failed))
    Object.assign(state, { step: failed, column: undefined, lineage: undefined });
  await Promise.all([loadTab(), loadProject()]);
}

async function launch(path, body) {
  try {
    await api(path, { body });
    state.runId = undefined;
    showAlert();
    await loadRuns();
  } catch ({ message }) {
    showAlert(message);
  }
}

function choose(changes) {
  Object.assign(state, changes);
  return loadTab();
}

const actions = {
  chooseRun: (runId) => choose({ runId }),
  chooseStep: (step, output) => choose({ step, output, column: undefined, lineage: undefined }),
  chooseColumn: (step, output, column) => choose({ step, output, column, tab: 'Columns' }),
  chooseTab: (tab) => choose({ tab }),
  run: (select) => launch('runs', { select }),
};

byId('run').addEventListener('click', () => actions.run());
byId('retry').addEventListener('click', () => launch(`runs/${state.run.id}/retry`, {}));
addEventListener('keydown', ({ key }) => key === 'Escape' && state.column && choose({ column: undefined }));
// The project may have been edited meanwhile.
addEventListener('focus', loadProject);

async function poll(wasAway) {
  const isAway = document.hidden
    ? wasAway
    : await loadRuns().then(
        () => false,
        ({ message }) => message,
      );
  if (isAway || wasAway) showAlert(isAway || undefined);
  setTimeout(poll, state.runs[0]?.status === 'running' ? 300 : 1500, isAway);
}

await poll();
await loadProject();
