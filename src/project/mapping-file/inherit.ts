import { existsSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { isScalar } from 'yaml';
import { shownPath } from '../../connectors/files/source.js';
import { ConfigError, type Place } from '../../support/errors.js';
import type { Draft, Path } from '../problems.js';
import { readYamlDraft } from '../yaml.js';

/** Finding mapping files, and merging each with the one that its `_base` names. */

export interface MappingDraft extends Draft {
  data: Record<string, unknown>;
  /** The file itself, then its bases. */
  files: string[];
  /** The keys of a map, in the order written. */
  keysAt(path: Path): string[];
  /** The places in `files` of those that set a path. */
  layersAt(path: Path): number[];
}

type Tree = Map<string, unknown>;

/** The file for a name, from the first of the folders that has it. */
export function findMapping(name: unknown, folders: readonly string[], place?: Place): string {
  if (typeof name !== 'string' || !/^\w+$/.test(name))
    throw new ConfigError("a mapping's name holds only letters, digits and _", { place });
  const fileName = `${name.toLowerCase()}_mapping.yaml`;
  const found = folders.map((folder) => join(folder, fileName)).find(existsSync);
  if (found) return found;
  throw new ConfigError(`there is no ${fileName} in ${shownPath(folders[0] ?? '.')}, nor among the bundled mappings`, {
    place,
    hint: 'The bundled mapping is named standard.',
  });
}

function withTextKeys(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withTextKeys);
  return value instanceof Map ? new Map([...value].map(([key, item]) => [String(key), withTextKeys(item)])) : value;
}

function plain(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(plain);
  return value instanceof Map ? Object.fromEntries([...value].map(([key, item]) => [key, plain(item)])) : value;
}

/** Maps merge at every depth, and inherited keys keep their place. Anything else replaces. */
function merged(parent: unknown, child: unknown): unknown {
  if (!(parent instanceof Map && child instanceof Map)) return child;
  return new Map([...parent, ...[...child].map(([key, item]) => [key, merged(parent.get(key), item)] as const)]);
}

function valueAt(tree: unknown, path: Path): unknown {
  return path.reduce((node, part) => (node instanceof Map ? node.get(String(part)) : undefined), tree);
}

async function readLayer(file: string): Promise<{ file: string; draft: Draft; tree: Tree }> {
  if (!statSync(file, { throwIfNoEntry: false })?.isFile())
    throw new ConfigError(`there is no mapping file ${shownPath(file)}`);
  const { document, ...draft } = await readYamlDraft(file);
  const tree = withTextKeys(document.toJS({ mapAsMap: true }));
  if (!(tree instanceof Map))
    throw new ConfigError('a mapping file is a map with the key mappings', { place: { file: shownPath(file) } });
  const version = document.get('version', true);
  if (isScalar(version) && version.type === 'PLAIN' && /^\d+(\.\d+)?$/.test(`${version.value}`))
    throw new ConfigError(`version must be quoted, as "${version.value}"`, { place: draft.locate(['version']) });
  return { file, draft, tree };
}

export async function readMappingDraft(file: string, bundled: string): Promise<MappingDraft> {
  const top = await readLayer(file);
  const layers = [top];
  for (let layer = top; layer.tree.get('_base') != null; layers.push(layer)) {
    const place = layer.draft.locate(['_base']);
    const base = findMapping(layer.tree.get('_base'), [dirname(file), bundled], place);
    const chain = layers.map((earlier) => earlier.file);
    if (chain.includes(base))
      throw new ConfigError(`the bases go round in a circle: ${[...chain, base].map(shownPath).join(', ')}`, { place });
    layer = await readLayer(base);
  }
  const tree = layers.map((layer): unknown => layer.tree).reduceRight((parent, child) => merged(parent, child));
  /** The file whose value wins at a path, or at the nearest path above it. */
  const authorOf = (path: Path): Draft =>
    layers.find((layer) => valueAt(layer.tree, path) !== undefined)?.draft ?? authorOf(path.slice(0, -1));
  return {
    ...top.draft,
    data: plain(tree) as Record<string, unknown>,
    files: layers.map((layer) => layer.file),
    spell: (key) => key,
    locate: (path, spot) => authorOf(path).locate(path, spot),
    layersAt: (path) => layers.flatMap(({ tree }, index) => (valueAt(tree, path) === undefined ? [] : [index])),
    keysAt(path) {
      const map = valueAt(tree, path);
      return map instanceof Map ? [...map.keys()] : [];
    },
  };
}
