import { existsSync, readdirSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { z } from 'zod';
import { shownPath } from '../connectors/files/source.js';
import { scalar, text } from '../project/option-types.js';
import { checkedKeys } from '../project/site.js';
import { yamlDraft } from '../project/yaml.js';
import { readSourceText } from '../support/source-text.js';

/** The unit tests in a project's `tests` folder. */

const rows = z.union([z.array(z.record(z.string(), z.unknown())), text]);

const testKeys = z.object({
  step: text,
  description: z.string().optional(),
  vars: z.record(z.string(), scalar).optional(),
  now: text
    .refine(
      (time) => /^\d{4}-\d\d-\d\d/.test(time) && !Number.isNaN(instantOf(time).getTime()),
      'expected a date or time, such as 2024-01-31T09:00:00Z',
    )
    .optional(),
  given: z.record(z.string(), rows).default({}),
  want: rows,
  ordered: z.boolean().optional(),
});

/** Rows, CSV text, or the path of a file. */
export type WrittenRows = z.output<typeof rows>;

export interface UnitTest extends Omit<z.output<typeof testKeys>, 'now'> {
  name: string;
  file: string;
  now?: Date;
  /** Where the paths of files of rows start. */
  folders: string[];
}

/** A time without a zone is in UTC, as everywhere in Rowsmith. */
const instantOf = (time: string): Date =>
  new Date(/[T ]\d\d:[\d:.]+$/.test(time) ? `${time.replace(' ', 'T')}Z` : time);

export function readUnitTests(project: string): UnitTest[] {
  const folder = join(project, 'tests');
  const names = existsSync(folder) ? readdirSync(folder, { recursive: true, encoding: 'utf8' }) : [];
  return names
    .filter((name) => /\.ya?ml$/i.test(name))
    .sort()
    .flatMap((name) => testsIn(resolve(folder, name), project));
}

function testsIn(file: string, project: string): UnitTest[] {
  const draft = yamlDraft(readSourceText(file), file);
  // Rows are data, in which ${NAME} is just text.
  const tests = checkedKeys(draft, draft.data ?? {}, z.record(z.string(), testKeys), [], {}, false);
  return Object.entries(tests).map(([name, { now, ...keys }]) => ({
    ...keys,
    name,
    file: shownPath(file),
    now: now === undefined ? undefined : instantOf(now),
    folders: [dirname(file), project],
  }));
}
