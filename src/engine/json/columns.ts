import { ident, literal, literals } from '../../sql/quote.js';
import { DataError } from '../../support/errors.js';
import { distinctNames, folded } from '../../support/names.js';
import { warn } from '../../support/scope.js';
import { adjacentGroups, fileList, type ListedFile, nameOfFile } from '../duckdb/file-list.js';
import { memoryLimit, ROW_GROUP_ROWS } from '../duckdb/row-groups.js';
import { type Column, NOTHING, type Relation } from '../frame/relation.js';
import { INSTANT, TEXT } from '../types/rules.js';
import type { JsonSurvey } from './infer.js';
import { markNumbers, pointer, unmarkJson, unmarkScalar } from './long-numbers.js';
import { Shape } from './shape.js';

export interface JsonFile extends ListedFile {
  gzip?: boolean;
  /** What a file column calls it. */
  name?: string;
}

export interface ColumnOptions {
  /** Whether strings that are all ISO dates or timestamps get those types. True unless set. */
  times?: boolean;
  /** Types for members whose values are already known to fit them. */
  types?: ReadonlyMap<string, string>;
  /** Keys that come first, and are columns even if no record has them. */
  keys?: readonly string[];
  /** One more column to select, with each row's file. The relation does not list it. */
  fileColumn?: string;
}

interface Member {
  key: string;
  column: Column;
  /** The type to request from DuckDB's JSON reader, and SQL that converts it to the column's type. */
  readAs: string;
  finish: (value: string) => string;
}

/** The rows of surveyed JSON lines: a column for each key, with nested values as JSON. */
export function jsonRelation(files: readonly JsonFile[], survey: JsonSurvey, options: ColumnOptions = {}): Relation {
  const shapes = new Map([
    ...(options.keys ?? []).map((key) => [key, new Shape()] as const),
    ...(survey.shape.members ?? []),
  ]);
  for (const key of [...survey.declared.keys(), ...(options.types?.keys() ?? [])]) {
    if (!shapes.has(key)) shapes.set(key, new Shape());
  }
  if (shapes.size === 0 && survey.records > 0) throw new DataError('the records have no keys, so there are no columns');
  if (shapes.size === 0) return NOTHING;

  const names = distinctNames(shapes.keys());
  const members = [...shapes].map(([key, shape]) => memberOf(key, names.get(key) as string, shape, survey, options));
  const isPlain = members.every(({ key, column }) => {
    if (key !== column.name) warn(`key ${JSON.stringify(key)} is column "${column.name}", since names must differ`);
    return key === column.name && (column.type === 'DOUBLE' || shapes.get(key)?.survivesParsing);
  });
  const spellsNumbers = members.some(({ key, column }) =>
    column.type === TEXT ? shapes.get(key)?.numbers : column.shape?.spellsNumbers,
  );
  const { fileColumn } = options;
  // A key of that name would hide the reader's own column.
  const hidesFile = fileColumn !== undefined && members.some(({ key }) => folded(key) === 'file_index');
  const selects = adjacentGroups(files, (a, b) => !a.gzip === !b.gzip).map((group) => {
    const names = group.map(({ name = '' }) => name);
    const extra = fileColumn ? `, ${nameOfFile(names)} as ${ident(fileColumn)}` : '';
    return isPlain && !spellsNumbers && !hidesFile
      ? typedSelect(source(group, survey), members, extra)
      : exactSelect(source(group, survey), members, extra, spellsNumbers);
  });
  const columns = members.map(({ key, column }) => (key === column.name ? column : { ...column, spelling: key }));
  return { sql: selects.join('\nunion all\n'), columns, key: [], extent: 'snapshot', rows: survey.records };
}

function memberOf(key: string, name: string, shape: Shape, survey: JsonSurvey, options: ColumnOptions): Member {
  const verdict = survey.declared.get(key)?.verdict();
  if (verdict?.doubt) throw new DataError(`column "${key}": ${verdict.doubt}`);
  if (verdict) return { key, column: { name, type: verdict.type, origins: [] }, readAs: TEXT, finish: verdict.sql };

  const given = options.types?.get(key);
  const found = given ?? (shape.isNested ? 'JSON' : shape.scalarType(options.times));
  const type = found ?? TEXT;
  if (!given && type === TEXT && (shape.numbers || shape.hasBooleans)) {
    const reason =
      shape.scalarKinds > 1 ? 'it holds values of different kinds' : 'no numeric type holds all its digits';
    const remedy = shape.numbers?.hasNonFinite ? '; if NaN stands for no value, list it under null_values' : '';
    warn(`column "${name}" is read as text, because ${reason}${remedy}`);
  }
  const column: Column = {
    name,
    type,
    origins: [],
    ...(!found && { untyped: true }),
    ...(type === 'JSON' && { shape }),
  };
  // The reader would try its own date formats, whereas a cast is exact for the formats that the survey accepted.
  const viaText = ['DATE', 'TIMESTAMP', INSTANT].includes(type);
  return {
    key,
    column,
    readAs: viaText ? TEXT : type,
    finish: (value) => (viaText ? `cast(${value} as ${type})` : value),
  };
}

function source(files: readonly JsonFile[], survey: JsonSurvey): string {
  return `${fileList(files)}, format = 'newline_delimited', hive_partitioning = false,
    compression = '${files[0]?.gzip ? 'gzip' : 'uncompressed'}', maximum_object_size = ${Math.max(objectSize(survey), survey.longestLine + 1)}`;
}

/**
 * DuckDB reads JSON in batches of half its `maximum_object_size`, and of at least 8 MiB. Batches that nearly fill a row
 * group are stored as they are. Smaller ones leave groups half empty, and the next checkpoint writes them all again.
 */
function objectSize({ records, bytes }: JsonSurvey): number {
  const size = Math.round((2 * 0.97 * ROW_GROUP_ROWS * bytes) / records);
  return records > 2 * ROW_GROUP_ROWS && size < 48 * 2 ** 20 && !memoryLimit() ? Math.max(size, 2 ** 22) : 2 ** 22;
}

function typedSelect(file: string, members: readonly Member[], extra: string): string {
  return `
    select ${members.map(({ key, finish }) => `${finish(ident(key))} as ${ident(key)}`).join(', ')}${extra}
    from read_json(${file}, columns = {${members.map(({ key, readAs }) => `${ident(key)}: ${literal(readAs)}`).join(', ')}})`;
}

/** The slower query, for long numbers, numbers that become text, and keys that cannot be column names. */
function exactSelect(file: string, members: readonly Member[], extra: string, spellsNumbers: boolean): string {
  const items = members.map(({ column, readAs, finish }, index) => {
    const json = `parts[${index + 1}]`;
    const scalar = `if(starts_with(${json}, '"'), ${unmarkScalar(`${json} ->> '$'`)}, ${unmarkJson(json)})`;
    const value = `if(${json}::varchar = 'null', null, ${readAs === 'JSON' ? unmarkJson(json) : scalar})`;
    return `${finish(`cast(${value} as ${readAs})`)} as ${ident(column.name)}`;
  });
  return `
    select ${items.join(', ')}${extra}
    from (
      select json_extract(${markNumbers('json', spellsNumbers)}, [${literals(members.map(({ key }) => pointer(key)))}]) as parts,
        file_index
      from read_json_objects(${file})
      where if(list_unique(json_keys(json)) = len(json_keys(json)), true, error('a record has the same key twice'))
    )`;
}
