import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { shownPath } from '../../connectors/files/source.js';
import type { Macro } from '../../models/macros.js';
import { macrosUsedBy, parseMacros } from '../../models/macros.js';
import type { Model } from '../../models/model.js';
import { tablesIn, withVarsAsLiterals } from '../../models/model.js';
import { checkedBy, columnName, listOf, text } from '../../project/option-types.js';
import { commonOptions } from '../../project/schema.js';
import type { ModelAction } from '../../run/graph/action.js';
import { NO_INPUTS } from '../../run/graph/action.js';
import type { Member, StepSite } from '../../run/graph/step-kind.js';
import { SqlSyntaxError } from '../../sql/errors.js';
import { refuseIgnoredFilters } from '../../sql/pivot-filters.js';
import { ConfigError, messageOf, type Place } from '../../support/errors.js';
import { readSourceText } from '../../support/source-text.js';
import { parseTableName, tableLabel } from '../../warehouse/interface.js';
import { accessKeys, statementsFor } from '../shared/access.js';
import { inFile } from '../transforms/sql.js';

/** From a model's keys and text to its step. */

/** A snapshot can be overtaken by another run, which a second try gets past. */
const MODEL_RETRY = { attempts: 3, delay: 200 };

const columnList = listOf(columnName);

export const columnsKey = z
  .record(
    z.string(),
    z.union([
      text.transform((description) => ({ description })),
      z.object({ description: z.string().optional(), type: checkedBy(checkTypeName).optional() }),
    ]),
  )
  .optional()
  .describe('For each column, its description, or { description, type }. The step fails if a column has another type.');

export const modelKeys = z.object({
  materialize: z.enum(['table', 'view']).optional().describe('A table unless set.'),
  refresh: z
    .enum(['auto', 'full', 'incremental'])
    .optional()
    .describe('With auto, the default, a table is refreshed incrementally where that is possible and cheaper.'),
  columns: columnsKey,
  indexes: z
    .array(z.union([columnList, z.object({ columns: columnList, unique: z.boolean().optional() })]))
    .optional()
    .describe('Each is a column, a list of columns, or { columns, unique }.'),
  asOf: text
    .optional()
    .describe('For SQL that holds values which go out of date: when they were worked out. Each run says so.'),
  inherits: z
    .union([z.literal(true).transform((): string[] => []), columnList])
    .optional()
    .describe(
      'Its first build refuses to lose rows of the table that it replaces: by these columns, or whole if true.',
    ),
  ...accessKeys,
});

export const intoKey = checkedBy(parseTableName).optional().describe('The schema.table that it builds.');

/** What a file's header and a folder's defaults may hold. */
export const headerKeys = commonOptions
  .omit({ from: true, checkpoint: true, perBatch: true, forEach: true, concurrency: true })
  .extend({ ...modelKeys.shape, into: intoKey });

export type HeaderKeys = z.output<typeof headerKeys>;

