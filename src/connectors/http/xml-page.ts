import { SaxesParser } from 'saxes';
import { lineBlocks } from '../../engine/json/infer.js';
import { parseJson, stringifyJson } from '../../engine/json/text.js';
import { DataError } from '../../support/errors.js';
import { bytesOf, type SourceFile, spool } from '../files/source.js';
import { localName, xmlSteps } from './answer.js';
import { TransientError } from './client.js';

/**
 * An XML answer in the form of a JSON one, so that paging and cursors need not tell them apart. Each record also
 * carries its own text, from which the rows are made as those of an XML file are.
 */

const SOURCE = '#xml';
const MAX_DEPTH = 100;

interface OpenElement {
  name: string;
  start: number;
  members: Map<string, unknown[]>;
  text: string;
}

export function splitXml(text: string, records: string): { lines: Buffer; count: number; envelope: unknown } {
  const steps = xmlSteps(records);
  const parser = new SaxesParser();
  const open: OpenElement[] = [{ name: '', start: 0, members: new Map(), text: '' }];
  const lines: string[] = [];
  let [recordDepth, isEnding] = [0, false];
  parser.on('error', ({ message }) => {
    if (isEnding) throw new TransientError('the answer was cut short');
    throw new DataError(`not valid XML (${message.replace(/^[\d:]+ |\.$/g, '')})`);
  });
  parser.on('opentag', ({ name, attributes }) => {
    const members = new Map(Object.entries(attributes).map(([key, value]) => [key, [value as unknown]]));
    for (const key of members.keys()) if (/^(xmlns(:|$)|xsi:)/.test(key)) members.delete(key);
    const start = text.lastIndexOf('<', parser.position - 1);
    if (open.push({ name: localName(name), start, members, text: '' }) > MAX_DEPTH)
      throw new DataError(`elements are nested deeper than the limit of ${MAX_DEPTH}`);
    if (recordDepth === 0 && steps.every((step, index) => step === open.at(index - steps.length)?.name))
      recordDepth = open.length;
  });
  for (const event of ['text', 'cdata'] as const)
    parser.on(event, (part) => {
      (open.at(-1) as OpenElement).text += part;
    });
  parser.on('closetag', () => {
    const element = open.pop() as OpenElement;
    if (open.length + 1 === recordDepth) {
      lines.push(`${JSON.stringify({ ...objectOf(element), [SOURCE]: text.slice(element.start, parser.position) })}\n`);
      recordDepth = 0;
      return;
    }
    const { members } = open.at(-1) as OpenElement;
    if (!members.has(element.name)) members.set(element.name, []);
    members.get(element.name)?.push(element.members.size > 0 ? objectOf(element) : element.text.trim());
  });
  parser.write(text);
  isEnding = true;
  parser.close();
  return { lines: Buffer.from(lines.join('')), count: lines.length, envelope: objectOf(open[0] as OpenElement) };
}

function objectOf({ members, text }: OpenElement): Record<string, unknown> {
  const entries = [...members].map(([name, values]) => [name, values.length > 1 ? values : values[0]]);
  return Object.fromEntries(text.trim() ? [...entries, ['text', text.trim()]] : entries);
}

/** One document of the records in a file of their lines. The `included` members become attributes of each. */
export function asXmlFile(file: SourceFile, included: readonly string[]): Promise<SourceFile> {
  const escaped = (value: unknown): string =>
    (typeof value === 'string' ? value : stringifyJson(value)).replace(/[&<"\t\n\r]/g, (c) => `&#${c.charCodeAt(0)};`);
  async function* document(): AsyncGenerator<string> {
    yield '<pages>';
    for await (const block of lineBlocks(bytesOf(file))) {
      for (const line of String(block).split('\n').filter(Boolean)) {
        const record = parseJson(line) as Record<string, unknown>;
        const given = included.filter((name) => record[name] !== null);
        const attributes = given.map((name) => ` ${name}="${escaped(record[name])}"`).join('');
        yield `${String(record[SOURCE]).replace(/^<[^\s/>]+/, (tag) => tag + attributes)}\n`;
      }
    }
    yield '</pages>';
  }
  return spool(document(), file.label);
}
