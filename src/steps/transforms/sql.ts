import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { z } from 'zod';
import { shownPath } from '../../connectors/files/source.js';
import { parameterEdits, parseQuery } from '../../engine/duckdb/parse.js';
import { query } from '../../engine/frame/query.js';
import { fileCalls } from '../../engine/frame/query-files.js';
import type { Relation } from '../../engine/frame/relation.js';
import { sqlText } from '../../project/option-types.js';
import { type Action, ANY_INPUTS } from '../../run/graph/action.js';
import { single } from '../../run/graph/output.js';
import { type StepSite, stepKind } from '../../run/graph/step-kind.js';
import { SqlSyntaxError } from '../../sql/errors.js';
import { wholeInputOperation } from '../../sql/partial-input.js';
import { offsetOf } from '../../sql/replace-tables.js';
import { tableReferences } from '../../sql/syntax.js';
import type { TableNeed } from '../../sql/table-needs.js';
import { tableNeed } from '../../sql/table-needs.js';
import { varUses } from '../../sql/var-uses.js';
import { ConfigError } from '../../support/errors.js';
import { suggest } from '../../support/messages.js';
import { folded } from '../../support/names.js';
import { readSourceText } from '../../support/source-text.js';
import { provideJsonFunctions, withOrdinality } from '../../warehouse/adapters/duckdb/postgres-functions.js';
import type { TableName } from '../../warehouse/interface.js';
import { notingFiles } from '../sources/repeated-files.js';

export const sql = stepKind({
  name: 'sql',
  options: z.object({
    sql: sqlText.describe('One SELECT over steps and warehouse tables, or a .sql file that holds one.'),
  }),
  prepare: (options, site) => withSqlText(options.sql, site, (text) => prepareQuery(text, site)),
});

/** Prepares from SQL that is given in place or as a `.sql` file. A syntax error in a file is reported in that file. */
export async function withSqlText(
  value: string,
  site: StepSite,
  prepare: (text: string) => Promise<Action>,
): Promise<Action> {
  if (!/^[^\n']+\.sql$/i.test(value) || /^\s*(select|with|from)\s/i.test(value)) return prepare(value);
  const file = resolve(site.directory, value);
  if (!statSync(file, { throwIfNoEntry: false })?.isFile())
    throw new ConfigError(`there is no file ${shownPath(file)}`);
  const text = readSourceText(file);
  try {
    return { ...(await prepare(text)), files: () => [file] };
  } catch (error) {
    throw inFile(error, text, file);
  }
}

/** A syntax error in `text`, at its line and column in `file`. */
export function inFile(error: unknown, text: string, file: string): unknown {
  if (!(error instanceof SqlSyntaxError)) return error;
  const lines = text.slice(0, error.offset).split('\n');
  const place = { file: shownPath(file), line: lines.length, column: (lines.at(-1)?.length ?? 0) + 1 };
  return new ConfigError(error.message, { hint: error.hint, place });
}

async function prepareQuery(text: string, site: StepSite): Promise<Action> {
  const parsed = await parseQuery(withOrdinality(text));
  parameterEdits(parsed, site.vars);
  const keyOf = (path: readonly string[]): string => folded(JSON.stringify(path));
  const others = site.stepNames.filter((name) => name !== site.name);
  const steps = new Map<string, string>();
  const tables = new Map<string, TableName>();
  for (const { path, at } of tableReferences(parsed.syntax)) {
    const [first = '', second] = path;
    const step = others.find((name) => name === first) ?? others.find((name) => folded(name) === folded(first));
    const isFile = second === undefined && first.includes('.');
    if (step && path.length <= 2) steps.set(keyOf(path), [step, ...path.slice(1)].join('.'));
    else if (second !== undefined && path.length === 2) tables.set(keyOf(path), { schema: first, name: second });
    else {
      const hint = isFile
        ? 'Read the file in a step of its own.'
        : `${suggest(first, others) ?? ''} A warehouse table is named schema.table.`.trim();
      throw new SqlSyntaxError(`there is no other step "${path.join('.')}"`, offsetOf(parsed.text, at), hint);
    }
  }
  const keys = [...steps.keys(), ...tables.keys()];
  const needOf = (input: number): TableNeed =>
    tableNeed(parsed.syntax, (path) => keyOf(path) === keys[input], site.vars);
  const calls = fileCalls(parsed);
  return {
    role: 'compute',
    text,
    needOf,
    lazy: true,
    opensFiles: calls.length > 0,
    isZoned: true,
    inputs: ANY_INPUTS,
    from: [...steps.values()],
    reads: [...tables.values()],
    vars: varUses(parsed.syntax),
    wholeInputOperation: (isPartial) =>
      wholeInputOperation(parsed.syntax, (path) => isPartial[keys.indexOf(keyOf(path))] ?? false),
    async run(inputs, context) {
      if (/\bjsonb/i.test(text)) await provideJsonFunctions();
      const over = (stored: Relation[]): Promise<Relation> => {
        const relations = [...inputs.map(single), ...stored];
        return query(parsed, (path) => relations[keys.indexOf(keyOf(path))]);
      };
      const requests = [...tables.values()].map((table, index) => ({ ...table, need: needOf(steps.size + index) }));
      const relation = await (tables.size > 0 ? context.warehouse.query(requests, over) : over([]));
      // Of several sources, it cannot be told which gives the rows.
      return context.isAppended && calls.length === 1 && keys.length === 0 ? notingFiles(relation, context) : relation;
    },
  };
}
