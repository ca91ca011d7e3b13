import { versionMark } from '../../engine/duckdb/file-versions.js';
import { countRows, engine, hasRows } from '../../engine/duckdb/session.js';
import { columnNamed, describe, namesOf, type Relation } from '../../engine/frame/relation.js';
import { readTexts } from '../../engine/frame/rows.js';
import { DOUBLE_DIGITS } from '../../engine/inference/numbers.js';
import { jsonLinesSql } from '../../engine/json/output.js';
import { convert, decimalType, isNumeric, MAX_DIGITS, TEXT } from '../../engine/types/rules.js';
import { fileLiteral, ident, idents, literal } from '../../sql/quote.js';
import { DataError, messageOf } from '../../support/errors.js';
import { distinctNames, folded } from '../../support/names.js';
import { warn } from '../../support/scope.js';
import { concatFiles } from './concat.js';
import { withFileColumn, withFileName } from './file-column.js';
import { declaredProfiles, type ReadRequest, setAside } from './options.js';
import { bytesOf, type SourceFile, spool } from './source.js';

export async function readParquet(sources: readonly SourceFile[], request: ReadRequest): Promise<Relation> {
  const parts: Relation[] = [];
  for (const source of sources) {
    const { path, version } = source.gzip ? await spool(bytesOf(source), source.label) : source;
    const scan = (options = ''): string =>
      `select * from read_parquet(${fileLiteral(path)}${versionMark(version)}, hive_partitioning = false${options})`;
    const found = await describe(scan()).catch((error: unknown) => {
      throw new DataError(`not a Parquet file (${messageOf(error)})`, { place: { file: source.label } });
    });
    const exact = await withWideDecimals(await withNanoseconds(found, scan, source.label), path, source.label, request);
    const named = await withOwnNames(exact, path, source.label);
    const relation = await withDeclaredTypes(withNulls(named, request), source, request);
    const columns = relation.columns.map((column, at) => ({
      ...column,
      origins: [],
      spelling: named.columns[at]?.spelling,
    }));
    const [sql, rows] = [withFileName(relation.sql, source, request), await countRows(relation.sql)];
    parts.push(withFileColumn({ ...relation, sql, columns, rows }, request));
  }
  return concatFiles(parts);
}

