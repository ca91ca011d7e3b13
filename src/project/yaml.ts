import { dirname } from 'node:path';
import {
  type Document,
  isMap,
  isScalar,
  isSeq,
  LineCounter,
  type Node,
  parseDocument,
  visit,
  type YAMLError,
  YAMLParseError,
} from 'yaml';
import { shownPath } from '../connectors/files/source.js';
import { ConfigError, type Place, ProjectError } from '../support/errors.js';
import { readSourceText } from '../support/source-text.js';
import type { Draft, Path, Spot } from './problems.js';
import { snakeCase } from './schema.js';

export async function readYamlDraft(file: string): Promise<Draft & { document: Document }> {
  return yamlDraft(readSourceText(file), file);
}

export function yamlDraft(text: string, file: string): Draft & { document: Document } {
  const source = text.replace(/\r(?!\n)/g, '\n');
  const lineCounter = new LineCounter();
  const document = parseDocument(source, { lineCounter, merge: true, prettyErrors: false });
  const placeAt = (offset: number): Place => {
    const { line, col } = lineCounter.linePos(offset);
    return { file: shownPath(file), line, column: col };
  };
  const faults = [...document.errors, ...document.warnings.filter(({ code }) => code === 'TAG_RESOLVE_FAILED')];
  visit(document, {
    // 007, 1.10 and twenty-digit numbers would not come back as they were typed, so they stay text.
    Scalar(_, node) {
      if (typeof node.value === 'number' && String(node.value) !== node.source) node.value = node.source;
    },
    Pair(_, { key }) {
      if (!isScalar(key)) return;
      const repeat = faults.find(({ code, pos }) => code === 'DUPLICATE_KEY' && pos[0] === key.range?.[0]);
      if (repeat) repeat.message = `the key "${key.source}" is written twice`;
    },
    Alias(_, node) {
      const [start = 0] = node.range ?? [];
      if (!node.resolve(document))
        faults.push(new YAMLParseError([start, start], 'BAD_ALIAS', `*${node.source} names no anchor`));
    },
  });
  if (faults.length > 0) throw syntaxError(faults, source, placeAt);
  return {
    data: document.toJS(),
    document,
    directory: dirname(file),
    file,
    spell: snakeCase,
    locate: (path, spot = {}) => placeAt(offsetOf(document, source, path, spot)),
  };
}

/** Common YAML mistakes, each with a pattern that detects it in a line. */
const COMMON_MISTAKES: [RegExp, string][] = [
  [/^ *\t/, 'Indent with spaces.'],
  [/^[^"']*\u00a0/, 'The line has a no-break space, as text from a web page may. Type a plain one.'],
  [/^(```|---)/, 'Remove this line: the file holds one YAML document, and nothing else.'],
  [/[:[,] *\*/, 'Put a value that starts with * in quotes.'],
  [/[:[,] *!/, 'YAML takes ! for a tag. Put the value in quotes; for a variable, write ${NAME}.'],
  [/"[^"]*\\/, 'Put a path that has backslashes in single quotes.'],
  [/[[{].*\$\{/, 'Within { } or [ ], put "${NAME}" in quotes.'],
  [/: .*: /, 'Put a value that holds a colon and a space in quotes, or on lines of its own after |.'],
];

/** One mistake causes several parser errors, so each line is reported once. */
function syntaxError(faults: readonly YAMLError[], source: string, placeAt: (offset: number) => Place): ProjectError {
  const lines = source.split('\n');
  const byLine = new Map<number, ConfigError>();
  for (const { code, message, pos } of faults) {
    const place = placeAt(pos[0]);
    const { line = 1 } = place;
    const hint =
      code === 'DUPLICATE_KEY'
        ? 'Keep one, with all that belongs under it, or rename the other.'
        : COMMON_MISTAKES.find(([sign]) => sign.test(lines[line - 1] ?? ''))?.[1];
    if (!byLine.has(line)) byLine.set(line, new ConfigError(message.replace(/; please use .*/, ''), { place, hint }));
  }
  return new ProjectError([...byLine.values()].slice(0, 5));
}

/** Where a value is in the source, or else the nearest key above it. */
function offsetOf(document: Document, source: string, path: Path, { atKey, offset }: Spot): number {
  let node: unknown = document.contents;
  let keyOffset = 0;
  for (const part of path) {
    const names = [String(part), snakeCase(String(part))];
    const pair = isMap(node)
      ? node.items.find(({ key }) => isScalar(key) && names.includes(String(key.value)))
      : undefined;
    const next = isSeq(node) ? node.items[Number(part)] : pair?.value;
    if (pair) keyOffset = (pair.key as Node).range?.[0] ?? keyOffset;
    if (next) node = next;
    else if (typeof part !== 'number') return keyOffset;
  }
  const start = (node as Node | null)?.range?.[0];
  if (atKey || start === undefined) return keyOffset;
  if (offset === undefined || !isScalar(node)) return start;

  // Folding and indentation change only white space, so the two texts are lined up by counting the rest.
  const visible = String(node.value).slice(0, offset).replace(/\s/g, '').length;
  const textStart = node.type?.startsWith('BLOCK')
    ? source.indexOf('\n', start)
    : start + Number(node.type !== 'PLAIN');
  return textStart + ([...source.slice(textStart, node.range?.[1]).matchAll(/\S/g)][visible]?.index ?? 0);
}
