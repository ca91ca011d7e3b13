import { z } from 'zod';
import { namesOf, type Relation } from '../../engine/frame/relation.js';
import { ageText, checkedBy, columnName, listOf, sqlText, text } from '../../project/option-types.js';
import { ONE_INPUT } from '../../run/graph/action.js';
import { entriesOf, mapOutput, type Output } from '../../run/graph/output.js';
import type { RunContext } from '../../run/graph/run-context.js';
import { stepKind } from '../../run/graph/step-kind.js';
import { ConfigError } from '../../support/errors.js';
import { suggest } from '../../support/messages.js';
import { NESTING_RULES } from '../../transform/nested/normalized-layout.js';
import { parseTarget, type TableName, tableLabel } from '../../warehouse/interface.js';
import { lackingColumn } from '../../warehouse/load/merge-deletes.js';
import { LOAD_MODES } from '../../warehouse/load/modes.js';
import { type LoadOptions, type StagedLoad, stageLoad } from '../../warehouse/load/stage.js';
import { type TableSetup, withSetup } from '../../warehouse/load/table-setup.js';
import { checkIdentifier, checkOrigin, checkPath } from '../../warehouse/metadata/json-mappings.js';
import { accessKeys, statementsFor } from '../shared/access.js';
import { loadable, modeFor } from '../shared/marked-deletes.js';

/** As a target, it sends each table of a feed to the schema that it has at its source. */
export const OWN_SCHEMA = '*';

export const load = stepKind({
  name: 'load',
  options: z.object({
    load: text.describe(
      'schema.table; or a schema, for an input with named outputs; or "*" for the schemas of a feed.',
    ),
    mode: z
      .enum(LOAD_MODES)
      .optional()
      .describe(
        'How the rows are combined with those in the table. Unless set: replace for a whole data set, merge or append for only the new rows, and history for a change feed.',
      ),
    key: listOf(columnName).optional().describe("The columns that identify a row; the input's own key unless set."),
    missing: z
      .enum(['keep', 'close', 'delete'])
      .optional()
      .describe(
        'What becomes of a stored record that a snapshot lacks: a history can close it, and a merge delete it.',
      ),
    deleteWhen: sqlText
      .optional()
      .describe('A condition for the rows that a merge deletes, such as deleted_at is not null.'),
    updatedAt: columnName.optional().describe("The column that dates a version; the run's start unless set."),
    timeColumn: columnName
      .optional()
      .describe('With mode interval, the column that must lie between the vars start and end.'),
    keepHistory: ageText.optional().describe('Drops the versions that were closed longer ago than this, such as 2y.'),
    origin: checkedBy(checkOrigin).optional().describe('Tells apart the records of several sources in one history.'),
    normalize: z
      .union([z.boolean(), z.record(z.string(), z.enum(NESTING_RULES))])
      .optional()
      .describe('Makes columns of nested objects and tables of arrays. A map sets columns, table or json by path.'),
    mappings: z
      .record(z.string(), z.record(checkedBy(checkPath), checkedBy(checkIdentifier)))
      .optional()
      .describe('Which parts of a JSON column become tables: for each column, a map from JSON path to a short name.'),
    ...accessKeys,
  }),
  prepare({ load: written, normalize, mappings, grants, afterBuild, ...given }, site) {
    const target = parseTarget(written);
    const setupOf = (table: TableName): TableSetup => ({
      grants,
      afterBuild: afterBuild && statementsFor(table, afterBuild, site),
    });
    const options: LoadOptions = {
      ...given,
      normalize: normalize === true ? {} : normalize || undefined,
      mappings:
        mappings &&
        Object.entries(mappings).flatMap(([column, paths]) =>
          Object.entries(paths).map(([path, id]) => ({ column, path, id })),
        ),
      namedBySource: target.schema === OWN_SCHEMA ? 'both' : target.name ? undefined : 'table',
    };
    return {
      role: 'load',
      inputs: ONE_INPUT,
      writes: target,
      appends: given.mode === 'append',
      isKeyed: !given.updatedAt && (given.mode ? ['merge', 'history'].includes(given.mode) : given.key !== undefined),
      overwrites: given.mode ? given.mode !== 'append' : given.key !== undefined,
      async forecast(input, withRows) {
        const { forecastLoad } = await import('../../warehouse/load/predict-changes.js');
        const whole = options.normalize && (await withRows());
        const tables = [];
        for (const [output, relation] of entriesOf(whole || input))
          tables.push(
            ...(await forecastLoad(
              loadable(relation, given.mode),
              tableFor(target, output, relation),
              { ...options, ...modeFor(relation, given.mode) },
              Boolean(whole),
            )),
          );
        return tables;
      },
      async stage([input], context) {
        const outputs = entriesOf(await mapOutput(input as Output, (relation) => loadable(relation, given.mode)));
        if (target.name && outputs.length > 1) {
          throw new ConfigError('its input has several outputs, which need a table each', {
            hint: `Load into the schema ${target.schema}, or name one as step.output.`,
          });
        }
        const { runId, startedAt, force, emptyFiles, rejectedUpstream: rejects } = context;
        const unfit = await withoutColumnFor(given.deleteWhen, outputs, context);
        const loads: StagedLoad[] = [];
        for (const [output, relation] of outputs) {
          if (relation.isUnchanged && relation.rows === 0) continue;
          const deleteWhen = unfit.has(relation) ? undefined : given.deleteWhen;
          const table = tableFor(target, output, relation);
          const isFirstBatch = context.isFirst(tableLabel(table));
          const fullRefresh = context.fullRefresh && isFirstBatch;
          const freshStart = isFirstBatch ? context.freshStart : undefined;
          const circumstances = { runId, fullRefresh, freshStart, emptyFiles, startedAt, force, rejects };
          const staged = await stageLoad(relation, table, {
            ...options,
            ...modeFor(relation, given.mode),
            ...circumstances,
            deleteWhen,
          });
          loads.push(withSetup(staged, table, setupOf(table)));
        }
        return loads;
      },
    };
  },
});

/** The outputs that lack a column of `delete_when`, and so have no deletes. If all do, it is misspelt. */
async function withoutColumnFor(
  condition: string | undefined,
  outputs: ReturnType<typeof entriesOf>,
  { freshStart }: RunContext,
): Promise<Set<Relation>> {
  const unfit = new Set<Relation>();
  for (const [, relation] of condition ? outputs : []) {
    const name = relation.columns.length > 0 && (await lackingColumn(relation, condition as string));
    if (name) unfit.add(relation);
    // After its first, a batch of a feed has only some of its tables.
    const isPartial = relation.extent === 'changes' && !freshStart;
    if (name && unfit.size === outputs.length && !isPartial)
      throw new ConfigError(`delete_when names "${name}", and the input has no such column`, {
        hint: suggest(name, namesOf(relation.columns)) ?? 'If only some records have it, declare it under columns.',
      });
  }
  return unfit;
}

function tableFor(
  target: { schema: string; name?: string },
  output: string | undefined,
  { source }: Relation,
): TableName {
  if (target.schema === OWN_SCHEMA) {
    if (source && !target.name) return { schema: (source.schemaPrefix ?? '') + source.schema, name: source.table };
    throw new ConfigError('"*" stands for the schemas and tables that a feed or a mirror names', {
      hint: 'Write the target as schema.table.',
    });
  }
  const name = target.name ?? output ?? source?.table;
  if (name !== undefined) return { schema: target.schema, name };
  throw new ConfigError(`"${target.schema}" names no table`, {
    hint: `Write it as schema.table, such as main.${target.schema}.`,
  });
}
