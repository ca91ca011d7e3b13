import { button, counted, duration, el, listed, quiet, table } from './dom.js';

const ENDS = { source: 'source', constant: 'reads no column', unknown: 'unknown', repeated: 'see above' };

function trail(nodes, actions) {
  const item = ({ source, column, step, path, end, next }) => {
    const name = column === undefined ? source : `${source}.${column}`;
    const follow = () => actions.chooseColumn(step, source, column);
    const label =
      step && column ? button(`trail ${name}`, { class: 'link', click: follow }, name) : el('code', {}, name);
    const remark = listed(path && ['$', ...path].join('.'), ENDS[end]);
    return el('li', {}, label, remark && el('small', {}, remark), next.length > 0 && trail(next, actions));
  };
  return el('ul', { class: 'trail' }, nodes.map(item));
}

function lineagePane({ lineage }, actions) {
  if (!lineage) return quiet('Choose a column to see where it comes from and where it goes.');
  const [[up], [down]] = [lineage.upstream, lineage.downstream];
  const start = { source: 'It is read from the source.', constant: 'It reads no column.', unknown: 'Unknown.' };
  return [
    el('h3', {}, 'Comes from'),
    up.next.length > 0 ? trail(up.next, actions) : quiet(start[up.end]),
    el('h3', {}, 'Goes to'),
    down.next.length > 0 ? trail(down.next, actions) : quiet('No later column is made from it.'),
  ];
}

function columnsTab(state, step, output, actions) {
  if (!output) return quiet(step.note ? `Its columns are unknown: ${step.note}.` : 'It has no columns to show.');
  const rows = output.columns.map(({ name, type }) => {
    const click = () => actions.chooseColumn(step.name, output.id, name === state.column ? undefined : name);
    const choice = button(`column ${name}`, { class: 'link', 'aria-pressed': name === state.column, click }, name);
    return [choice, el('span', { class: 'quiet' }, listed(type, output.key.includes(name) && 'key'))];
  });
  return el(
    'div',
    { class: 'split' },
    el('div', { class: 'scroll' }, table(['Column', 'Type'], rows), step.note && quiet(`Shown ${step.note}.`)),
    el('div', { class: 'scroll', id: 'lineage' }, lineagePane(state, actions)),
  );
}

function rejectsTab(rejects, total) {
  if (rejects.length === 0) return quiet('No record was set aside in this run.');
  const items = rejects.map(({ file, line, column, cause, record }) =>
    el(
      'details',
      {},
      el('summary', {}, el('code', {}, listed([file, line].filter(Boolean).join(':'), column)), ' ', cause),
      el('pre', {}, typeof record === 'string' ? record : JSON.stringify(record)),
    ),
  );
  return [items, total > rejects.length && quiet(`These are the first ${rejects.length} of ${total}.`)];
}

function tabBody(state, step, output, record, actions) {
  const { tab, fetched } = state;
  if (tab === 'Columns') return columnsTab(state, step, output, actions);
  const pane = (...children) => el('div', { class: 'scroll', tabindex: 0, 'data-key': 'pane' }, children);
  if (tab === 'SQL') return pane(step.sql ? el('pre', {}, step.sql) : quiet('This step is not one statement.'));
  if (!fetched || fetched.error) return pane(quiet(fetched?.error ?? 'Loading…'));
  if (tab === 'Rejects') return pane(rejectsTab(fetched, record.rejects));
  return pane(fetched.rows.length > 0 ? table(fetched.columns, fetched.rows) : quiet('It has no rows.'));
}

export function stepPanel(state, actions) {
  const step = state.project.steps.find(({ name }) => name === state.step);
  const record = state.run?.steps[step.name] ?? {};
  const output = step.outputs.find(({ id }) => id === state.output) ?? step.outputs[0];
  const effects = record.tables?.slice(0, 1).map(({ table: name, effect }) => `${name} ${effect}`) ?? [];
  const rows = record.rows !== undefined && counted(record.rows, 'row');
  const tabs = ['Columns', 'Rows', 'Rejects', 'SQL'].map((tab) =>
    button(
      tab,
      { class: 'tab', 'aria-pressed': tab === state.tab, click: () => actions.chooseTab(tab) },
      tab,
      tab === 'Rejects' && record.rejects > 0 && el('em', {}, record.rejects),
    ),
  );
  const picker = el(
    'select',
    {
      'aria-label': 'Output',
      'data-key': 'output',
      change: ({ target }) => actions.chooseStep(step.name, target.value),
    },
    step.outputs.map(({ id }) => el('option', { value: id, selected: id === output.id ? '' : undefined }, id)),
  );
  const error = record.error ?? step.error;
  const messages = [
    error && el('p', { class: 'message failed' }, [error.message, error.hint].filter(Boolean).join('\n')),
    (record.warnings ?? step.warnings).map((warning) => el('p', { class: 'message' }, warning)),
  ];
  return [
    el(
      'div',
      { class: 'title' },
      el('h2', {}, step.name),
      quiet(listed(step.kind, record.status, rows, duration(record.seconds), record.note, ...effects)),
      step.outputs.length > 1 && picker,
      button('run', { click: () => actions.run([`+${step.name}`]) }, 'Run up to here'),
    ),
    el('div', { class: 'messages' }, messages),
    el('div', { class: 'tabs' }, tabs),
    tabBody(state, step, output, record, actions),
  ];
}
