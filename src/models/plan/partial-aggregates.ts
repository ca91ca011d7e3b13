import { cast, column, sql } from '../../sql/build.js';
import { argumentsIn } from '../../sql/syntax.js';
import type { Call, ColumnId, Expression } from '../../sql/tree.js';
import type { Planning } from './context.js';

/** How an aggregate is finished from counts, sums and extremes, with the result that the warehouse itself gives. */

export interface PartialCall {
  name: 'count' | 'sum' | 'min' | 'max';
  /** Unset to count rows. */
  of?: Expression;
}

export interface ArgumentFacts {
  type: string;
  /** All its values have the same number of decimals, although its type does not say so. */
  hasFixedScale: boolean;
  isGrouped: boolean;
  /** DuckDB would work its average out as a sum divided by a count, both as doubles. */
  isAverageSplit: boolean;
}

const EXACT_NUMBER = /^(u?(tiny|small|big)?int(eger)?|hugeint|(decimal|numeric)(\([\d, ]+\))?)$/i;
const FLOAT = /^(double( precision)?|float|real)$/i;

/** The digits that the count of each scale takes in a tally of scales. */
const TALLY_DIGITS = 12;
const TALLY_UNITS = `cast('{${Array.from({ length: 9 }, (_, scale) => `1e${scale * TALLY_DIGITS}`).join()}}' as numeric[])`;

/** Undefined for a call that cannot be. `partial` asks for a partial result, and gives its column. */
export function finishing(
  call: Call,
  value: Expression | undefined,
  { type, hasFixedScale, isGrouped, isAverageSplit }: ArgumentFacts,
  { isPostgres }: Planning,
  partial: (wanted: PartialCall) => ColumnId,
): Expression | undefined {
  const { name } = call;
  if (!call.isBuiltIn || argumentsIn(call).length > 1 || argumentsIn(call, 'order').length > 0) return undefined;
  const count = (of = value): Expression => sql`coalesce(${partial({ name: 'count', of })}, 0)`;
  if (name === 'count') return count();
  if (!value) return undefined;
  if (name === 'min' || name === 'max') return column(partial({ name, of: value }));
  const unlessEmpty = (result: Expression): Expression => sql`case when ${count()} > 0 then ${result} end`;
  if (/^(bool_and|every)$/.test(name)) return unlessEmpty(sql`${count(sql`nullif(${value}, true)`)} = 0`);
  if (name === 'bool_or') return unlessEmpty(sql`${count(sql`nullif(${value}, false)`)} > 0`);

  // A sum of floats cannot be subtracted from. A group is added up again; all rows are added exactly, and rounded last.
  const isFloat = FLOAT.test(type) && !isGrouped && !(type === 'real' && name === 'sum');
  if (!EXACT_NUMBER.test(type) && !isFloat) return undefined;
  const sum = (of: Expression): Expression => {
    const total = partial({ name: 'sum', of });
    if (type !== 'numeric' || hasFixedScale) return column(total);
    // A sum has as many decimals as its longest term. The tally counts the terms of each scale in digits of its own.
    const unit = sql`coalesce((${TALLY_UNITS})[scale(${of}) + 1], cast('1e' || scale(${of}) * ${`${TALLY_DIGITS}`} as numeric))`;
    return sql`round(${total}, coalesce((length(cast(${partial({ name: 'sum', of: unit })} as text)) - 1) / ${`${TALLY_DIGITS}`}, 0))`;
  };
  const term = !isFloat
    ? value
    : isPostgres
      ? sql`cast(cast(cast(${value} as float8) as text) as numeric)`
      : scaledWhole(value);
  const total = (): Expression =>
    !isFloat ? sum(term) : isPostgres ? cast(sum(term), 'float8') : sql`cast(${sum(term)} as double) / ${FLOAT_UNIT}`;
  // PostgreSQL starts a sum from its first term, so it keeps the sign of zero, which a numeric has not.
  if (name === 'sum' && isFloat && isPostgres)
    return unlessEmpty(
      sql`case when ${count(sql`nullif(cast(${value} as text), '-0')`)} = 0 then cast('-0' as float8) else ${total()} end`,
    );
  if (name === 'sum') return unlessEmpty(total());
  // DuckDB's own average divides with more digits than a double has, so it is handed its state to finish.
  if ((name === 'avg' || name === 'mean') && !isPostgres && !isFloat && !isAverageSplit) {
    const isDecimal = type.startsWith('DECIMAL');
    const digits = isDecimal ? sql`replace(cast(${total()} as varchar), '.', '')` : total();
    const state = sql`{'count': ${cast(count(), 'ubigint')}, 'value': ${cast(digits, 'hugeint')}}`;
    const signature = isDecimal ? type : /^(U?TINY|SMALL)INT$/.test(type) ? 'SMALLINT' : 'HUGEINT';
    return unlessEmpty(sql`finalize(to_aggregate_state(${state}, 'avg', ['${signature}']))`);
  }
  if (name === 'avg' || name === 'mean')
    return unlessEmpty(sql`${isFloat ? total() : cast(total(), isPostgres ? 'numeric' : 'double')} / ${count()}`);

  const [, kind, population] = /^(var|stddev)(?:iance|_samp|(_pop))?$/.exec(name) ?? [];
  // DuckDB's own result depends on the order of the rows, so a group is worked out again to match it more closely.
  if (!kind || (!isPostgres && (isGrouped || isFloat))) return undefined;
  const wide = cast(term, isPostgres ? 'numeric' : /^decimal/i.test(type) ? type.replace(/\(\d+/, '(38') : 'hugeint');
  const [n, squares, whole] = [
    cast(count(), isPostgres ? 'numeric' : 'hugeint'),
    sum(sql`${wide} * ${wide}`),
    sum(term),
  ];
  const spread = sql`${n} * ${squares} - ${whole} * ${whole}`;
  const variance = sql`${spread} / (${n} * (${n} - ${population ? '0' : '1'}))`;
  const root = isPostgres
    ? sql`round(sqrt(round(${variance}, scale(${variance}) + 30)), scale(${variance}))`
    : sql`sqrt(${variance})`;
  return sql`case when ${n} <= ${population ? '0' : '1'} then null when ${spread} <= 0 then 0 else ${kind === 'var' ? variance : root} end`;
}

const FLOAT_UNIT = 'pow(2, 200)';

/** A float as a whole number of any size. One that is too small for that stops the refresh, and the model is rebuilt. */
const scaledWhole = (value: Expression): Expression =>
  sql`cast(case when ${value} <> 0 and abs(${value}) < 1e-44 then error('a number is too small to be added exactly')
    else cast(${value} as double) * ${FLOAT_UNIT} end as bignum)`;
