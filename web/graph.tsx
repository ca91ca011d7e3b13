import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { LineageNode } from '../src/run/inspect/column-graph.js';
import type { Layout } from '../src/server/graph-layout.js';
import { type Freshness, freshnessText } from './freshness.js';
import type { Trails } from './lineage.js';
import { Dot } from './parts.js';
import type { Place } from './place.js';
import { addressOf } from './place.js';
import type { Subject } from './subject.js';
import { statusOf } from './subject.js';
import { counted, listed } from './words.js';

type Point = Layout['nodes'][number];

/** The columns that a lineage touches, by step, and the links between those steps. */
function litBy({ up, down }: Trails): {
  columns: Map<string | undefined, Set<string | undefined>>;
  links: Set<string>;
} {
  const [columns, links] = [new Map<string | undefined, Set<string | undefined>>(), new Set<string>()];
  const visit = (trail: LineageNode): void => {
    columns.set(trail.step, (columns.get(trail.step) ?? new Set<string | undefined>()).add(trail.column ?? 'unknown'));
    for (const next of trail.next) {
      links.add(`${trail.step} ${next.step}`).add(`${next.step} ${trail.step}`);
      visit(next);
    }
  };
  [up, down].forEach(visit);
  return { columns, links };
}

/** Leaves one box on its right, enters the next on its left, and passes dagre's points on a long way round. */
function curve(from: Point, to: Point, points: readonly Point[], { width }: Layout['box']): string {
  const between = points.filter(({ x }) => x > from.x + width && x < to.x - width);
  let last = { x: from.x + width / 2, y: from.y };
  let path = `M${last.x} ${last.y}`;
  for (const stop of [...between, { x: to.x - width / 2, y: to.y }]) {
    const middle = (last.x + stop.x) / 2;
    path += `C${middle} ${last.y} ${middle} ${stop.y} ${stop.x} ${stop.y}`;
    last = stop;
  }
  return `${path}m-5 -4l5 4l-5 4`;
}

const DIRECTIONS: Record<string, Point> = {
  ArrowLeft: { x: -1, y: 0 },
  ArrowRight: { x: 1, y: 0 },
  ArrowUp: { x: 0, y: -1 },
  ArrowDown: { x: 0, y: 1 },
};

/** The nearest of the boxes that lie in a direction. Distance to the side counts for more. */
function nearest(nodes: readonly Point[], from: Point, { x, y }: Point): number {
  const distances = nodes.map((to) => {
    const [dx, dy] = [to.x - from.x, to.y - from.y];
    const ahead = dx * x + dy * y;
    return ahead > 0 ? ahead + 3 * Math.abs(dx * y + dy * x) : Number.POSITIVE_INFINITY;
  });
  const least = Math.min(...distances);
  return Number.isFinite(least) ? distances.indexOf(least) : -1;
}

/** The steps that rows are passing through. What a live source feeds has no count of its own. */
function flowingSteps({ steps }: Subject, freshness: ReadonlyMap<string, Freshness>): Set<string> {
  const flowing = new Set<string>();
  for (const { name, parents, role } of steps) {
    const own = freshness.get(name);
    const isCarried = own && own.lag === undefined && parents.some((parent) => flowing.has(parent));
    const isRead =
      role === 'external' &&
      steps.some((other) => other.parents.includes(name) && freshness.get(other.name)?.isFlowing);
    if (own?.isFlowing || isCarried || isRead) flowing.add(name);
  }
  return flowing;
}

