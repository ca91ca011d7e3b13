import { warn } from '../../support/scope.js';
import {
  type Catalog,
  type CatalogStream,
  findStream,
  isDatabaseTable,
  parentOf,
  replicationMethod,
} from './catalog.js';

const isIncremental = (stream: CatalogStream | undefined): boolean =>
  ['INCREMENTAL', 'LOG_BASED'].includes(replicationMethod(stream) ?? '');

/**
 * Finds child streams. A tap lists one as FULL_TABLE, yet once it has a state, it sends only the children of the
 * parents that changed. Such rows must not replace their table.
 */
export class ChildStreams {
  /** Those that gave themselves away by coming amid an incremental stream's messages, in this sync or an earlier one. */
  readonly suspected: Set<string>;
  readonly #catalog: Catalog;
  readonly #named: readonly string[] | undefined;
  /** For each incremental stream that has begun, the streams that have sent records since its last message. */
  readonly #since = new Map<string, Set<string>>();
  #previous = '';

  /** `named` is the user's own list, which settles the matter. */
  constructor(catalog: Catalog | undefined, named: readonly string[] | undefined, suspected: readonly string[] = []) {
    this.#catalog = catalog ?? { streams: [] };
    this.#named = named;
    this.suspected = new Set(suspected);
  }

  noteSchema(name: string): void {
    if (!this.#since.has(name) && isIncremental(findStream(this.#catalog, name))) this.#since.set(name, new Set());
  }

  noteRecord(name: string): void {
    if (name === this.#previous) return;
    this.#previous = name;
    for (const enclosed of this.#since.get(name) ?? []) this.suspected.add(enclosed);
    if (!this.#since.has(name)) for (const others of this.#since.values()) others.add(name);
  }

  /** Whether a FULL_TABLE stream has only part of its rows. `states` are those that the sync began and ended with. */
  isPartial(name: string, states: readonly unknown[]): boolean {
    const stream = findStream(this.#catalog, name);
    if (!stream || states[0] === undefined) return false;
    if (this.#named) return this.#named.includes(name) || this.#named.includes(stream.tap_stream_id ?? name);
    if (parentOf(this.#catalog, stream)) return this.#ancestorsOf(stream).some(isIncremental);
    if (isDatabaseTable(stream) || !this.#catalog.streams.some(isIncremental)) return false;
    if (!this.suspected.has(name) && !states.some((state) => isPartitioned(state, name))) return false;
    warn(
      `stream "${name}" seems to be the child of an incremental stream, so its rows do not replace the stored ones; list such streams in child_streams, or give it [] if there are none`,
    );
    return true;
  }

  #ancestorsOf(stream: CatalogStream): CatalogStream[] {
    const line: CatalogStream[] = [];
    for (let up = parentOf(this.#catalog, stream); up && !line.includes(up); up = parentOf(this.#catalog, up))
      line.push(up);
    return line;
  }
}

/** The Singer SDK keeps a child's state by parent. */
function isPartitioned(state: unknown, name: string): boolean {
  const { bookmarks } = (state ?? {}) as { bookmarks?: Record<string, { partitions?: unknown } | undefined> };
  return Array.isArray(bookmarks?.[name]?.partitions);
}
