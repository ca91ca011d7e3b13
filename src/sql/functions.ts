/** What is known of functions by their names. */

/**
 * `statement`: the same throughout a transaction but not from run to run, as the clock is.
 * `volatile`: it may give another result for the same arguments at any time, or read what Rowsmith cannot see.
 */
export type Volatility = 'statement' | 'volatile';

export interface FunctionFacts {
  isAggregate?: boolean;
  /** It gives any number of rows for each row. */
  isSetReturning?: boolean;
  volatility?: Volatility;
  /** It is the warehouse's own, so a name such as `sum` means what it usually does. */
  isBuiltIn?: boolean;
  /** In FROM: its columns, or none if it gives one value, which its alias names. Unset if they are not known. */
  columns?: readonly string[];
  /** Why a call of it cannot be taken for a function of its arguments, nor for an aggregate of them. */
  oddity?: string;
}

const words = (text: string): ReadonlySet<string> => new Set(text.split(/\s+/));

/** DuckDB is part of the package, and reading its catalog of functions takes longer than a small run. Tests compare these with it. */
const AGGREGATES = words(
  `any_value approx_count_distinct approx_quantile approx_top_k arbitrary arg_max arg_max_null arg_max_nulls_last arg_min
  arg_min_null arg_min_nulls_last argmax argmin array_agg avg bit_and bit_or bit_xor bitstring_agg bool_and bool_or
  combine_aggr corr count count_if count_star countif covar_pop covar_samp decimal_average entropy favg first fsum
  geomean geometric_mean group_concat histogram histogram_exact json_group_array json_group_object json_group_structure
  kahan_sum kurtosis kurtosis_pop last list listagg lttb mad max max_by mean median min min_by mode product quantile
  quantile_cont quantile_disc regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy
  regr_syy reservoir_quantile sem skewness stddev stddev_pop stddev_samp string_agg sum sum_no_overflow sumkahan var_pop
  var_samp variance variant_group_array variant_group_object wavg weighted_avg`,
);
const SET_RETURNING = words('unnest unlist generate_subscripts regexp_split_to_table');
const VOLATILE = words(
  `current_connection_id current_query current_query_id current_transaction_id currval format_type gen_random_uuid
  get_block_size getenv nextval pg_get_constraintdef pg_get_viewdef random setseed setval sleep_ms stats uuid uuidv4
  uuidv7 vector_type write_log`,
);
const STATEMENT = words(
  `ago current_database current_localtime current_localtimestamp current_schemas current_setting get_current_time
  get_current_timestamp getvariable in_search_path now pg_conf_load_time pg_postmaster_start_time today
  transaction_timestamp txid_current`,
);

/** The functions that are written without parentheses, in both dialects. */
export const BARE_FUNCTIONS = words(
  `current_catalog current_date current_role current_schema current_time current_timestamp current_user localtime
  localtimestamp session_user user`,
);

const JSON_ROWS = ['key', 'value', 'type', 'atom', 'id', 'parent', 'fullkey', 'path'];

/** DuckDB's table functions that make their rows from their arguments alone. Any other reads something. */
const GENERATORS: Record<string, readonly string[] | undefined> = {
  unnest: [],
  range: [],
  generate_series: [],
  repeat: [],
  json_each: JSON_ROWS,
  json_tree: JSON_ROWS,
  jsonb_array_elements: ['value'],
  jsonb_array_elements_text: ['value'],
};

/** One of DuckDB's own functions, as an expression or `inFrom`. */
export function duckDbFunction(name: string, inFrom = false): FunctionFacts {
  if (inFrom) {
    const columns = Object.hasOwn(GENERATORS, name) ? GENERATORS[name] : undefined;
    return { isBuiltIn: true, columns, volatility: columns ? undefined : 'volatile' };
  }
  return {
    isBuiltIn: true,
    isAggregate: AGGREGATES.has(name),
    isSetReturning: SET_RETURNING.has(name),
    volatility: VOLATILE.has(name)
      ? 'volatile'
      : STATEMENT.has(name) || BARE_FUNCTIONS.has(name)
        ? 'statement'
        : undefined,
  };
}

/** PostgreSQL calls these stable, as it does those that only a setting can change, such as `to_char`. */
export const DIFFERS_BETWEEN_RUNS =
  /^(now|(statement|transaction)_timestamp|version|(current|pg|txid|has|inet_client|inet_server|to_reg)_?.*|(obj|col|shobj)_description|.*_to_xml.*)$/;

/** The aggregates whose result is the same in whatever order their rows come, but for the last digits of a float. */
export const IGNORES_ORDER =
  /^(count(_?if)?|sum|avg|mean|min|max|bool_(and|or)|every|bit_(and|or|xor)|stddev\w*|var(iance|_pop|_samp)|corr|covar_\w+|regr_\w+|median|quantile\w*|percentile_\w+|product|geo\w*mean|kurtosis\w*|skewness|entropy|mad|sem|histogram|approx_count_distinct|grouping)$/;

/** The window functions that give tied rows one result, so that the order among them is of no account. */
export const TREATS_TIES_ALIKE = /^((dense_|percent_)?rank|rank_dense|cume_dist)$/;
