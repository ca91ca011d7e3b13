import { existsSync, readdirSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { ConfigError } from '../../support/errors.js';
import { suggest } from '../../support/messages.js';
import { currentScope } from '../../support/scope.js';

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
    if (paths.has(type))
      throw new ConfigError(`${paths.get(type)} and ${join(folder, file)} are both templates for ${type}`, {
        hint: 'Remove or rename one of them.',
      });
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
    if (!existsSync(folder)) throw new ConfigError(`there is no folder of templates ${customTemplatesPath}`);
    Object.assign(paths, templatesIn(folder));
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
