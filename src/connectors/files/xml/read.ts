import { NOTHING, type Relation } from '../../../engine/frame/relation.js';
import { MAX_MEMBERS } from '../../../engine/json/shape.js';
import { DataError } from '../../../support/errors.js';
import { type Cells, readCells } from '../csv/from-cells.js';
import type { ReadRequest } from '../options.js';
import type { SourceFile } from '../source.js';
import { elementsOf, type XmlElement } from './elements.js';
import { XmlNames } from './names.js';

/**
 * XML does not say which elements are lists or hold others. So all the records are surveyed first, and an element then
 * has one form in every record: text, an object, or a list of either.
 */

/** They repeat by MARCXML's schema, even in a file where none happens to. */
const MARC_LISTS = ['controlfield', 'datafield', 'subfield'];

class ElementShape {
  readonly attributes = new Set<string>();
  readonly children = new Map<string, ElementShape>();
  hasText = false;
  repeats = false;

  get isObject(): boolean {
    return this.attributes.size + this.children.size > 0;
  }

  /** The keys of its object: attributes, then children, then text. A name that is taken gets `@` or `#`. */
  get keys(): string[] {
    const attributes = [...this.attributes].map((name) => (this.children.has(name) ? `@${name}` : name));
    const text = this.children.has('text') || this.attributes.has('text') ? '#text' : 'text';
    return [...attributes, ...this.children.keys(), ...(this.hasText ? [text] : [])];
  }

  learn(element: XmlElement, lists: readonly string[]): void {
    for (const [name] of element.attributes) this.attributes.add(name);
    this.hasText ||= hasOwnText(element);
    const seen = new Set<string>();
    for (const child of childrenOf(element)) {
      const shape = this.children.get(child.name) ?? new ElementShape();
      shape.repeats ||= seen.has(child.name) || lists.includes(child.name);
      this.children.set(child.name, shape);
      seen.add(child.name);
      shape.learn(child, lists);
    }
    if (this.attributes.size + this.children.size > MAX_MEMBERS)
      throw new DataError(`<${element.name}> has more than the limit of ${MAX_MEMBERS} distinct names in it`);
  }

  /** One for each of `keys`. */
  valuesOf(element: XmlElement): unknown[] {
    const [attributes, children] = [new Map(element.attributes), childrenOf(element)];
    return [
      ...[...this.attributes].map((name) => attributes.get(name) ?? null),
      ...[...this.children].map(([name, shape]) => {
        const values = children.filter((child) => child.name === name).map((child) => shape.#valueOf(child));
        return shape.repeats ? values : (values[0] ?? null);
      }),
      ...(this.hasText ? [children.length === 0 || hasOwnText(element) ? allText(element) || null : null] : []),
    ];
  }

  #valueOf(element: XmlElement): unknown {
    if (!this.isObject) return allText(element) || null;
    const values = this.valuesOf(element);
    return Object.fromEntries(this.keys.map((key, index) => [key, values[index]]));
  }
}

const childrenOf = ({ content }: XmlElement): XmlElement[] => content.filter((part) => typeof part !== 'string');
const hasOwnText = ({ content }: XmlElement): boolean =>
  content.some((part) => typeof part === 'string' && /\S/.test(part));
const allText = ({ content }: XmlElement): string =>
  content.map((part) => (typeof part === 'string' ? part : allText(part))).join('');

export async function readXml(sources: readonly SourceFile[], request: ReadRequest): Promise<Relation> {
  const shape = new ElementShape();
  const names = new XmlNames(request.lastColumns);
  const lists = [...MARC_LISTS, ...(request.lists ?? [])];
  for (const source of sources)
    for await (const elements of elementsOf(source, request, names))
      for (const element of elements) shape.learn(element, lists);
  const header = shape.keys;
  if (header.length === 0) return NOTHING;

  async function* rowsOf(source: SourceFile): AsyncGenerator<Cells[]> {
    const cellOf = (value: unknown): string | null =>
      value === null || typeof value === 'string' ? value : JSON.stringify(value);
    for await (const elements of elementsOf(source, request, names))
      yield elements.map((element) => ({ line: element.line, cells: shape.valuesOf(element).map(cellOf) }));
  }
  const nested = [...shape.children]
    .filter(([, child]) => child.repeats || child.isObject)
    .map(([name]) => [name, 'json']);
  return readCells(
    sources.map((source) => ({ source, header, rows: rowsOf(source) })),
    {
      ...request,
      totalRows: request.totalRows ?? 'keep',
      columns: { ...Object.fromEntries(nested), ...request.columns },
    },
  );
}
