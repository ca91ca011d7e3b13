import { SaxesParser } from 'saxes';
import { MAX_RECORD_BYTES } from '../../../engine/json/infer.js';
import { DataError } from '../../../support/errors.js';
import { someOf } from '../../../support/messages.js';
import type { ReadOptions } from '../options.js';
import { firstBytes, type SourceFile, textOf } from '../source.js';
import { localName, Namespaces, RECORD, type XmlNames } from './names.js';

export interface XmlElement {
  name: string;
  line: number;
  attributes: [name: string, value: string][];
  content: (XmlElement | string)[];
}

const SCHEMA_HINT = /:(nil|\w*schemaLocation)$/i;
const MAX_DEPTH = 100;
const MAX_LISTED_PATHS = 1000;

/** `record`, `collection/record` and `$.collection.record` all name the end of an element's path. */
function matcherFor(records: string | undefined): (open: readonly string[]) => boolean {
  if (records === undefined) return () => false;
  const steps = (records.startsWith('$') ? records.slice(1).split('.') : records.split('/'))
    .filter(Boolean)
    .map(localName);
  const isRooted = /^\/[^/]/.test(records);
  return (open) =>
    (!isRooted || open.length === steps.length) &&
    steps.every((step, index) => step === open[open.length - steps.length + index]);
}

async function encodingOf(file: SourceFile): Promise<string> {
  const start = (await firstBytes(file)).toString('latin1', 0, 200);
  if (/^(<\0|\0<)/.test(start)) return start.startsWith('<') ? 'utf-16le' : 'utf-16be';
  const declared = /^\s*<\?xml[^>]*encoding=["']([\w-]+)/.exec(start)?.[1];
  // .NET declares UTF-16 in text that is then saved as UTF-8.
  return declared && !/^utf-?16/i.test(declared) ? declared : 'utf-8';
}

/** Streams the elements that `records` names. Entities are never expanded, and nothing outside the file is read. */
export async function* elementsOf(
  file: SourceFile,
  { records, encoding }: ReadOptions,
  names: XmlNames,
): AsyncGenerator<XmlElement[]> {
  const parser = new SaxesParser();
  const isRecord = matcherFor(records);
  const fail = (message: string, hint?: string): never => {
    throw new DataError(message, { place: { file: file.label, line: parser.line }, hint });
  };
  const open: string[] = [];
  const building: XmlElement[] = [];
  const finished: XmlElement[] = [];
  const otherPaths = new Map<string, number>();
  let [found, ownNamespace, lastBoundary] = [0, '', 0];
  const namespaces = new Namespaces();

  parser.on('error', ({ message }) => fail(`not valid XML (${message.replace(/^[\d:]+ |\.$/g, '')})`));
  parser.on('doctype', (text) => {
    if (text.includes('<!ENTITY')) fail('XML entities are not read', 'Save the file with them written out.');
  });
  parser.on('opentag', ({ name, attributes }) => {
    namespaces.open(attributes);
    if (open.push(localName(name)) > MAX_DEPTH) fail(`elements are nested deeper than the limit of ${MAX_DEPTH}`);
    if (building.length === 0) {
      lastBoundary = parser.position;
      if (!isRecord(open)) {
        const path = open.join('/');
        if (otherPaths.size < MAX_LISTED_PATHS) otherPaths.set(path, (otherPaths.get(path) ?? 0) + 1);
        return;
      }
      ownNamespace = namespaces.of(name);
    }
    const namespace = namespaces.of(name);
    const parent = (building.length > 1 && building.at(-1)?.name) || RECORD;
    const spelled = [ownNamespace, ''].includes(namespace) ? localName(name) : name;
    const own =
      building.length === 0 ? spelled : names.of(parent, namespace === ownNamespace ? '' : namespace, spelled);
    const element: XmlElement = { name: own, line: parser.line, attributes: [], content: [] };
    for (const [key, value] of Object.entries(attributes)) {
      const space = key.includes(':') ? namespaces.of(key) : '';
      if (/^xmlns(:|$)/.test(key) || (SCHEMA_HINT.test(key) && /XMLSchema-instance$|^xsi$/.test(space))) continue;
      element.attributes.push([space ? names.of(building.length > 0 ? own : RECORD, space, key) : key, value]);
    }
    building.at(-1)?.content.push(element);
    building.push(element);
  });
  for (const event of ['text', 'cdata'] as const) parser.on(event, (text) => void building.at(-1)?.content.push(text));
  parser.on('closetag', () => {
    open.pop();
    namespaces.close();
    const element = building.pop();
    if (!element || building.length > 0) return;
    finished.push(element);
    found++;
  });

  let isAtStart = true;
  for await (const text of textOf(file, encoding ?? (await encodingOf(file)))) {
    // Templates often leave a blank line above the declaration.
    parser.write(isAtStart ? text.replace(/^(\s+)<\?xml\s[^>]*>/, '$1') : text);
    isAtStart = false;
    if (parser.position - lastBoundary > MAX_RECORD_BYTES) fail('the record is larger than the limit of 64 MiB');
    yield finished.splice(0);
  }
  parser.close();
  if (found > 0) return;
  // An export with no records has just its outer elements.
  const parent = records
    ?.replace(/^\$\.?/, '')
    .split(/[./]/)
    .filter(Boolean)
    .map(localName)
    .slice(0, -1)
    .join('/');
  const paths = [...otherPaths.keys()];
  const isEmptyList = (path: string): boolean =>
    `/${path}`.endsWith(`/${parent}`) && !paths.some((other) => other.startsWith(`${path}/`));
  if (records !== undefined && (paths.length === 1 || paths.some(isEmptyList))) return;
  const repeated = paths.filter(
    (path) => (otherPaths.get(path) ?? 0) > (otherPaths.get(path.replace(/\/[^/]*$/, '')) ?? 0),
  );
  throw new DataError(
    records === undefined ? `${file.label} is XML, which needs records` : `${file.label} has no element ${records}`,
    {
      hint: `Set records to the element that makes a row, such as ${someOf(repeated.length > 0 ? repeated : paths, 3)}.`,
    },
  );
}
