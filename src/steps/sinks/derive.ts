import { readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { z } from 'zod';
import { withoutComments } from '../../engine/sql/lexer.js';
import { checkedBy, text } from '../../project/option-types.js';
import type { StepKind } from '../../run/graph/step-kind.js';
import { NO_INPUTS, OptionError, stepKind } from '../../run/graph/step-kind.js';
import { counted } from '../../support/messages.js';
import type { RepositoryLayout } from '../../warehouse/derive/repository.js';
import { parseTarget, type TableName } from '../../warehouse/interface.js';

const sqlFilesIn = (folder: string): string[] =>
  readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .filter((name) => /\.(sql|txt)$/i.test(name))
    .map((name) => join(folder, name));

/** Every dotted name. Those that are not tables match no step, and so order nothing. */
function tablesNamedIn(path: string): TableName[] {
  const names = withoutComments(readFileSync(path, 'utf8')).matchAll(/([\p{L}\p{N}_]+)"?\."?([\p{L}\p{N}_]+)/gu);
  return [...names].map(([, schema = '', name = '']) => ({ schema, name }));
}

const options = z.object({
  derive: text.describe('A folder or a git URL with a runlist.txt, or a stored setting such as external_sql_folio.'),
  schema: checkedBy(parseTarget).optional().describe('Where its tables go. A stored setting has its own.'),
  ref: text.optional().describe('The tag, branch or commit of a repository.'),
  folder: text.optional().describe('The folder that has runlist.txt, within the repository.'),
});

export const derive = (layout: RepositoryLayout): StepKind<typeof options> =>
  stepKind({
    name: 'derive',
    options,
    async prepare({ derive: location, schema, ref, folder }, site) {
      const { isRepository, runListFolder, SETTING, splitRef, storedSources } = await import(
        '../../warehouse/derive/repository.js'
      );
      const isStored = SETTING.test(location);
      if (!isStored && !schema)
        throw new OptionError(['derive'], 'derive needs a schema', {
          hint: 'Name the one for its tables with schema.',
        });
      const isLocal = !isStored && !isRepository(location) && !ref && !splitRef(location).ref;
      const local = isLocal ? runListFolder(resolve(site.directory, location), folder, layout) : undefined;
      const files = (): string[] => (local ? sqlFilesIn(local) : []);
      const named = files().flatMap(tablesNamedIn);
      return {
        role: 'sink',
        inputs: NO_INPUTS,
        // Files leave out the name of their own schema, and a repository's files are not here yet.
        reads: isLocal
          ? [...named.filter((table) => table.schema !== schema), { schema: schema as string, name: '*' }]
          : [{ schema: '*', name: '*' }],
        writes: { schema: schema ?? `${SETTING.exec(location)?.[1]}_derived` },
        files,
        async deliver(_, { warehouse, progress }) {
          const found = isStored
            ? await storedSources(warehouse, location, layout)
            : [{ location, ref, folder, schema: schema as string }];
          const sources = found.map((source) => ({ ...source, schema: schema ?? source.schema }));
          const count = await (await import('../../warehouse/derive/derive.js')).derive(
            warehouse,
            sources,
            layout,
            progress,
          );
          return {
            note: `${counted(count, 'file')} into ${[...new Set(sources.map((source) => source.schema))].join(', ')}`,
          };
        },
      };
    },
  });
