import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { environment } from '../../support/environment.js';
import { ConfigError } from '../../support/errors.js';
import { namedFile } from '../shared/parameters.js';

/** The parameters of a named service, from the first of psql's service files that defines it. */
export function serviceParameters(service: string): Map<string, string> {
  const { PGSERVICEFILE, PGSYSCONFDIR } = environment();
  const files = [PGSERVICEFILE || join(homedir(), '.pg_service.conf')];
  if (PGSYSCONFDIR) files.push(join(PGSYSCONFDIR, 'pg_service.conf'));
  for (const file of files.filter((path) => path === PGSERVICEFILE || existsSync(path))) {
    const parameters = sectionOf(file, service);
    if (parameters) return parameters;
  }
  throw new ConfigError(`the PostgreSQL service "${service}" is not defined in ${files.join(' or ')}`, {
    hint: 'Name the file that has it in PGSERVICEFILE, or its folder in PGSYSCONFDIR.',
  });
}

/** Unlike in other INI files, a value has no quotes and no comment after it. */
function sectionOf(file: string, service: string): Map<string, string> | undefined {
  const lines = String(namedFile('PGSERVICEFILE', file))
    .split('\n')
    .map((line) => line.trim());
  const start = lines.findIndex((line) => line.startsWith(`[${service}]`));
  if (start < 0) return undefined;
  const parameters = new Map<string, string>();
  for (const [index, line] of lines.entries()) {
    if (index <= start || line === '' || line.startsWith('#')) continue;
    if (line.startsWith('[')) break;
    const [, name, value = ''] = /^(\w+)=(.*)$/.exec(line) ?? [];
    if (!name) throw new ConfigError('expected name=value, with no space', { place: { file, line: index + 1 } });
    if (!parameters.has(name)) parameters.set(name, value);
  }
  return parameters;
}
