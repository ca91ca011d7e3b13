import { readFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { type Document, isMap, isScalar, isSeq, LineCounter, type Node, parseDocument, visit } from 'yaml';
import { shownPath } from '../connectors/files/source.js';
import { ConfigError, type Place, ProjectError } from '../engine/errors.js';
import type { Draft, Path, Spot } from './problems.js';
import { snakeCase } from './schema.js';

export async function readYamlDraft(file: string): Promise<Draft & { document: Document }> {
  const source = await readFile(file, 'utf8');
  const lineCounter = new LineCounter();
  const document = parseDocument(source, { lineCounter, merge: true, prettyErrors: false });
  const placeAt = (offset: number): Place => {
    const { line, col } = lineCounter.linePos(offset);
    return { file: shownPath(file), line, column: col };
  };
  if (document.errors.length > 0) {
    throw new ProjectError(
      document.errors.slice(0, 5).map((error) => new ConfigError(error.message, { place: placeAt(error.pos[0]) })),
    );
  }
  visit(document, {
    // 007, 1.10 and twenty-digit numbers would not come back as they were typed, so they stay text.
    Scalar(_, node) {
      if (typeof node.value === 'number' && String(node.value) !== node.source) node.value = node.source;
    },
  });
  return {
    data: document.toJS(),
    document,
    directory: dirname(file),
    file,
    spell: snakeCase,
    locate: (path, spot = {}) => placeAt(offsetOf(document, source, path, spot)),
  };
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
