import type { SyntaxNode } from './parse.js';

/** DuckDB's aggregate functions, and its macros that call one. A test compares the list with `duckdb_functions()`. */
export const AGGREGATES: ReadonlySet<string> = new Set(
  `any_value approx_count_distinct approx_quantile approx_top_k arbitrary arg_max arg_max_null arg_max_nulls_last arg_min
  arg_min_null arg_min_nulls_last argmax argmin array_agg avg bit_and bit_or bit_xor bitstring_agg bool_and bool_or
  combine_aggr corr count count_if count_star countif covar_pop covar_samp decimal_average entropy favg first fsum
  geomean geometric_mean group_concat histogram histogram_exact json_group_array json_group_object json_group_structure
  kahan_sum kurtosis kurtosis_pop last list listagg lttb mad max max_by mean median min min_by mode product quantile
  quantile_cont quantile_disc regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy
  regr_syy reservoir_quantile sem skewness stddev stddev_pop stddev_samp string_agg sum sum_no_overflow sumkahan var_pop
  var_samp variance variant_group_array variant_group_object wavg weighted_avg`.split(/\s+/),
);

export const isAggregateCall = (node: SyntaxNode): boolean =>
  node.class === 'FUNCTION' && AGGREGATES.has(`${node.function_name}`.toLowerCase());