function checkTypeName(type: string): void {
  if (!/^[\w ."]+(\([\w, ]+\))?[\w ]*(\[\d*\])*$/.test(type))
    throw new ConfigError(`"${type}" is not the name of a type`);
}

/** A model's SQL, and the keys of its header. */
export interface ModelText {
  sql: string;
  keys: HeaderKeys;
  /** Where the SQL is written, if in a file of SQL. */
  file?: string;
  /** The files that it is made from. */
  files: string[];
}

const HEADER = /^(\s*\/\*\s*---(?: YAML ---)?)(.*?)(?:---\s*)?\*\//s;

/** A `.sql` file, or a `.ts` or `.js` file whose function gives the SQL. */
export async function readModelFile(path: string, site: StepSite): Promise<ModelText> {
  if (!existsSync(path)) throw new ConfigError(`there is no file ${shownPath(path)}`);
  const isSql = /\.sql$/i.test(path);
  const { sql, files } = isSql ? { sql: readSourceText(path), files: [path] } : await generate(path, site);
  const [, opening = '', yaml] = HEADER.exec(sql) ?? [];
  // The opening is blanked rather than cut, so that a mistake is reported at its own line.
  const keys = yaml === undefined ? {} : await site.readKeys(opening.replace(/\S/g, ' ') + yaml, path, headerKeys);
  return { sql, keys, file: isSql ? path : undefined, files };
}

async function generate(path: string, site: StepSite): Promise<{ sql: string; files: string[] }> {
  const { exports, files } = await site.importModule(path);
  const [make, other] =
    typeof exports.default === 'function'
      ? [exports.default]
      : Object.values(exports).filter((value) => typeof value === 'function');
  const place = { file: shownPath(path) };
  const hint = 'Write: export default ({ vars, dialect }) => `select ...`';
  if (!make || other) throw new ConfigError('a model in code exports one function', { place, hint });
  const sql: unknown = await Promise.resolve()
    .then(() => make({ vars: site.vars, dialect: site.dialect.name }))
    .catch((error: unknown) => Promise.reject(new ConfigError(messageOf(error), { place, cause: error })));
  if (typeof sql !== 'string')
    throw new ConfigError(`the function gave ${typeof sql} where SQL was expected`, { place, hint });
  return { sql, files };
}

/** The functions in the project's `macros` folder. One whose file is named for another dialect is left out. */
function macrosOf({ directory, dialect, memo }: StepSite): readonly Macro[] {
  if (!memo.has('macros')) {
    const folder = join(directory, 'macros');
    const isOwn = (name: string): boolean =>
      /\.sql$/i.test(name) && (/\.(duckdb|postgres)\.sql$/i.exec(name)?.[1] ?? dialect.name) === dialect.name;
    const names = existsSync(folder)
      ? readdirSync(folder, { recursive: true, encoding: 'utf8' }).filter(isOwn).sort()
      : [];
    const paths = names.map((name) => join(folder, name));
    memo.set(
      'macros',
      paths.flatMap((path) => parseMacros(readSourceText(path), shownPath(path), dialect)),
    );
  }
  return memo.get('macros') as Macro[];
}

const withVars = (sql: string, { vars, dialect }: StepSite): string => withVarsAsLiterals(sql, vars, dialect);

/** Those who come from dbt write Jinja, of which a parser names only the brace. */
function withJinjaHint(error: unknown, sql: string): unknown {
  if (!(error instanceof SqlSyntaxError)) return error;
  const around = sql.slice(Math.max(0, error.offset - 1), error.offset + 2);
  if (!/\{[{%#]/.test(around)) return error;
  const hint = 'A model is plain SQL, with no Jinja. Name a table as schema.table, and a var as $name.';
  return new SqlSyntaxError(error.message, error.offset, hint);
}

/** A mistake is reported at its line if the model has a SQL file, or else at `place`. */
async function parseModel(source: ModelText, site: StepSite, place?: Place): Promise<Model['query']> {
  let sql = source.sql;
  try {
    sql = withVars(sql, site);
    const parsed = await site.dialect.parse(sql);
    refuseIgnoredFilters(parsed.text);
    return parsed;
  } catch (caught) {
    const error = withJinjaHint(caught, sql);
    if (source.file) throw inFile(error, sql, source.file);
    if (place && error instanceof ConfigError) throw new ConfigError(error.message, { place, hint: error.hint });
    throw error;
  }
}

export async function modelMember(name: string | undefined, source: ModelText, site: StepSite): Promise<Member> {
  const {
    into,
    materialize = 'table',
    refresh,
    columns = {},
    indexes = [],
    grants,
    afterBuild,
    asOf,
    inherits,
    ...keys
  } = source.keys;
  const place = source.files[0] === undefined ? undefined : { file: shownPath(source.files[0]) };
  if (!into)
    throw new ConfigError('a model needs a table to build', { place, hint: 'Name it with into: schema.table.' });
  const table = parseTableName(into);
  if (materialize === 'view' && (refresh === 'incremental' || indexes.length > 0))
    throw new ConfigError(`a view stores no rows, so it takes no ${indexes.length > 0 ? 'indexes' : 'refresh'}`, {
      place,
    });

  const query = await parseModel(source, site, place);
  const model: Model = {
    table,
    query,
    searchSchema: site.dialect.defaultSchema,
    materialize,
    refresh: refresh ?? 'auto',
    columns,
    indexes: indexes.map((index) => (Array.isArray(index) ? { columns: index } : index)),
    grants,
    inherits,
    afterBuild: afterBuild && statementsFor(table, afterBuild, site),
    macros: macrosOf(site),
    project: site.project,
  };
  const remark = asOf && `holds values as of ${asOf}`;
  const action = { ...modelAction(model, site), text: source.sql, place, remark, files: () => source.files };
  return {
    name: name ?? tableLabel(table),
    kind: 'model',
    options: { model: source.sql, into, materialize, refresh, columns, indexes, grants, afterBuild },
    keys,
    action,
  };
}

export function modelAction(model: Model, { dialect }: Pick<StepSite, 'dialect'>): ModelAction {
  const inMacros = macrosUsedBy(model.query.text, model.macros, dialect).flatMap(({ reads }) => reads);
  const reads = [...tablesIn(model.query, model.searchSchema), ...inMacros];
  return {
    role: 'model',
    inputs: NO_INPUTS,
    from: [],
    reads,
    writes: model.table,
    model,
    retry: MODEL_RETRY,
  };
}