export function Graph({
  subject,
  place,
  chosen,
  trails,
  freshness,
}: {
  subject: Subject;
  place: Place;
  chosen?: string;
  trails?: Trails;
  freshness: ReadonlyMap<string, Freshness>;
}): VNode {
  const { width, height, box, nodes, edges } = subject.layout;
  const [zoom, setZoom] = useState(1);
  const pane = useRef<HTMLDivElement>(null);
  // It scrolls when the reader moves, and not when a run goes on.
  useEffect(() => {
    const [node, frame] = [pane.current?.querySelector('[aria-current=true]'), pane.current?.getBoundingClientRect()];
    const { left = 0, right = 0, top = 0, bottom = 0 } = node?.getBoundingClientRect() ?? {};
    const isSeen = frame && left >= frame.left && right <= frame.right && top >= frame.top && bottom <= frame.bottom;
    if (frame && !isSeen)
      pane.current?.scrollBy(
        (left + right - frame.left - frame.right) / 2,
        (top + bottom - frame.top - frame.bottom) / 2,
      );
  }, [chosen, zoom]);

  const lit = trails && litBy(trails);
  const shade = (isLit: unknown): string => (lit ? (isLit ? 'lit' : 'dim') : '');
  const centres = new Map(subject.steps.map(({ name }, index) => [name, nodes[index] as Point]));
  const centreOf = (name: string): Point => centres.get(name) as Point;
  const flowing = flowingSteps(subject, freshness);
  const stop = chosen ?? subject.steps[0]?.name;
  const moveFocus = (event: KeyboardEvent, from: Point): void => {
    const direction = DIRECTIONS[event.key];
    if (!direction || event.altKey || event.metaKey) return;
    event.preventDefault();
    pane.current?.querySelectorAll('a')[nearest(nodes, from, direction)]?.focus();
  };
  const fit = (): void =>
    setZoom(Math.min(1, (pane.current?.clientWidth ?? width) / width, (pane.current?.clientHeight ?? height) / height));
  return (
    <section id="graph" aria-label="Graph">
      <div class="zoom">
        <button type="button" aria-label="Zoom out" onClick={() => setZoom(zoom / 1.4)}>
          −
        </button>
        <button type="button" aria-label="Zoom in" onClick={() => setZoom(Math.min(2, zoom * 1.4))}>
          +
        </button>
        <button type="button" onClick={zoom === 1 ? fit : () => setZoom(1)}>
          {zoom === 1 ? 'Fit' : '100%'}
        </button>
      </div>
      <div class="pane" ref={pane}>
        <div class="canvas" style={{ zoom: String(zoom) }}>
          <svg width={width} height={height} aria-hidden="true">
            {edges.map(({ from, to, points }) => (
              <path
                key={`${from} ${to}`}
                d={curve(centreOf(from), centreOf(to), points, box)}
                class={
                  shade(lit?.links.has(`${from} ${to}`)) || (flowing.has(from) && flowing.has(to) ? 'flowing' : '')
                }
              />
            ))}
          </svg>
          {subject.steps.map((step) => {
            const { name, kind, record, error, warnings } = step;
            const [{ x, y }, columns] = [centreOf(name), lit?.columns.get(name)];
            const outcome =
              record?.rows === undefined ? (record?.status ?? (error && 'cannot run')) : counted(record.rows, 'row');
            const lag = record?.status === 'running' && record.lag !== undefined && `lag ${record.lag.toFixed(1)} s`;
            const live = freshness.get(name);
            const caption = live ? freshnessText(name, live) : listed(kind, outcome, lag, record?.refresh?.kind);
            return (
              <a
                key={name}
                class={`node ${shade(columns)}`}
                href={addressOf({ run: place.run, tab: place.tab, step: name })}
                aria-current={name === chosen}
                tabIndex={name === stop ? 0 : -1}
                onKeyDown={(event) => moveFocus(event, { x, y })}
                data-key={name}
                data-status={live?.state ?? record?.status}
                style={{
                  left: `${x - box.width / 2}px`,
                  top: `${y - box.height / 2}px`,
                  width: `${box.width}px`,
                  height: `${box.height}px`,
                }}
              >
                <strong>
                  <Dot status={live?.state ?? statusOf(step)} />
                  <span>{name}</span>
                  {warnings.length > 0 && <em title={counted(warnings.length, 'warning')}>!</em>}
                </strong>
                <small>{columns ? [...columns].join(', ') : caption}</small>
                {live?.lag !== undefined && (
                  <span class={`meter ${live.state}`} aria-hidden="true">
                    <span style={{ width: `${Math.min(1, (live.behind ?? 0) / live.lag) * 100}%` }} />
                  </span>
                )}
              </a>
            );
          })}
        </div>
      </div>
    </section>
  );
}
