import type { ComponentChildren, VNode } from 'preact';
import type { Grid } from '../src/server/grid.js';
import type { Place } from './place.js';
import { addressOf } from './place.js';
import type { Fetched } from './server.js';

export const Quiet = ({ children }: { children: ComponentChildren }): VNode => <p class="quiet">{children}</p>;

export const Dot = ({ status }: { status?: string }): VNode => (
  <span class={`dot ${status ?? ''}`} aria-hidden="true" />
);

export function Table({
  headings,
  rows,
  marks,
}: {
  headings: string[];
  rows: ComponentChildren[][];
  marks?(row: number, column: number): boolean;
}): VNode {
  return (
    <table>
      <thead>
        <tr>
          {headings.map((heading) => (
            <th key={heading} scope="col">
              {heading}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {[...rows.entries()].map(([at, row]) => (
          <tr key={at}>
            {[...row.entries()].map(([column, value]) => {
              const shown = value === null ? <i class="quiet">null</i> : value;
              return <td key={column}>{marks?.(at, column) ? <mark>{shown}</mark> : shown}</td>;
            })}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

/** `whole` is a paler bar behind it, to compare with. */
export function Bar({
  from = 0,
  share,
  whole,
  status,
}: {
  from?: number;
  share: number;
  whole?: number;
  status?: string;
}): VNode {
  return (
    <span class="track" aria-hidden="true">
      {whole ? <span class="bar whole" style={{ width: `${whole * 100}%` }} /> : null}
      <span class={`bar ${status ?? ''}`} style={{ marginLeft: `${from * 100}%`, width: `${share * 100}%` }} />
    </span>
  );
}

/** Shows an answer once it is there. */
export function Awaiting<Answer>({
  fetched,
  children,
}: {
  fetched: Fetched<Answer>;
  children(answer: Answer): ComponentChildren;
}): VNode {
  const { answer, error } = fetched;
  return answer === undefined ? <Quiet>{error?.message ?? 'Loading…'}</Quiet> : <div>{children(answer)}</div>;
}

const PAGE_ROWS = 50;

export function Pager({
  place,
  shown,
  hasMore,
  total,
}: {
  place: Place;
  shown: number;
  hasMore?: boolean;
  total?: number;
}): VNode {
  const offset = Number(place.offset ?? 0);
  const at = (next: number): string => addressOf({ ...place, offset: String(Math.max(0, next)) });
  return (
    <p class="pager">
      <span class="quiet">{`${offset + 1} to ${offset + shown} of ${total ?? (hasMore ? 'more' : offset + shown)}`}</span>
      {offset > 0 && <a href={at(offset - PAGE_ROWS)}>Previous</a>}
      {hasMore && <a href={at(offset + shown)}>Next</a>}
    </p>
  );
}

export function GridView({
  grid,
  place,
  marks,
}: {
  grid: Grid;
  place?: Place;
  marks?(row: number, column: number): boolean;
}): VNode {
  const { columns, rows, note, hasMore } = grid;
  return (
    <>
      {note && <Quiet>{note}</Quiet>}
      {place && rows.length > 0 && <Pager place={place} shown={rows.length} hasMore={hasMore} />}
      {rows.length > 0 ? <Table headings={columns} rows={rows} marks={marks} /> : <Quiet>There are no rows.</Quiet>}
    </>
  );
}

/** A list is one stop for Tab, and the arrow keys move within it. */
export function moveFocus(event: KeyboardEvent): void {
  const by = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
  const links = [...((event.currentTarget as HTMLElement).closest('.list, table')?.querySelectorAll('a') ?? [])];
  if (!by || event.altKey || event.metaKey) return;
  event.preventDefault();
  links[links.indexOf(event.currentTarget as HTMLAnchorElement) + by]?.focus();
}
