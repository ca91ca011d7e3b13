import { ConfigError } from '../../support/errors.js';

/** The part of JSONPath that names places: `$.a.b`, `$['a b']`, `$.a[0]`, `$.a[-1]` and `$.a[*]`. */

/** A key, an index, or null for every element. */
export type PathStep = string | number | null;

const STEP = /\.([^.[\]*]+)|\[(-?\d+)\]|\['([^']*)'\]|\["([^"]*)"\]|\[\*\]/y;

/** The leading `$.` may be left out. */
export function parsePath(written: string): PathStep[] {
  const text = /^\$($|[.[])/.test(written) ? written.slice(1) : written.replace(/^(?![.[])/, '.');
  const steps: PathStep[] = [];
  for (STEP.lastIndex = 0; STEP.lastIndex < text.length; ) {
    const match = STEP.exec(text);
    if (!match)
      throw new ConfigError(`"${written}" is not a path`, { hint: "Write it as $.data.items, or $['a key'][*].item." });
    steps.push(match[2] ? Number(match[2]) : (match[1] ?? match[3] ?? match[4] ?? null));
  }
  return steps;
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

/** Undefined if there is nothing at the path. */
export function valueAt(document: unknown, path: readonly PathStep[]): unknown {
  return path.reduce((value: unknown, step) => {
    if (typeof step === 'number') return Array.isArray(value) ? value.at(step) : undefined;
    return step !== null && isObject(value) && Object.hasOwn(value, step) ? value[step] : undefined;
  }, document);
}

/** Each value that is reached through objects alone, with its path as a user would write it. */
export function membersOf(document: unknown, path = '$', depth = 5): [path: string, value: unknown][] {
  if (!isObject(document) || depth === 0) return [[path, document]];
  return Object.entries(document).flatMap(([key, value]) =>
    membersOf(value, /^[\w@-]+$/.test(key) ? `${path}.${key}` : `${path}['${key}']`, depth - 1),
  );
}

/** The paths of a document's lists that could hold records. */
export function listPaths(document: unknown): string[] {
  return membersOf(document)
    .filter(([, value]) => Array.isArray(value) && value.every(isObject))
    .map(([path]) => path);
}
