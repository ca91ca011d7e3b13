import type { Relation } from '../../engine/frame/relation.js';
import { lineBlocks } from '../../engine/json/infer.js';
import type { Place } from '../../support/errors.js';
import { documentsAsLines } from '../files/json-documents.js';
import { placed } from '../files/options.js';
import { bytesOf, firstBytes, type SourceFile, spool, textOf } from '../files/source.js';
import { Collector, type DebeziumOptions } from './collector.js';
import { type Message, openLine, textOfBytes } from './envelope.js';

/** A file of messages, one on a line. `placeOf` says where a line came from, if that is not the line itself. */
interface MessageFile extends SourceFile {
  placeOf?(line: number): Place;
}

/** The changes in files of Debezium messages, by table. */
export async function readDebezium(
  files: readonly SourceFile[],
  options: DebeziumOptions = {},
): Promise<Map<string, Relation>> {
  const collector = new Collector(options);
  for (const file of files) await collectLines(await asLines(file), collector);
  return collector.take();
}

/** PowerShell saves a program's output as UTF-16, and jq spreads each message over many lines. */
async function asLines(source: MessageFile): Promise<MessageFile> {
  const startOf = async (file: SourceFile): Promise<string> => (await firstBytes(file)).toString('latin1');
  const [mark] = /^(\xef\xbb\xbf|\xff\xfe|\xfe\xff)/.exec(await startOf(source)) ?? [];
  const file = mark ? await spool(textOf(source, mark.length === 3 ? 'utf-8' : 'utf-16'), source.label) : source;
  if (!/^\s*(\[|\{\s*\n)/.test(await startOf(file))) return file;
  const starts: number[] = [];
  const lines = await spool(documentsAsLines(file, starts), source.label);
  return { ...lines, placeOf: (line) => ({ file: source.label, line: starts[line - 1] }) };
}

async function collectLines(file: MessageFile, collector: Collector): Promise<void> {
  let line = 0;
  try {
    for await (const block of lineBlocks(bytesOf(file))) {
      for (let start = 0, end = 0; start < block.length; start = end) {
        end = block.indexOf(10, start) + 1;
        const bytes = block.subarray(start, end);
        const open = (): Message | undefined => {
          const text = textOfBytes(bytes).trim();
          return text ? openLine(text) : undefined;
        };
        line++;
        collector.add(open, file.placeOf?.(line) ?? { file: file.label, line }, () => bytes.toString().trim());
      }
      await collector.flush();
    }
  } catch (error) {
    throw placed(error, file, line + 1);
  }
}
