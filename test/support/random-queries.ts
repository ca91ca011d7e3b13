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

  /** Something to put after FROM, without its alias. */
  const source = (depth, ctes) => {
    if (depth <= 0 || chance(0.45)) return pick([...tables, ...ctes.map((cte) => cte.name)]);
    const sql = query(depth - 1, ctes);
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
      const unequal = `on ${other}.v < ${alias}.k`;
      const using = aliases.length === 1 && chance(0.2) && 'using (k)';
      from += ` ${type} ${source(depth, ctes)} ${alias} ${using || (type !== 'full join' && chance(0.08) ? unequal : on)}`;
      aliases.push(alias);
    }
    const conditions = [
      chance(0.35) && test(pick(aliases)),
      chance(0.3) && subqueryTest(pick(aliases), depth, ctes),
    ].filter(Boolean);
    return { aliases, sql: `from ${from}${conditions.length > 0 ? ` where ${conditions.join(' and ')}` : ''}` };
  };

  const forms = {
    plain: ({ aliases, sql }) => `select ${key(pick(aliases))} as k, ${value(pick(aliases))} as v ${sql}`,
    distinct: (from) => forms.plain(from).replace('select', 'select distinct'),
    grouped({ aliases, sql }) {
      const [by, v] = [key(pick(aliases)), value(pick(aliases))];
      const total = pick([
        `sum(${v})`,
        'count(*)',
        `count(${v}) + sum(${v})`,
        `max(${v})`,
        `count(distinct ${v})`,
        `floor(avg(${v}))`,
        `sum(${v}) filter (where ${v} > 1)`,
        `length(string_agg(cast(${v} as text), ',' order by ${v}))`,
      ]);
      const also = chance(0.25) ? `, ${value(pick(aliases))}` : '';
      const having = chance(0.3) ? ` having ${pick(['count(*) > 1', `min(${v}) < 3`, `sum(${v}) > 2`])}` : '';
      return `select ${by} as k, ${int(total)} as v ${sql} group by ${pick([by, '1'])}${also}${having}`;
    },
    total: ({ aliases, sql }) => `select count(*) as k, ${int(`sum(${value(pick(aliases))})`)} as v ${sql}`,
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
    ]);
    if (form === 'union' && depth > 0)
      return `${query(depth - 1, ctes)} union ${pick(['all', 'all', ''])} ${query(depth - 1, ctes)}`;
    return (forms[form] ?? forms.plain)(form === 'elements' ? undefined : rows(depth, ctes), depth, ctes);
  };

  return () => {
    const ctes = [];
    const sql = query(pick([0, 1, 1, 2]), ctes);
    return `${ctes.length > 0 ? `with ${ctes.map((cte) => `${cte.name} as (${cte.sql})`).join(',\n')}\n` : ''}${sql}`;
  };
}
