import { button, counted, dot, el, listed } from './dom.js';

/** The columns that the chosen one's lineage touches, by step, and the links between those steps. */
function litBy(lineage) {
  const [columns, links] = [new Map(), new Set()];
  const visit = (node) => {
    columns.set(node.step, (columns.get(node.step) ?? new Set()).add(node.column ?? 'unknown'));
    for (const next of node.next) {
      links.add(`${node.step} ${next.step}`).add(`${next.step} ${node.step}`);
      visit(next);
    }
  };
  [...lineage.upstream, ...lineage.downstream].forEach(visit);
  return { columns, links };
}

/** Leaves one box on its right, enters the next on its left, and passes dagre's points on a long way round. */
function curve(from, to, points, box) {
  const between = points.filter(({ x }) => x > from.x + box.width && x < to.x - box.width);
  const stops = [{ x: from.x + box.width / 2, y: from.y }, ...between, { x: to.x - box.width / 2, y: to.y }];
  const legs = stops.slice(1).map(({ x, y }, index) => {
    const middle = (stops[index].x + x) / 2;
    return `C${middle} ${stops[index].y} ${middle} ${y} ${x} ${y}`;
  });
  return `M${stops[0].x} ${stops[0].y}${legs.join('')}m-5 -4l5 4l-5 4`;
}

export function graph({ project, run, step: chosen, lineage }, actions) {
  const { width, height, box, nodes, edges } = project.layout;
  const lit = lineage && litBy(lineage);
  const centres = new Map(project.steps.map(({ name }, index) => [name, nodes[index]]));
  const shade = (isLit) => (lit ? (isLit ? 'lit' : 'dim') : '');
  const paths = edges.map(({ from, to, points }) =>
    el('path', {
      d: curve(centres.get(from), centres.get(to), points, box),
      class: shade(lit?.links.has(`${from} ${to}`)),
    }),
  );
  const boxes = project.steps.map(({ name, kind, error }) => {
    const { status, rows, warnings = [] } = run?.steps[name] ?? {};
    const columns = lit?.columns.get(name);
    const outcome = rows === undefined ? status : counted(rows, 'row');
    const detail = columns ? [...columns].join(', ') : listed(kind, error ? 'cannot run' : outcome);
    const node = button(
      name,
      {
        class: `node ${shade(columns)}`,
        'aria-pressed': name === chosen,
        title: listed(name, status, detail),
        'data-status': status,
        click: () => actions.chooseStep(name),
      },
      el(
        'strong',
        {},
        dot(error ? 'failed' : status),
        el('span', {}, name),
        warnings.length > 0 && el('em', { title: counted(warnings.length, 'warning') }, '!'),
      ),
      el('small', {}, detail),
    );
    const { x, y } = centres.get(name);
    Object.assign(node.style, {
      left: `${x - box.width / 2}px`,
      top: `${y - box.height / 2}px`,
      width: `${box.width}px`,
      height: `${box.height}px`,
    });
    return node;
  });
  return el('div', { class: 'canvas' }, el('svg', { width, height, 'aria-hidden': true }, paths), boxes);
}
