import { column, filter, only, passed, project, sql, unionAll } from '../../sql/build.js';
import { columnName } from '../../sql/print.js';
import type { Aggregate, ColumnId, Operator } from '../../sql/tree.js';
import { columnsOf, idsOf } from '../../sql/tree.js';
import { isRowCount } from '../plan/cut-stages.js';
import { groupKeys, restrict } from './restrict.js';
import type { Applied, Target } from './target.js';
import { SIGN, signed } from './workbench.js';

/** Adds a change to stored counts, sums and extremes. A group is read again only when its extreme may have gone. */
export async function applyTotals(target: Target, node: Aggregate, inputDelta: Operator): Promise<Applied | undefined> {
  const { bench, address, ids, stage } = target;
  const groupings = node.calls.filter(({ value }) => value.name === 'grouping');
  const keys = [...node.keys, ...idsOf(groupings)];
  const partial = await bench.store({
    ...node,
    input: inputDelta,
    keys: [...node.keys, SIGN],
    sets: node.sets?.map((set) => [...set, SIGN]),
  });
  if (!partial) return undefined;
  const stored = await target.near(partial, keys);

  const sign = columnName(SIGN);
  const totals = node.calls
    .filter((call) => !groupings.includes(call))
    .map(({ id, value }) => {
      const [name, type] = [columnName(id), stage.columns.find((one) => one.id === id)?.type];
      const combine = value.name === 'count' ? 'sum' : value.name;
      const of = (rows: string): string => `${combine}(case when ${sign} ${rows} then ${name} end)`;
      const fresh = combine === 'sum' ? `sum(case when ${sign} < 0 then -${name} else ${name} end)` : of('>= 0');
      // Nothing can be subtracted from NaN or infinity.
      const unending =
        type === 'numeric' ? `cast(${of('< 0')} as text) in ('NaN', 'Infinity', '-Infinity')` : undefined;
      const doubt = combine === 'sum' ? unending : `${of('< 0')} ${combine === 'max' ? '>=' : '<='} ${fresh}`;
      const typed = (total: string): string => (combine === 'sum' ? `cast(${total} as ${type})` : total);
      return {
        id,
        oldId: bench.newId(),
        old: typed(of('= 0')),
        fresh: typed(fresh),
        doubt,
        isRowCount: isRowCount(value),
      };
    });
  const rows = totals.find((total) => total.isRowCount)?.fresh;
  // Without keys there is a row even for no rows.
  const grandTotal = node.sets?.some((set) => set.length === 0)
    ? `${columnName(groupings.at(-1)?.id ?? 0)} = ${2 ** node.keys.length - 1}`
    : 'false';
  const stays = keys.length === 0 ? 'true' : `(${rows} > 0 or ${grandTotal})`;
  const doubts = totals.flatMap(({ doubt }) => doubt ?? []);
  const isInDoubt = `${stays} and coalesce(${doubts.join(' or ') || 'false'}, false)`;

  const [isFresh, isReread] = [bench.newId(), bench.newId()];
  const names = (list: readonly ColumnId[]): string => list.map(columnName).join(', ');
  const items = [
    ...keys.map(columnName),
    ...totals.flatMap(({ id, oldId, old, fresh }) => [
      `${fresh} as ${columnName(id)}`,
      `${old} as ${columnName(oldId)}`,
    ]),
    `max(${columnName(address)}) as ${columnName(address)}`,
    `${stays} and not (${isInDoubt}) as ${columnName(isFresh)}`,
    `${isInDoubt} as ${columnName(isReread)}`,
  ];
  const differs = totals.map(({ id, oldId }) => `${columnName(id)} is distinct from ${columnName(oldId)}`);
  const merged = await bench.storeSql(
    `select * from (
      select ${items.join(',\n')}
      from (
        select ${names([...ids, address])}, 0 as ${sign} from (${bench.print(stored)}) as stored
        union all
        select ${names(ids)}, null, ${sign} from ${partial.source}
      ) as parts
      ${keys.length > 0 ? `group by ${names(keys)}` : ''}
    ) as merged
    where ${[...differs, columnName(isReread)].join(' or ')}`,
    [...keys, ...totals.flatMap(({ id, oldId }) => [id, oldId]), address, isFresh, isReread],
  );
  if (!merged) return undefined;

  const replaced = filter(merged, [sql`${address} is not null`]);
  const old = project(replaced, [...passed(keys), ...totals.map(({ id, oldId }) => ({ id, value: column(oldId) }))]);
  const parts = [signed(old, -1), signed(only(filter(merged, [column(isFresh)]), ids), 1)];
  const inDoubt = filter(merged, [column(isReread)]);
  if (doubts.length > 0 && (await bench.hasRows(inDoubt))) {
    const reread = await bench.store(
      keys.length > 0 ? restrict(node, keys.map(column), await groupKeys(bench, inDoubt, keys)) : node,
    );
    if (reread) parts.push(signed(reread, 1));
  }
  return target.write(unionAll(parts, [...columnsOf(node), SIGN]), only(replaced, [address]));
}
