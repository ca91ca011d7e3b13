import type { z } from 'zod';
import type { ParsedSql } from '../engine/sql/parse.js';
import { parameterEdits, parseExpression, parseQuery, SqlSyntaxError, tableReferences } from '../engine/sql/parse.js';
import type { Expectations } from '../run/execute/checks.js';
import { namesOwnRows, parseColumnPath } from '../run/execute/checks.js';
import type { Step } from '../run/graph/pipeline.js';
import type { Member, StepKind, StepSite } from '../run/graph/step-kind.js';
import { OptionError } from '../run/graph/step-kind.js';
import { asRowsmithError, ConfigError, ProjectError } from '../support/errors.js';
import type { TableName } from '../warehouse/interface.js';
import { tableAt, withVarsAsLiterals } from '../warehouse/models/model.js';
import type { LooseStep } from './link-steps.js';
import type { Path, Problems } from './problems.js';
import { commonOptions, snakeCase } from './schema.js';

/** From a step's checked keys to the step, or to the steps that it stands for. */

type CommonKeys = z.output<typeof commonOptions>;

export interface Preparation {
  site: StepSite;
  problems: Problems;
  interpolatedVars: string[];
}

/** Undefined if the step has a mistake, which has then been reported. */
export async function prepareStep(
  kind: StepKind,
  all: Record<string, unknown>,
  preparation: Preparation,
): Promise<LooseStep[] | undefined> {
  const { site } = preparation;
  const isCommon = ([key]: [string, unknown]): boolean => Object.hasOwn(commonOptions.shape, key);
  const keys = Object.fromEntries(Object.entries(all).filter(isCommon)) as CommonKeys;
  const options = Object.fromEntries(Object.entries(all).filter((entry) => !isCommon(entry)));
  try {
    const prepared = await kind.prepare(options, site);
    if (!('members' in prepared)) {
      const step = await stepOf(
        { name: site.name, kind: snakeCase(kind.name), options, action: prepared },
        keys,
        preparation,
      );
      return [...partsOf(step), step];
    }
    const [only, other] = prepared.members;
    const isGroup = other !== undefined || only?.name !== site.name;
    const unshared = isGroup && (['expect', 'warn', 'fresh'] as const).find((key) => keys[key]);
    if (unshared)
      throw new OptionError([unshared], `${unshared} would have no effect: the step stands for several`, {
        hint: prepared.checksHint,
      });
    const steps: LooseStep[] = [];
    for (const member of prepared.members) {
      const own = (member.keys ?? {}) as CommonKeys;
      const lists = {
        after: [...(keys.after ?? []), ...(own.after ?? [])],
        tags: [...(keys.tags ?? []), ...(own.tags ?? [])],
      };
      const merged = isGroup ? { ...keys, description: undefined, ...own } : { ...own, ...keys };
      steps.push(
        await stepOf({ ...member, group: isGroup ? site.name : undefined }, { ...merged, ...lists }, preparation),
      );
    }
    return steps;
  } catch (error) {
    report(error, [kind.name], preparation);
    return undefined;
  }
}

function report(thrown: unknown, fallback: Path, { site, problems }: Preparation): undefined {
  const error = asRowsmithError(thrown);
  const offset = error instanceof OptionError || error instanceof SqlSyntaxError ? error.offset : undefined;
  const path = ['steps', site.name, ...(error instanceof OptionError ? error.path : fallback)];
  if (error.place || error instanceof ProjectError) problems.addPlaced(error);
  else problems.add(path, error.message, { hint: error.hint, offset });
}

