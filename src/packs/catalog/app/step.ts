import { existsSync, readFileSync } from 'node:fs';
import { z } from 'zod';
import { type DatabaseKind, kindOf, kindOfUrl, refuseWarehouse } from '../../../connectors/databases/location.js';
import { readSources } from '../../../connectors/files/read.js';
import { shownPath, sourceFile } from '../../../connectors/files/source.js';
import { scratchPath } from '../../../engine/duckdb/scratch.js';
import { describe, NOTHING, namesOf, type Relation } from '../../../engine/frame/relation.js';
import { text } from '../../../project/option-types.js';
import { type Action, NO_INPUTS } from '../../../run/graph/action.js';
import type { RunContext } from '../../../run/graph/run-context.js';
import { OptionError, type StepKind, type StepSite, stepKind } from '../../../run/graph/step-kind.js';
import { hashOf } from '../../../run/state/fingerprint.js';
import { callUserCode } from '../../../steps/code/call.js';
import { outputFolder } from '../../../steps/shared/output-folder.js';
import { credentials, importSubclass } from '../../../steps/sources/extract.js';
import { messageOf } from '../../../support/errors.js';
import { counted } from '../../../support/messages.js';
import type { ExtractionOutput } from './contracts.js';
import { ENTITY_NAMES, entitiesPath } from './entities.js';
import { filterRegex } from './filters.js';
import type { SqlApp } from './sql-app.js';

const filter = z.union([z.string(), z.array(z.string()), z.record(z.string(), z.unknown())]).optional();

const schema = z.object({
  crawl: text.describe("A database's URL or file; or a .ts or .js file that exports a SqlApp."),
  connection: credentials.optional().describe("For an app of your own: a URL, or the fields of its client's dbConfig."),
  output: text
    .optional()
    .describe('A folder for raw/ and transformed/. Without it, the step gives the entities as rows.'),
  upload: text.optional().describe('Where to copy the entity files, each with a checksum.'),
  connectionQualifiedName: text.optional().describe('What every qualified name starts with.'),
  connectionName: text.optional().describe("The connection's name in every entity."),
  includeFilter: filter.describe(
    'Schemas by database, a list of schemas, or a regular expression for database.schema.',
  ),
  excludeFilter: filter.describe('What to leave out, in the same forms.'),
  tempTableRegex: text.optional().describe('Tables whose names match are left out.'),
});

type Options = z.output<typeof schema>;

/** The app that needs no code, for a kind of database. */
export type ReadyApp = (kind: DatabaseKind) => Promise<SqlApp>;

export const crawl = (readyApp: ReadyApp): StepKind<typeof schema> =>
  stepKind({
    name: 'crawl',
    options: schema,
    async prepare(options, site): Promise<Action> {
      const { crawl: target, connection, output, upload, ...settings } = options;
      for (const key of ['includeFilter', 'excludeFilter'] as const) {
        try {
          filterRegex(options[key]);
        } catch (error) {
          throw new OptionError([key], messageOf(error), { hint: (error as OptionError).hint });
        }
      }
      const { create, files } = await appOf(options, site, readyApp);
      const run = (context: RunContext, outputPath: string, syncedAt: number | null): Promise<ExtractionOutput> =>
        callUserCode(context, async () => {
          if (site.stepNames.length > 1) refuseWarehouse(connection ?? target, context.warehouse.label);
          return (await create()).run({
            ...settings,
            credentials: connection ?? target,
            outputPath,
            uploadTo: upload,
            workflowId: site.name,
            syncedAt,
          });
        });
      const base = { inputs: NO_INPUTS, files: () => files };
      if (output === undefined) {
        return {
          ...base,
          role: 'compute',
          lazy: false,
          async run(_, context) {
            const folder = scratchPath();
            // Without the run's time and id, an entity that has not changed is the same row, which history relies on.
            await run(context, folder, null);
            return readEntities(folder);
          },
        };
      }
      const folder = outputFolder(output, site);
      return {
        ...base,
        role: 'sink',
        async deliver(_, context) {
          const result = await run(context, folder, Date.parse(context.startedAt));
          const counts = ENTITY_NAMES.map((entity) => [result?.[`${entity}sExtracted`] ?? 0, entity] as const);
          const found = counts.filter(([count]) => count > 0).map(([count, entity]) => counted(count, entity));
          if (result?.databasesExtracted && !result.schemasExtracted)
            context.log.warn('no schema is visible and matches the filters');
          return {
            rows: counts.reduce((sum, [count]) => sum + count, 0),
            note: [shownPath(folder), ...found].join(', '),
          };
        },
      };
    },
  });

export async function appOf(
  { crawl: target, connection }: Options,
  site: StepSite,
  readyApp: ReadyApp,
): Promise<{ create(): Promise<SqlApp>; files: string[] }> {
  if (target.includes('://') || !/\.[cm]?[jt]s$/.test(target)) {
    kindOfUrl(target);
    if (connection) throw new OptionError(['connection'], 'crawl already names the database');
    return { create: async () => readyApp(await kindOf(target)), files: [] };
  }
  if (!connection)
    throw new OptionError(['crawl'], 'an app needs a connection', { hint: "Give its database's URL as connection." });
  const { Class, files } = await importSubclass(target, site, (await import('./sql-app.js')).SqlApp);
  const codeVersion = hashOf(files.map((file) => readFileSync(file, 'utf8')));
  return { create: async () => Object.assign(new Class(), { codeVersion }), files };
}

/** Every entity as a row, keyed by its qualified name. The columns are the same whatever the app. */
async function readEntities(folder: string): Promise<Relation> {
  const paths = ENTITY_NAMES.map((entity) => entitiesPath(folder, entity)).filter((path) => existsSync(path));
  const files = await Promise.all(paths.map((path) => sourceFile(path)));
  const entities = files.length > 0 ? await readSources(files, { format: 'jsonl', inferTypes: false }) : NOTHING;
  const column = (name: string): string => (namesOf(entities.columns).includes(name) ? name : 'null');
  const nested = ['attributes', 'relationshipAttributes', 'customAttributes'].map(
    (name) => `${column(name)}::json as ${name}`,
  );
  const relation = await describe(`
    select
      ${column('attributes')}::json ->> 'qualifiedName' as qualifiedName,
      ${column('typeName')}::varchar as typeName,
      ${column('attributes')}::json ->> 'name' as name,
      ${nested.join(', ')}
    from (${entities.sql})`);
  return { ...relation, columns: relation.columns.map((own) => ({ ...own, origins: [] })), key: ['qualifiedName'] };
}
