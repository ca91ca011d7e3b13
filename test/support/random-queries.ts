/** A number below 6 that follows the clock, and so differs from run to run. */
export const CLOCK = '(cast(floor(extract(milliseconds from now())) as bigint) % 6)';

/** Names that a planner or a printer could trip over. */
const AWKWARD = [
  '"from"',
  '"a b"',
  '"_1"',
  '"__sign"',
  '"net"',
  '"K""v"',
  '"copy"',
  '"count"',
  '"t1"',
  '"identity"',
  '"é.x"',
];

/** Columns of `s.typed`, each of which has values that are equal but not the same. */
export const TYPED = ['span', 'ratio', 'amount', 'word'];

/**
 * Random queries in the SQL that both warehouses share. Every relation has the integer columns `k` and `v`, so that any
 * construct can be nested in any other. None depends on the order of rows.
 */
export function queryMaker({ below, chance, pick }, { tables, isPostgres }) {
  let serial = 0;
  const name = (prefix) => `${prefix}${++serial}`;
  const value = (alias) =>
    pick([`${alias}.v`, `${alias}.v`, `${alias}.k`, `coalesce(${alias}.v, 0)`, `${alias}.v + 1`]);
  const key = (alias) =>
    pick([`${alias}.k`, `${alias}.k`, `${alias}.k`, `${alias}.v`, `${alias}.k % 3`, `coalesce(${alias}.k, 0)`]);
  const test = (alias) =>
    pick([
      `${alias}.v > ${below(4)}`,
      `${alias}.k is not null`,
      `${alias}.v between 1 and ${2 + below(4)}`,
      `(${alias}.k < 3 or ${alias}.v is null)`,
    ]);
  const int = (sql) => `cast(${sql} as bigint)`;

  /** The same rows, by way of other names that are written bare. */
  const renamed = (sql) => {
    const k = pick(AWKWARD);
    const v = pick(AWKWARD.filter((other) => other !== k));
    const inner = pick([
      `(${sql}) as ${pick(AWKWARD)}(${k}, ${v})`,
      `(select k as ${k}, v as ${v} from (${sql}) as k) as v`,
    ]);
    return pick([
      `select ${k} as k, ${v} as v from ${inner}`,
      `select ${k} as k, max(${v}) as v from ${inner} group by ${k}`,
    ]);
  };

  /** Something to put after FROM, without its alias. */
  const source = (depth, ctes) => {
    if (depth <= 0 || chance(0.45)) return pick([...tables, ...ctes.map((cte) => cte.name)]);
    const sql = chance(0.15) ? renamed(query(depth - 1, ctes)) : query(depth - 1, ctes);
    if (chance(0.6)) return `(${sql})`;
    ctes.push({ name: name('w'), sql });
    return ctes.at(-1).name;
  };

  const subqueryTest = (outer, depth, ctes) => {
    const alias = name('q');
    const from = `from ${source(depth - 1, ctes)} ${alias}`;
    const more = chance(0.4) ? ` and ${test(alias)}` : '';
    return pick([
      `exists (select 1 ${from} where ${key(alias)} = ${key(outer)}${more})`,
      `not exists (select 1 ${from} where ${alias}.k = ${outer}.k${more})`,
      `exists (select 1 ${from} where ${alias}.v > ${outer}.v)`,
      `${key(outer)} in (select ${key(alias)} ${from} where true${more})`,
      `${outer}.k not in (select ${alias}.k ${from} where ${test(alias)})`,
      `${outer}.k in (select ${alias}.k ${from} group by ${alias}.k having count(*) > 1)`,
      `(${outer}.v = 1 or ${outer}.k in (select ${alias}.v ${from}))`,
      `${outer}.v < (select max(${alias}.v) ${from} where ${alias}.k = ${outer}.k)`,
      `${outer}.v >= (select avg(${alias}.v) ${from})`,
      `${outer}.v > ${pick(['any', 'all'])} (select ${alias}.v ${from} where ${test(alias)})`,
      `${outer}.v = (select ${alias}.v ${from} where ${alias}.k = ${outer}.k order by 1 desc nulls last limit 1)`,
    ]);
  };

  /** A FROM and a WHERE, and the aliases that they bring. */
  const rows = (depth, ctes) => {
    const aliases = [name('t')];
    let from = `${source(depth, ctes)} as ${aliases[0]}`;
    for (let joins = pick([0, 0, 1, 1, 2]); joins > 0; joins--) {
      const [alias, other] = [name('t'), pick(aliases)];
      const type = pick(['join', 'join', 'left join', 'left outer join', 'right join', 'full join']);
      const on = `on ${key(other)} = ${key(alias)}${chance(0.3) ? ` and ${test(pick([alias, other]))}` : ''}`;
      const unequal = pick([
        `on ${other}.v < ${alias}.k`,
        `on ${other}.v between ${alias}.k and ${alias}.k + 1`,
        `on (${other}.k, ${other}.v) = (${alias}.k, ${alias}.v)`,
        `on ${other}.k is not distinct from ${alias}.k`,
        `on ${other}.k = ${alias}.k or ${other}.v = ${alias}.v`,
      ]);
      const using = aliases.length === 1 && chance(0.2) && 'using (k)';
      from += ` ${type} ${source(depth, ctes)} ${alias} ${using || (type !== 'full join' && chance(0.2) ? unequal : on)}`;
      aliases.push(alias);
    }
    const conditions = [
      chance(0.35) && test(pick(aliases)),
      chance(0.06) && `${value(pick(aliases))} ${pick(['<', '>=', '=', '<>'])} ${CLOCK}`,
      chance(0.3) && subqueryTest(pick(aliases), depth, ctes),
    ].filter(Boolean);
    return { aliases, sql: `from ${from}${conditions.length > 0 ? ` where ${conditions.join(' and ')}` : ''}` };
  };

  /** An aggregate that is kept up even over all rows. */
  const foldable = (v) =>
    pick([
      `sum(${v})`,
      'count(*)',
      `count(${v}) + sum(${v})`,
      `max(${v})`,
      `max(${v}) - min(${v})`,
      `count(distinct ${v})`,
      `sum(distinct ${v}) + count(*)`,
      `floor(avg(${v}) * 100)`,
      `sum(${v}) filter (where ${v} > 1)`,
    ]);

  const forms = {
    plain: ({ aliases, sql }) => `select ${key(pick(aliases))} as k, ${value(pick(aliases))} as v ${sql}`,
    distinct: (from) => forms.plain(from).replace('select', 'select distinct'),
    grouped({ aliases, sql }) {
      const [by, v] = [key(pick(aliases)), value(pick(aliases))];
      const total = pick([foldable(v), foldable(v), `length(string_agg(cast(${v} as text), ',' order by ${v}))`]);
      const also = chance(0.25) ? `, ${value(pick(aliases))}` : '';
      const having = chance(0.3) ? ` having ${pick(['count(*) > 1', `min(${v}) < 3`, `sum(${v}) > 2`])}` : '';
      return `select ${by} as k, ${int(total)} as v ${sql} group by ${pick([by, '1'])}${also}${having}`;
    },
    total: ({ aliases, sql }) => `select count(*) as k, ${int(foldable(value(pick(aliases))))} as v ${sql}`,
    rolledUp({ aliases, sql }) {
      const [a, b] = [`${pick(aliases)}.k`, `${pick(aliases)}.v`];
      const sets = pick([
        `rollup (${a}, ${b})`,
        `cube (${a}, ${b})`,
        `grouping sets ((${a}), (${b}))`,
        `${a}, rollup (${b})`,
      ]);
      const k = pick([a, `coalesce(${b}, 7)`, int(`grouping(${a}, ${b})`)]);
      return `select ${k} as k, ${int(foldable(value(pick(aliases))))} as v ${sql} group by ${sets}`;
    },
    top(from) {
      const order = `order by 2 ${pick(['asc', 'desc', 'desc nulls first'])}, 1`;
      const limit = `limit ${1 + below(5)}${chance(0.3) ? ` offset ${below(3)}` : ''}`;
      return `select * from (${pick([forms.plain, forms.grouped])(from)} ${order} ${limit}) as ${name('t')}`;
    },
    stamped: ({ aliases, sql }) => `select ${key(pick(aliases))} as k, ${value(pick(aliases))} + ${CLOCK} as v ${sql}`,
    typed(_, depth, ctes) {
      const [alias, column] = [name('t'), pick(TYPED)];
      const typed = pick(['s.typed', `(select k, ${column}, count(*) over (partition by k) as n from s.typed)`]);
      const spelling = `length(cast(y.${column} as text)) * 200 + ascii(cast(y.${column} as text))`;
      return `select ${alias}.v as k, ${int(spelling)} as v from ${source(depth, ctes)} ${alias} ${pick(['join', 'left join'])} ${typed} y on y.k = ${alias}.k`;
    },
    windowed({ aliases, sql }) {
      const [by, v] = [key(pick(aliases)), value(pick(aliases))];
      const over = pick([
        `row_number() over (partition by ${by} order by ${v})`,
        `rank() over (partition by ${by} order by ${v} desc nulls last)`,
        `sum(${v}) over (partition by ${by})`,
      ]);
      return `select ${over.startsWith('row') || chance(0.6) ? by : v} as k, ${int(over)} as v ${sql}`;
    },
    scalar({ aliases, sql }, depth, ctes) {
      const [alias, outer] = [name('q'), pick(aliases)];
      return `select ${key(outer)} as k, (select count(*) from ${source(depth - 1, ctes)} ${alias} where ${alias}.k = ${outer}.k) as v ${sql}`;
    },
    unnested({ aliases, sql }) {
      const [alias, element] = [pick(aliases), name('e')];
      const [from, where] = sql.split(/ where (?![^(]*\))/);
      if (where !== undefined || /\bwhere\b/.test(from))
        return `select ${alias}.k, unnest(array[${alias}.v, 1]) as v ${sql}`;
      return `select ${alias}.k, ${element}.x as v ${from} cross join lateral unnest(array[${alias}.v, ${alias}.k]) as ${element}(x)`;
    },
    elements(_, depth, ctes) {
      const [alias, element, other] = [name('t'), name('e'), name('t')];
      const number = int(isPostgres ? `${element}.item #>> '{}'` : `${element}.item`);
      const lookup = chance(0.5) ? ` left join ${source(depth, ctes)} ${other} on ${other}.k = ${number}` : '';
      return `select ${lookup ? `${other}.v` : `${alias}.k`} as k, ${number} * 10 + ${element}.place as v
        from s.hist ${alias} cross join lateral jsonb_array_elements(${alias}.list) with ordinality as ${element}(item, place)${lookup}`;
    },
  };

  const query = (depth, ctes) => {
    const form = pick([
      'plain',
      'plain',
      'plain',
      'distinct',
      'grouped',
      'grouped',
      'windowed',
      'scalar',
      'unnested',
      'elements',
      'union',
      'total',
      'rolledUp',
      'top',
      'typed',
      'sets',
      chance(0.3) ? 'stamped' : 'plain',
    ]);
    if (form === 'union' && depth > 0)
      return `${query(depth - 1, ctes)} union ${pick(['all', 'all', ''])} ${query(depth - 1, ctes)}`;
    if (form === 'sets' && depth > 0)
      return `select * from ((${query(depth - 1, ctes)}) ${pick(['intersect', 'except'])} ${pick(['all', ''])} (${query(depth - 1, ctes)})) as ${name('t')}`;
    return (forms[form] ?? forms.plain)(
      ['elements', 'typed'].includes(form) ? undefined : rows(depth, ctes),
      depth,
      ctes,
    );
  };

  return () => {
    const ctes = [];
    const own = query(pick([0, 1, 1, 2]), ctes);
    // One row says what the clock read, so that the query can be run again as of then.
    const isTimed = [own, ...ctes.map((cte) => cte.sql)].some((text) => text.includes(CLOCK));
    const sql = isTimed ? `select k, v from (${own}) as timed union all select -99, ${CLOCK}` : own;
    return `${ctes.length > 0 ? `with ${ctes.map((cte) => `${cte.name} as (${cte.sql})`).join(',\n')}\n` : ''}${sql}`;
  };
}