async function stepOf(
  member: Member & { group?: string },
  keys: CommonKeys,
  preparation: Preparation,
): Promise<LooseStep> {
  const { name, kind, options, follows, group } = member;
  const { from, after = [], tags = [], checkpoint = false, perBatch, retry, timeout, schedule, description } = keys;
  const action =
    member.action.role === 'model'
      ? { ...member.action, model: { ...member.action.model, description } }
      : member.action;
  if (action.from && from)
    throw new OptionError(['from'], 'its inputs are read from its text, so it takes no from', {
      hint: 'Use after to order it.',
    });
  if (schedule) await checkSchedule(schedule).catch((error) => report(error, ['schedule'], preparation));
  const checks = keys.fresh ? { ...keys.expect, fresh: keys.fresh } : keys.expect;
  const expect = keys.warn ? { ...checks, warn: keys.warn } : checks;
  const checkReads = [];
  for (const [key, own] of [
    ['expect', checks],
    ['warn', keys.warn],
  ] as const) {
    const onError = (error: unknown, path: Path): undefined => {
      const { message, hint } = asRowsmithError(error);
      return report(group ? new ConfigError(`${name}: ${message}`, { hint }) : error, [key, ...path], preparation);
    };
    if (own) checkReads.push(...(await tablesChecked(own, { name, action }, preparation.site, onError)));
  }
  const { interpolatedVars } = preparation;
  const details = {
    kind,
    options,
    action,
    tags,
    checkpoint,
    perBatch,
    interpolatedVars,
    expect,
    retry,
    timeout,
    schedule,
    group,
    description,
  };
  return { name, from: action.from ?? from ?? [], after, follows, checkReads, details };
}

/** Parses the SQL of some checks, and returns the warehouse tables that they read. */
async function tablesChecked(
  { conditions = [], empty = [], relationships = {} }: Expectations,
  { name, action }: Pick<Step, 'name' | 'action'>,
  { vars, dialect }: StepSite,
  onError: (error: unknown, path: Path) => undefined,
): Promise<TableName[]> {
  const inWarehouse = async (sql: string): Promise<ParsedSql> => dialect.parse(withVarsAsLiterals(sql, vars, dialect));
  const inScratch = async (parsing: Promise<ParsedSql>): Promise<ParsedSql> => {
    parameterEdits(await parsing, vars);
    return parsing;
  };
  const isModel = action.role === 'model';
  for (const [index, sql] of conditions.entries())
    await (isModel ? inWarehouse(`select (${sql}\n)`) : inScratch(parseExpression(sql))).catch((error) =>
      onError(error, ['conditions', index]),
    );
  const tables: TableName[] = Object.values(relationships).map((target) => parseColumnPath(target).table);
  for (const [index, sql] of empty.entries()) {
    const parsed = await (isModel ? inWarehouse(sql) : inScratch(parseQuery(sql))).catch((error) =>
      onError(error, ['empty', index]),
    );
    for (const { path } of parsed ? tableReferences(parsed.tree) : []) {
      if (path.length > 1 || (isModel && !namesOwnRows(path, name))) tables.push(tableAt(path, dialect.defaultSchema));
      else if (!namesOwnRows(path, name))
        onError(
          new ConfigError(`a check cannot read "${path}"`, {
            hint: 'It reads the rows of its step as this, and warehouse tables as schema.table.',
          }),
          ['empty', index],
        );
    }
  }
  return tables;
}

async function checkSchedule(pattern: string): Promise<void> {
  const { Cron } = await import('croner');
  const hint = 'Write minute, hour, day, month and weekday, as in "0 3 * * *"; a sixth field, put first, is seconds.';
  try {
    if (new Cron(pattern, { timezone: 'UTC' }).nextRun()) return;
  } catch {
    // Reported below.
  }
  throw new ConfigError(`"${pattern}" is not a cron pattern that ever comes due`, { hint });
}

/** The steps that a step expands into. They wait for what it waits for, and are retried as it is. */
function partsOf(step: LooseStep | undefined): LooseStep[] {
  const details = step?.details;
  if (!step || details?.action.role !== 'compute') return [];
  return Object.entries(details.action.parts ?? {}).map(([name, action]) => ({
    name,
    from: action.from ?? [],
    after: step.after,
    details: { ...details, action, expect: undefined, schedule: undefined, perBatch: undefined },
  }));
}
