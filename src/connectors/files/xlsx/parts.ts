import type { FileEntry } from '@zip.js/zip.js';
import { SaxesParser } from 'saxes';
import { decoderFor } from '../../../support/decode.js';
import { currentScope } from '../../../support/scope.js';
import { bytesIn } from '../zip.js';

/** Streams the XML files that a workbook is made of. */

export interface XmlListener {
  /** Names come without their prefix. */
  open(name: string, attributes: Record<string, string>): void;
  close(name: string): void;
  text(text: string): void;
}

const localName = (name: string): string => name.slice(name.indexOf(':') + 1);

/** Tells the listener of a part's XML, and yields after each piece of it. */
export async function* parsePart(part: FileEntry, listener: XmlListener): AsyncGenerator<void> {
  const parser = new SaxesParser({ position: false, xmlns: false });
  parser.on('opentag', ({ name, attributes }) => listener.open(localName(name), attributes));
  parser.on('closetag', ({ name }) => listener.close(localName(name)));
  parser.on('text', (text) => listener.text(text));
  parser.on('cdata', (text) => listener.text(text));
  parser.on('error', (error) => {
    // Some programs write a cell's control characters as they are, and the parser keeps them.
    if (!error.message.startsWith('disallowed character.')) throw error;
  });
  const decode = decoderFor({ label: `the workbook's ${part.filename}`, hint: 'Open it and save it again.' });
  for await (const bytes of bytesIn(part)) {
    currentScope().signal.throwIfAborted();
    parser.write(decode(bytes));
    yield;
  }
  parser.write(decode()).close();
  yield;
}

/** A character that XML cannot hold is written as `_x000D_`. */
export function unescaped(text: string): string {
  if (!text.includes('_x')) return text;
  return text.replace(/_x([0-9A-Fa-f]{4})_/g, (_, code: string) => String.fromCharCode(Number.parseInt(code, 16)));
}

/** Gathers a string from its runs of formatted text, without the phonetic hints that Japanese text has. */
export class RichText implements XmlListener {
  #text = '';
  #isInText = false;
  #isInHint = false;

  open(name: string): void {
    if (name === 't') this.#isInText = !this.#isInHint;
    else if (name === 'rPh') this.#isInHint = true;
  }

  close(name: string): void {
    if (name === 't') this.#isInText = false;
    else if (name === 'rPh') this.#isInHint = false;
  }

  text(text: string): void {
    if (this.#isInText) this.#text += text;
  }

  take(): string {
    const text = this.#text;
    this.#text = '';
    return unescaped(text);
  }
}

/** The strings that cells refer to by number. */
export async function sharedStringsIn(part: FileEntry): Promise<string[]> {
  const [strings, rich] = [[] as string[], new RichText()];
  const listener: XmlListener = {
    open: (name) => rich.open(name),
    close: (name) => (name === 'si' ? strings.push(rich.take()) : rich.close(name)),
    text: (text) => rich.text(text),
  };
  for await (const _ of parsePart(part, listener));
  return strings;
}

export interface Tag {
  name: string;
  parent?: string;
  attributes: Partial<Record<string, string>>;
}

/** Every tag of a small part, or none if the workbook lacks the part. */
export async function tagsIn(part: FileEntry | undefined): Promise<Tag[]> {
  const [tags, open] = [[] as Tag[], [] as string[]];
  const listener: XmlListener = {
    open(name, attributes) {
      tags.push({ name, parent: open.at(-1), attributes });
      open.push(name);
    },
    close: () => open.pop(),
    text() {},
  };
  if (part) for await (const _ of parsePart(part, listener));
  return tags;
}
