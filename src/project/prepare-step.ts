import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import type { z } from 'zod';
import { type ParsedDuckDb, parameterEdits, parseExpression, parseQuery } from '../engine/duckdb/parse.js';
import { tableAt, withVarsAsLiterals } from '../models/model.js';
import type { Expectations } from '../run/execute/checks.js';
import { namesOwnRows, parseColumnPath } from '../run/execute/checks.js';
import type { Action } from '../run/graph/action.js';
import { runsInWarehouse } from '../run/graph/action.js';
import type { Hook, Step } from '../run/graph/pipeline.js';
import type { Expansion, Member, StepKind, StepSite } from '../run/graph/step-kind.js';
import { OptionError } from '../run/graph/step-kind.js';
import { definitionOf, hashOf } from '../run/state/fingerprint.js';
import { SqlSyntaxError } from '../sql/errors.js';
import type { ParsedSql } from '../sql/syntax.js';
import { tableReferences } from '../sql/syntax.js';
import { asRowsmithError, ConfigError, ProjectError } from '../support/errors.js';
import { adjustScope } from '../support/scope.js';
import { keepSecret } from '../support/secrets.js';
import type { TableName } from '../warehouse/interface.js';
import type { ItemFields } from './interpolate.js';
import type { LooseStep } from './link-steps.js';
import type { Path, Problems } from './problems.js';
import { commonOptions, snakeCase } from './schema.js';

/** From a step's checked keys to the step, or to the steps that it stands for. */

type CommonKeys = z.output<typeof commonOptions>;

export interface Preparation {
  site: StepSite;
  problems: Problems;
  interpolatedVars: string[];
  /** Those of them that stand where a login does. */
  credentialVars: string[];
  /** Those that name a file or an address. */
  placeVars: string[];
  /** The kind that a condition is worked out by. */
  sqlKind: StepKind | undefined;
  /** The step's checked keys, as they are with other vars. */
  keysWith(vars: StepSite['vars'], item: ItemFields): Record<string, unknown>;
}

const DEFAULT_CONCURRENCY = 4;

/** A key that the kind has too, as `http` has `concurrency`, is for both. */
function ownOptions(kind: StepKind, all: Record<string, unknown>): Record<string, unknown> {
  return Object.fromEntries(Object.entries(all).filter(([key]) => Object.hasOwn(kind.options.shape, key)));
}

async function prepareKind(
  kind: StepKind,
  options: Record<string, unknown>,
  keys: CommonKeys,
  { site, keysWith, interpolatedVars, credentialVars, placeVars }: Preparation,
): Promise<Action | Expansion> {
  const { forEach: items, concurrency } = keys;
  if (items === undefined) {
    if (concurrency === undefined || 'concurrency' in options) return kind.prepare(options, site);
    throw new OptionError(['concurrency'], 'concurrency would have no effect: the step has no for_each');
  }
  const { forEach, withStandIns } = await import('../run/for-each/for-each.js');
  const actionWith = async (vars: StepSite['vars'], own: Record<string, unknown>): Promise<Action> => {
    const prepared = await adjustScope({ vars, directory: site.directory }, () => kind.prepare(own, { ...site, vars }));
    if (!('members' in prepared)) return prepared;
    throw new OptionError(['forEach'], 'a model cannot run for each item', {
      hint: 'Join its query to a table of the items.',
    });
  };
  return forEach(await actionWith(withStandIns(site.vars), options), {
    items,
    concurrency: concurrency ?? DEFAULT_CONCURRENCY,
    interpolatedVars,
    credentialVars,
    placeVars,
    async prepare(fields) {
      const vars = { ...site.vars, ...fields };
      const own = ownOptions(
        kind,
        keysWith(vars, { fields: Object.keys(fields), isListed: typeof items !== 'string' }),
      );
      return { action: await actionWith(vars, own), definition: hashOf(definitionOf(own)) };
    },
  });
}

