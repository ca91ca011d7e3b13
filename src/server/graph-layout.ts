import dagre from '@dagrejs/dagre';
import type { PlannedStep } from '../run/inspect/plan.js';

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

const BOX = { width: 186, height: 58 };

/** Left to right. dagre keeps nodes in a plain object, so it is given numbers and not users' names. */
export function layOut(steps: readonly PlannedStep[]): Layout {
  const graph = new dagre.graphlib.Graph().setGraph({
    rankdir: 'LR',
    nodesep: 22,
    ranksep: 44,
    marginx: 24,
    marginy: 24,
  });
  const ids = new Map(steps.map(({ name }, index) => [name, `n${index}`]));
  const idOf = (name: string): string => ids.get(name) as string;
  const links = steps.flatMap(({ name, parents }) => parents.map((from) => ({ from, to: name })));
  for (const id of ids.values()) graph.setNode(id, { ...BOX });
  for (const { from, to } of links) graph.setEdge(idOf(from), idOf(to), {});
  dagre.layout(graph);
  const { width = 0, height = 0 } = graph.graph();
  return {
    width,
    height,
    box: BOX,
    nodes: [...ids.values()].map((id) => ({ x: graph.node(id).x, y: graph.node(id).y })),
    edges: links.map((link) => ({ ...link, points: graph.edge(idOf(link.from), idOf(link.to)).points })),
  };
}
