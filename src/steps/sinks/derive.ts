import { existsSync, readdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { z } from 'zod';
import type { ListedFile } from '../../models/derive/derive.js';
import type { RepositoryLayout } from '../../models/derive/repository.js';
import { checkedBy, text } from '../../project/option-types.js';
import type { ModelAction, Sink } from '../../run/graph/action.js';
import { NO_INPUTS } from '../../run/graph/action.js';
import type { Expansion, Member, StepKind, StepSite } from '../../run/graph/step-kind.js';
import { OptionError, stepKind } from '../../run/graph/step-kind.js';
import { namesIn } from '../../sql/lexer.js';
import { splitRef } from '../../support/git-ref.js';
import { counted } from '../../support/messages.js';
import { readSourceText } from '../../support/source-text.js';
import type { Dialect } from '../../warehouse/dialect.js';
import { parseTarget, type TableName, tableLabel } from '../../warehouse/interface.js';
import { modelAction } from '../models/define.js';

const sqlFilesIn = (folder: string): string[] =>
  readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .filter((name) => /\.(sql|txt)$/i.test(name))
    .map((name) => join(folder, name));

/** Every dotted name. Those that are not tables match no step, and so order nothing. */
function tablesNamedIn(path: string, dialect: Dialect): TableName[] {
  const sql = existsSync(path) ? readSourceText(path) : '';
  return namesIn(sql, dialect.lexis, { inBodies: true }).flatMap(({ path: names }) =>
    names.slice(1).map((name, index) => ({ schema: names[index] as string, name })),
  );
}

/** Files leave out the name of their own schema, so they wait for every load into it. */
const readsOf = (paths: readonly string[], schema: string, dialect: Dialect): TableName[] => [
  ...paths.flatMap((path) => tablesNamedIn(path, dialect)).filter((table) => table.schema !== schema),
  { schema, name: '*' },
];

/**
 * A step for each file. Models run in the order that their reads call for. Any other file runs after all that are
 * listed before it, and before all that are listed after. The step of the folder itself comes last, and sums up.
 */
async function stepsOf(files: readonly ListedFile[], schema: string, site: StepSite): Promise<Expansion> {
  const { failedFiles, loggedFailures, runListed, runScriptFile } = await import('../../models/derive/derive.js');
  const members: Member[] = [];
  let barrier = -1;
  for (const [index, file] of files.entries()) {
    const { form, path, content } = file;
    const base = { options: { file: file.name, schema }, files: () => [path] };
    const earlier = members.map(({ name }) => name);
    if (form) {
      const action: ModelAction = {
        ...modelAction(form.model, site),
        files: base.files,
        place: { file: file.name, line: form.line },
        around: (warehouse, build) => runListed(warehouse, file, build),
        changesInputs: !(content instanceof Error) && content.requirements.length > 0,
      };
      members.push({
        name: tableLabel(form.model.table),
        kind: 'model',
        options: base.options,
        action,
        follows: earlier.slice(Math.max(0, barrier), barrier + 1),
      });
      continue;
    }
    const action: Sink = {
      role: 'sink',
      inputs: NO_INPUTS,
      reads: readsOf([path], schema, site.dialect),
      writes: { schema },
      files: base.files,
      deliver: (_, { warehouse }) =>
        runListed(warehouse, file, (script) => runScriptFile(warehouse, file, script)).then(() => ({})),
    };
    const name = `${site.name}/${file.name}`;
    members.push({
      name: earlier.includes(name) ? `${name}/${index + 1}` : name,
      kind: 'derive',
      options: base.options,
      action,
      follows: earlier,
    });
    barrier = index;
  }
  const names = members.map(({ name }) => name);
  const summary: Sink = {
    role: 'sink',
    inputs: NO_INPUTS,
    async deliver(_, { warehouse, unfinished, startedAt }) {
      if (unfinished.length === 0) return { note: `${counted(files.length, 'file')} into ${schema}` };
      const failed = files.filter((_, index) => unfinished.includes(names[index] as string)).map(({ name }) => name);
      throw failedFiles(await loggedFailures(warehouse, failed, startedAt), files.length);
    },
  };
  const last = { name: site.name, kind: 'derive', options: { schema }, action: summary, follows: names };
  return { members: [...members, last], checksHint: 'Put it on a step that reads the result.' };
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
    traits: { derivesTables: true },
    options,
    async prepare({ derive: location, schema, ref, folder }, site) {
      const { isRepository, runListFolder, SETTING, storedSources } = await import('../../models/derive/repository.js');
      const isStored = SETTING.test(location);
      if (!isStored && !schema)
        throw new OptionError(['derive'], 'derive needs a schema', {
          hint: 'Name the one for its tables with schema.',
        });
      const isLocal = !isStored && !isRepository(location) && !ref && !splitRef(location).ref;
      const local = isLocal ? runListFolder(resolve(site.directory, location), folder, layout) : undefined;
      const files = (): string[] => (local ? sqlFilesIn(local) : []);
      if (isStored && (ref ?? folder))
        throw new OptionError([ref ? 'ref' : 'folder'], 'a stored setting has its own ref and folder');
      if (local && schema) {
        const { listFiles } = await import('../../models/derive/derive.js');
        const listed = await listFiles(resolve(site.directory, location), { location, folder, schema }, layout, site);
        if (listed.some(({ form }) => form)) return stepsOf(listed, schema, site);
      }
      return {
        role: 'sink',
        inputs: NO_INPUTS,
        // A repository's files are not here yet.
        reads: isLocal ? readsOf(files(), schema as string, site.dialect) : [{ schema: '*', name: '*' }],
        writes: { schema: schema ?? `${SETTING.exec(location)?.[1]}_derived` },
        files,
        async deliver(_, { warehouse, progress, fullRefresh }) {
          const found = isStored
            ? await storedSources(warehouse, location, layout)
            : [{ location, ref, folder, schema: schema as string }];
          const sources = found.map((source) => ({ ...source, schema: schema ?? source.schema }));
          const count = await (await import('../../models/derive/derive.js')).derive(warehouse, sources, layout, {
            onFile: progress,
            rebuild: fullRefresh ? 'a full refresh was asked for' : undefined,
          });
          return {
            note: `${counted(count, 'file')} into ${[...new Set(sources.map((source) => source.schema))].join(', ')}`,
          };
        },
      };
    },
  });
