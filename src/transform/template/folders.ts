import { existsSync, readdirSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { ConfigError } from '../../support/errors.js';
import { suggest } from '../../support/messages.js';
import { currentScope, warn } from '../../support/scope.js';

/** From a type's name, in capitals, to its template's path. */
export type TemplatePaths = Readonly<Record<string, string>>;

const BUILT_IN = fileURLToPath(new URL('../../../assets/templates/', import.meta.url));

export const isBuiltIn = (path: string): boolean => path.startsWith(BUILT_IN);

function templatesIn(folder: string): Record<string, string> {
  const files = readdirSync(folder, { recursive: true, encoding: 'utf8' }).filter((file) => /\.ya?ml$/.test(file));
  const paths = new Map<string, string>();
  for (const file of files.sort()) {
    const type = basename(file)
      .replace(/\.ya?ml$/, '')
      .toUpperCase();
    if (paths.has(type)) warn(`${paths.get(type)} is not used, because ${file} is also a template for ${type}`);
    paths.set(type, join(folder, file));
  }
  return Object.fromEntries(paths);
}

/** The built-in templates, with those under `customTemplatesPath` put over them. `assets` keeps only these types. */
export function getYamlQueryTemplatePathMappings({
  customTemplatesPath,
  assets,
}: {
  customTemplatesPath?: string;
  assets?: readonly string[];
} = {}): Record<string, string> {
  const paths = templatesIn(BUILT_IN);
  if (customTemplatesPath !== undefined) {
    const folder = resolve(currentScope().directory ?? '.', customTemplatesPath);
    if (existsSync(folder)) Object.assign(paths, templatesIn(folder));
    else warn(`there is no folder ${customTemplatesPath}, so only the built-in templates are used`);
  }
  const wanted = assets?.map((type) => type.toUpperCase()) ?? [];
  return Object.fromEntries(Object.entries(paths).filter(([type]) => wanted.length === 0 || wanted.includes(type)));
}

export function templateFor(type: string, paths: TemplatePaths = getYamlQueryTemplatePathMappings()): string {
  const [, path] = Object.entries(paths).find(([name]) => name.toUpperCase() === type.toUpperCase()) ?? [];
  if (path !== undefined) return path;
  throw new ConfigError(`there is no template for the type "${type}"`, { hint: suggest(type, Object.keys(paths)) });
}

/** A type's name has no dot or slash; anything else is a path. */
export const isTypeName = (name: string): boolean => !/[./\\]/.test(name);

export function templateAt(typeOrPath: string, paths?: TemplatePaths): string {
  return isTypeName(typeOrPath) ? templateFor(typeOrPath, paths) : resolve(currentScope().directory ?? '.', typeOrPath);
}
