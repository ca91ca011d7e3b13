import dagre from '@dagrejs/dagre';

interface Point {
  x: number;
  y: number;
}

export interface Layout {
  width: number;
  height: number;
  box: { width: number; height: number };
  /** The centre of each step's box, in the order of the steps. */
  nodes: Point[];
  edges: { from: string; to: string; points: Point[] }[];
}

const LETTER_WIDTH = 8.4;
const LINE_HEIGHT = 19;
const LONGEST_LINE = 32;

/** A box that holds the longest name whole, on as many lines as it takes. */
function boxFor(names: readonly string[]): Layout['box'] {
  const longest = Math.max(19, ...names.map(({ length }) => length));
  return {
    width: Math.round(52 + LETTER_WIDTH * Math.min(longest, LONGEST_LINE)),
    height: 39 + LINE_HEIGHT * Math.ceil(longest / LONGEST_LINE),
  };
}

/** Left to right. dagre keeps nodes in a plain object, so it is given numbers and not users' names. */
export function layOut(steps: readonly { name: string; parents: readonly string[] }[]): Layout {
  const graph = new dagre.graphlib.Graph().setGraph({
    rankdir: 'LR',
    nodesep: 18,
    ranksep: 40,
    marginx: 24,
    marginy: 24,
  });
  const ids = new Map(steps.map(({ name }, index) => [name, `n${index}`]));
  const idOf = (name: string): string => ids.get(name) as string;
  const box = boxFor([...ids.keys()]);
  const links = steps.flatMap(({ name, parents }) =>
    parents.filter((from) => ids.has(from)).map((from) => ({ from, to: name })),
  );
  for (const id of ids.values()) graph.setNode(id, { ...box });
  for (const { from, to } of links) graph.setEdge(idOf(from), idOf(to), {});
  dagre.layout(graph);
  const { width = 0, height = 0 } = graph.graph();
  return {
    width,
    height,
    box,
    nodes: [...ids.values()].map((id) => ({ x: graph.node(id).x, y: graph.node(id).y })),
    edges: links.map((link) => ({ ...link, points: graph.edge(idOf(link.from), idOf(link.to)).points })),
  };
}