/** A condition is a step of its own, so that it is ordered after what it reads, planned and retried like any other. */
async function withCondition(
  step: LooseStep,
  when: string | undefined,
  { site, sqlKind }: Preparation,
): Promise<LooseStep[]> {
  if (when === undefined || !sqlKind || !step.details) return [step];
  const [name, options] = [`${step.name}/when`, { sql: `select cast((${when}\n) as boolean) as holds` }];
  const action = (await Promise.resolve(sqlKind.prepare(options, site)).catch((thrown: unknown) => {
    const { message, hint } = asRowsmithError(thrown);
    throw new OptionError(['when'], message, { hint });
  })) as Action;
  const details = {
    kind: 'when',
    options,
    action,
    tags: [],
    checkpoint: true,
    interpolatedVars: [],
    group: step.details.group,
  };
  return [
    { name, from: action.from ?? [], after: step.after, details },
    {
      ...step,
      after: [...step.after, name],
      details: { ...step.details, when: { step: name, condition: when.trim() } },
    },
  ];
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
  const options = ownOptions(kind, all);
  try {
    const prepared = await prepareKind(kind, options, keys, preparation);
    if (!('members' in prepared)) {
      const step = await stepOf(
        { name: site.name, kind: snakeCase(kind.name), options, action: prepared, traits: kind.traits },
        keys,
        preparation,
      );
      const gated = await withCondition(step, keys.when, preparation);
      return [...partsOf(gated.at(-1)), ...gated];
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
      const step = await stepOf(
        { ...member, traits: kind.traits, group: isGroup ? site.name : undefined },
        { ...merged, ...lists },
        preparation,
      );
      steps.push(...(await withCondition(step, merged.when, preparation)));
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
  member: Member & Pick<StepKind, 'traits'> & { group?: string },
  keys: CommonKeys,
  preparation: Preparation,
): Promise<LooseStep> {
  const { name, kind, traits, options, follows, group } = member;
  const { from, after = [], tags = [], checkpoint = false, perBatch, retry, timeout, forEach, description } = keys;
  const schedule = typeof keys.schedule === 'string' ? { cron: keys.schedule } : keys.schedule;
  const action =
    member.action.role === 'model'
      ? { ...member.action, model: { ...member.action.model, description } }
      : member.action;
  if (action.from && from)
    throw new OptionError(['from'], 'its inputs are read from its text, so it takes no from', {
      hint: 'Use after to order it.',
    });
  if (schedule) await checkSchedule(schedule.cron).catch((error) => report(error, ['schedule'], preparation));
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
    traits,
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
    lag: keys.lag,
    atStart: keys.atStart ?? (typeof keys.schedule === 'object' ? keys.schedule.atStart : undefined),
    group,
    description,
    forEach,
    hooks: hooksOf(keys, preparation.site),
  };
  const inputs = action.from ?? [...(from ?? []), ...(typeof forEach === 'string' ? [forEach] : [])];
  return { name, from: inputs, after, follows, checkReads, details };
}

/** A webhook's address is its password, so all of it is kept out of messages. */
export function hooksOf(
  { onFailure = [], onSuccess = [], onWarning = [] }: Pick<CommonKeys, 'onFailure' | 'onSuccess' | 'onWarning'>,
  { importModule, directory }: Pick<StepSite, 'importModule' | 'directory'>,
): Hook[] {
  const targets = { failure: onFailure, success: onSuccess, warning: onWarning };
  return (['failure', 'success', 'warning'] as const).flatMap((on) =>
    targets[on].map((target): Hook => {
      if (/^https?:\/\//i.test(target) && URL.canParse(target)) {
        keepSecret(target);
        return { on, label: new URL(target).host, url: target };
      }
      if (existsSync(resolve(directory, target)))
        return { on, label: target, load: async () => (await importModule(target)).exports.default };
      throw new OptionError(
        [`on${on[0]?.toUpperCase()}${on.slice(1)}`],
        'a hook is a code file or an http(s) URL, and this is neither',
      );
    }),
  );
}

/** Parses the SQL of some checks, and returns the warehouse tables that they read. */
async function tablesChecked(
  { conditions = [], empty = [], relationships = {} }: Expectations,
  { name, action }: Pick<Step, 'name' | 'action'>,
  { vars, dialect }: StepSite,
  onError: (error: unknown, path: Path) => undefined,
): Promise<TableName[]> {
  const inWarehouse = async (sql: string): Promise<ParsedSql> => dialect.parse(withVarsAsLiterals(sql, vars, dialect));
  const inScratch = async (parsing: Promise<ParsedDuckDb>): Promise<ParsedSql> => {
    parameterEdits(await parsing, vars);
    return parsing;
  };
  const isModel = runsInWarehouse(action);
  for (const [index, sql] of conditions.entries())
    await (isModel ? inWarehouse(`select (${sql}\n)`) : inScratch(parseExpression(sql))).catch((error) =>
      onError(error, ['conditions', index]),
    );
  const tables: TableName[] = Object.values(relationships).map((target) => parseColumnPath(target).table);
  for (const [index, sql] of empty.entries()) {
    const parsed = await (isModel ? inWarehouse(sql) : inScratch(parseQuery(sql))).catch((error) =>
      onError(error, ['empty', index]),
    );
    for (const { path } of parsed ? tableReferences(parsed.syntax) : []) {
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
    details: { ...details, action, expect: undefined, schedule: undefined, perBatch: undefined, hooks: undefined },
  }));
}
