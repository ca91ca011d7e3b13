import type { Column } from '../../engine/frame/relation.js';
import { namesOf } from '../../engine/frame/relation.js';
import { ident, idents } from '../../engine/sql/quote.js';
import { TEXT } from '../../engine/types/rules.js';
import type { TableName } from '../../warehouse/interface.js';
import { tableSql } from '../../warehouse/interface.js';
import type { ModelState } from '../../warehouse/metadata/model-states.js';
import type { BuildSite } from '../../warehouse/model-site.js';
import type { Block, RefreshPlan, Stage, TableColumn } from '../analysis/refresh-plan.js';

/** Chooses the columns that a refresh searches by. */

/** Below this, a table is as quickly read as searched. */
export const MIN_SEARCHED_ROWS = 5000;
const SAMPLE_ROWS = 10_000;
const COMPARABLE = /^(U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|DECIMAL.*|NUMERIC|VARCHAR|UUID|DATE|TIMESTAMP.*)$/;

function blocksOf(stage: Stage): Block[] {
  const within = (block: Block): Block[] => [
    block,
    ...block.inputs.flatMap(({ source }) => (Array.isArray(source) ? source.flatMap(within) : [])),
  ];
  return (stage.method === 'rows' ? stage.blocks : [stage.block]).flatMap(within);
}

function searchedColumns({ stages }: RefreshPlan): TableColumn[] {
  const columns = stages.flatMap((stage) => [
    ...blocksOf(stage).flatMap(({ links, ties = [] }) => [...links, ...ties].flatMap((link) => link.columns)),
    ...(stage.method === 'keys' ? stage.keys.flatMap(({ column }) => column ?? []) : []),
  ]);
  return [...new Map(columns.map((column) => [JSON.stringify(column), column])).values()];
}

const isStage = ({ table }: TableColumn): boolean => table.schema === 'rowsmith';

export async function indexInputs(site: BuildSite, plan: RefreshPlan): Promise<void> {
  for (const { table, column } of searchedColumns(plan).filter((one) => !isStage(one)))
    await site.makeSearchable(table, column);
}

export async function indexStages(site: BuildSite, plan: RefreshPlan): Promise<void> {
  for (const { table, column } of searchedColumns(plan).filter(isStage)) await site.makeSearchable(table, column);
}

/** The positions of a stage's keys among its columns. */
export function keyPositions(stage: Stage): number[] | undefined {
  if (stage.method === 'rows') return undefined;
  return stage.method === 'keys'
    ? stage.keys.map(({ position }) => position)
    : Array.from({ length: stage.keys }, (_, index) => index);
}

/** Notes in `locators`, and makes searchable, the column that best tells a large stage's rows apart. */
export async function chooseLocator(
  site: BuildSite,
  { stage, index, table, rows }: { stage: Stage; index: number; table: TableName; rows: number },
  locators: ModelState['locators'],
): Promise<void> {
  if (rows < MIN_SEARCHED_ROWS || locators[index] !== undefined) return;
  const keys = keyPositions(stage);
  const columns = await site.describe(`select * from ${tableSql(table)}`);
  const candidates = columns.filter(
    ({ type, nativeType }, position) =>
      (keys?.includes(position) ?? true) &&
      COMPARABLE.test(type) &&
      (type !== TEXT || /^(text|varchar|char)/i.test(nativeType)),
  );
  if (candidates.length === 0) return;
  const [counts = {}] = await site.rows<Record<string, string>>(`
    select ${candidates.map(({ name }, position) => `count(distinct ${ident(name)}) as c${position}`).join(', ')}
    from (select ${idents(namesOf(candidates))} from ${tableSql(table)} limit ${SAMPLE_ROWS}) as sampled`);
  const spread = candidates.map((_, position) => Number(counts[`c${position}`]));
  const { name } = candidates[spread.indexOf(Math.max(...spread))] as Column;
  locators[index] = name;
  await site.makeSearchable(table, name);
}
