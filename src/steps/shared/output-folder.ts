import { existsSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { OptionError, type StepSite } from '../../run/graph/step-kind.js';

/** The path of a step's `output` folder, which need not exist yet. */
export function outputFolder(output: string, site: StepSite): string {
  const path = resolve(site.directory, output);
  if (!existsSync(path) || statSync(path).isDirectory()) return path;
  throw new OptionError(['output'], `${output} is a file, and the output is a folder of files`);
}