/** DuckDB numbers the names that differ only in case, by their order. They are named as a CSV file's are instead. */
async function withOwnNames(relation: Relation, path: string, label: string): Promise<Relation> {
  const words = new Set(relation.columns.flatMap(({ name, type }) => folded(`${name} ${type} `).split(/[\s(),"]+/)));
  if (![...words].some((word) => /_\d+$/.test(word) && words.has(word.replace(/_\d+$/, '')))) return relation;
  const parts = await engine.rows<{ name: string; children: string | null }>(
    `select name, num_children as children from parquet_schema(${fileLiteral(path)})`,
  );
  // The schema lists each group before its members.
  const membersOf = (isTop: boolean): string[] => {
    const { name: group, children } = parts.shift() ?? {};
    const names = Array.from({ length: Number(children) }, () => {
      const name = parts[0]?.name ?? '';
      membersOf(false);
      return name;
    });
    const keys = isTop ? names : names.map(folded);
    const twice = names.find((_, at) => keys.indexOf(keys[at] as string) < at);
    if (twice === undefined) return names;
    throw new DataError(
      isTop ? `two columns are named "${twice}"` : `two fields of "${group}" are named "${twice}", but for letter case`,
      { place: { file: label }, hint: 'Export it with names that differ.' },
    );
  };
  const spellings = membersOf(true);
  const names = distinctNames(spellings);
  const columns = relation.columns.map((column, at) => {
    const spelling = spellings[at] as string;
    const name = names.get(spelling) as string;
    if (name !== spelling) warn(`"${spelling}" is column "${name}", since names must differ`);
    return { ...column, name, spelling: name === spelling ? undefined : spelling };
  });
  return { ...relation, columns, sql: `select * from (${relation.sql}) as named(${idents(namesOf(columns))})` };
}

/** DuckDB cuts the INT96 timestamps of Hive and Impala to microseconds, unless it is asked for a narrower range of years. */
async function withNanoseconds(
  relation: Relation,
  scan: (options: string) => string,
  label: string,
): Promise<Relation> {
  if (!relation.columns.some(({ type }) => type.includes('TIMESTAMP'))) return relation;
  const whole = await describe(scan(", int96_as = 'struct'"));
  const affected = whole.columns.filter(({ type }, index) => type !== relation.columns[index]?.type);
  const holds = async (pattern: string): Promise<boolean> => {
    const tests = affected.map(({ name }) => `regexp_matches(to_json(${ident(name)})::varchar, ${literal(pattern)})`);
    return tests.length > 0 && hasRows(`from (${whole.sql}) where ${tests.join(' or ')}`);
  };
  if (!(await holds('"time":"[\\d:]+\\.\\d{7}'))) return relation;
  if (await holds('"date":"(0|1[0-5]|16[0-7]|22[6-9]|2[3-9]|[3-9])'))
    throw new DataError('its timestamps have both nanoseconds and years outside 1680 to 2259, which no type holds', {
      place: { file: label },
      hint: 'Export them as text, or in microseconds.',
    });
  return describe(scan(", int96_as = 'timestamp_ns'"));
}

/** DuckDB reads a decimal of over 38 digits as a double. Small values are restored, and larger ones are refused. */
async function withWideDecimals(
  relation: Relation,
  path: string,
  label: string,
  request: ReadRequest,
): Promise<Relation> {
  if (!relation.columns.some(({ type }) => type.includes('DOUBLE'))) return relation;
  const wide = await engine.rows<{ name: string; precision: string; scale: string }>(`
    select name, precision, coalesce(scale, 0) as scale
    from parquet_schema(${fileLiteral(path)})
    where precision > ${MAX_DIGITS}`);
  const items: string[] = [];
  for (const { name, precision, scale } of wide) {
    const [value, digits] = [ident(name), DOUBLE_DIGITS - Number(scale)];
    if (declaredProfiles(request).get(name)?.declared === 'DOUBLE') continue;
    const isOwnColumn =
      wide.filter((other) => other.name === name).length === 1 &&
      relation.columns.some((column) => column.name === name && column.type === 'DOUBLE');
    if (isOwnColumn && digits >= 0 && !(await hasRows(`from (${relation.sql}) where abs(${value}) >= 1e${digits - 1}`)))
      items.push(`cast(${value} as ${decimalType(digits, Number(scale))}) as ${value}`);
    else
      throw new DataError(
        `"${name}" is a decimal of ${precision} digits, of which only about ${DOUBLE_DIGITS} can be read`,
        {
          place: { file: label },
          hint: `Export it as text or with at most ${MAX_DIGITS} digits, or declare it double to have it rounded.`,
        },
      );
  }
  return items.length > 0 ? describe(`select * replace (${items.join(', ')}) from (${relation.sql})`) : relation;
}

function withNulls(relation: Relation, { nullValues = [] }: ReadRequest): Relation {
  const items = relation.columns.flatMap(({ name, type }) => {
    const value = ident(name);
    // A number is compared as a number, so that -999 finds -999.0.
    const listed = nullValues
      .filter((text) => type === TEXT || (isNumeric(type) && (text === 'NaN' || /^-?\d+(\.\d+)?$/.test(text))))
      .map((text) => (type === TEXT ? literal(text) : text === 'NaN' ? `try_cast('NaN' as ${type})` : text));
    return listed.length > 0 ? [`if(${value} in (${listed.join(', ')}), null, ${value}) as ${value}`] : [];
  });
  if (items.length === 0) return relation;
  return { ...relation, sql: `select * replace (${items.join(', ')}) from (${relation.sql})` };
}

/** A value fits a declared type by the rule for text, so the formats agree. A "line" here is a row. */
async function withDeclaredTypes(relation: Relation, source: SourceFile, request: ReadRequest): Promise<Relation> {
  const changes = [...declaredProfiles(request)]
    .map(([name, profile]) => ({ column: columnNamed(relation, name), profile }))
    .filter(({ column, profile }) => column.type !== profile.declared)
    .map((change) => ({ ...change, text: convert(ident(change.column.name), change.column.type, TEXT) }));
  if (changes.length === 0) return relation;

  const rejected = new Map<number, { column: string; cause: string }>();
  let line = 0;
  for await (const rows of readTexts(
    `select to_json([${changes.map(({ text }) => text).join(', ')}])::varchar from (${relation.sql})`,
  )) {
    for (const row of rows) {
      line++;
      const texts = (JSON.parse(row) as (string | null)[]).map((text) => text ?? '');
      const causes = changes.map(({ profile }, index) => profile.misfit(texts[index] as string));
      const failed = causes.findIndex(Boolean);
      if (failed < 0) for (const [index, { profile }] of changes.entries()) profile.add(texts[index] as string);
      else rejected.set(line, { column: changes[failed]?.column.name as string, cause: causes[failed] as string });
    }
    if (rejected.size > 0 && !request.reject) break;
  }
  const keep = (not: string): string =>
    `from (${relation.sql}) qualify row_number() over () ${not} in (${[0, ...rejected.keys()]})`;
  const misfits = rejected.entries();
  for await (const records of rejected.size > 0 ? readTexts(await jsonLinesSql(keep(''))) : []) {
    for (const record of records) {
      const [row, misfit] = misfits.next().value as [number, { column: string; cause: string }];
      setAside(request, source, { ...misfit, line: row, record });
    }
  }
  const items = changes.map(({ column, profile, text }) => {
    const { sql, doubt } = profile.verdict();
    if (doubt) throw new DataError(`column "${column.name}": ${doubt}`);
    return `${sql(text)} as ${ident(column.name)}`;
  });
  return describe(`select * replace (${items.join(', ')}) from (${rejected.size > 0 ? keep('not') : relation.sql})`);
}
