import { mergeOrigins } from '../../sql/lineage.js';
import { wholeInputJoin } from '../../sql/partial-input.js';
import { ident, literal } from '../../sql/quote.js';
import { DataError } from '../../support/errors.js';
import { folded } from '../../support/names.js';
import { warn } from '../../support/scope.js';
import { ISO_INSTANT, ISO_LOCAL } from '../inference/interpretations.js';
import { convert, isInteger, isNumeric, TEXT, typeLabel } from '../types/rules.js';
import { numbered, refuseDuplicateNames } from './operations.js';
import {
  type Column,
  columnNamed,
  combinedExtent,
  commonType,
  type Extent,
  NOTHING,
  namesOf,
  type Relation,
  selectAs,
  valuesOf,
} from './relation.js';
import { noteWholeInput } from './whole-input.js';

/** Operations on several relations. */

export interface JoinOptions {
  /** The columns that both sides have, or a map from left name to right name. */
  on: string | readonly string[] | Readonly<Record<string, string>>;
  /** `inner` unless set. */
  how?: 'inner' | 'left' | 'right' | 'full' | 'semi' | 'anti';
  /** Added to a right column whose name the left side has too; `_right` unless set. */
  suffix?: string;
}

const JOINS = ['inner', 'left', 'right', 'full', 'semi', 'anti'];

interface Match {
  a: Column;
  b: Column;
  type: string;
  l: string;
  r: string;
}

/** A number or a time that is compared as text has no one spelling, so both sides are given the same. */
function sameValue({ a, b, type, l, r }: Match): string {
  const types = type === TEXT ? [a.type, b.type] : [];
  const time = [ISO_LOCAL, ISO_INSTANT].find((spelling) => types.includes(spelling.type));
  const plain = (text: string): string => {
    if (time)
      return `if(regexp_full_match(${text}, ${literal(time.pattern())}), try_cast(${text} as ${time.type})::varchar, ${text})`;
    const hasFraction = types.some((own) => isNumeric(own) && !isInteger(own));
    return hasFraction ? `regexp_replace(${text}, '^(-?\\d+)(?:\\.0*|(\\.\\d*[1-9])0*)$', '\\1\\2')` : text;
  };
  return `${plain(l)} = ${plain(r)}`;
}

/** Rows come in the left side's order, then the right's. */
export async function join(left: Relation, right: Relation, options: JoinOptions): Promise<Relation> {
  const { on, how = 'inner', suffix = '_right' } = options;
  if (!JOINS.includes(how))
    throw new DataError(`"${how}" is not a kind of join`, { hint: `Choose from ${JOINS.join(', ')}.` });
  const extent = combinedExtent([left, right], 'a join');
  noteWholeInput({ extent }, wholeInputJoin(how, left.extent === 'delta', right.extent === 'delta'));
  const pairs =
    typeof on === 'string' || Array.isArray(on) ? [on].flat().map((name) => [name, name]) : Object.entries(on);
  const matches: Match[] = [];
  for (const [leftName, rightName] of pairs as [string, string][]) {
    const [a, b] = [columnNamed(left, leftName), columnNamed(right, rightName)];
    const type = await commonType([valuesOf(left, a), valuesOf(right, b)]);
    matches.push({
      a,
      b,
      type,
      l: convert(ident('l', a.name), a.type, type),
      r: convert(ident('r', b.name), b.type, type),
    });
  }

  const keepsRight = how === 'right' || how === 'full';
  const onlyLeft = how === 'semi' || how === 'anti';
  const outputs: { column: Column; sql: string }[] = [];
  for (const column of left.columns) {
    const match = keepsRight ? matches.find(({ a }) => a === column) : undefined;
    const merged = match && { name: column.name, type: match.type, origins: mergeOrigins([match.a, match.b]) };
    outputs.push({
      column: merged ?? column,
      sql: match ? `coalesce(${match.l}, ${match.r})` : ident('l', column.name),
    });
  }
  const leftNames = new Set(namesOf(left.columns).map(folded));
  for (const column of onlyLeft ? [] : right.columns) {
    if (matches.some(({ b }) => b === column)) continue;
    const name = leftNames.has(folded(column.name)) ? column.name + suffix : column.name;
    const isTwin = name !== column.name && !namesOf(left.columns).includes(column.name);
    outputs.push({
      column: { ...column, name, ...(isTwin && { formerName: column.name }) },
      sql: ident('r', column.name),
    });
  }
  const columns = outputs.map((output) => output.column);
  refuseDuplicateNames(namesOf(columns));

  const rightNames = matches.map(({ b }) => b.name);
  const isLookup = right.key.length > 0 && right.key.every((name) => rightNames.includes(name));
  const sql = `
    select ${outputs.map(({ column, sql }) => `${sql} as ${ident(column.name)}`).join(', ')}
    from (${numbered(left, '__left_place')}) as l
    ${how} join (${numbered(right, '__right_place')}) as r on ${matches.map(sameValue).join(' and ')}
    order by __left_place${onlyLeft ? '' : ', __right_place'}`;
  return { sql, columns, key: onlyLeft || (isLookup && !keepsRight) ? left.key : [], extent };
}

/** The rows of each relation in turn. Columns are matched by name, and widened to hold every value. */
export async function concat(relations: readonly Relation[]): Promise<Relation> {
  const extent = combinedExtent(relations, 'concat');
  const hasWhole = relations.some((relation) => relation.extent === 'snapshot' && relation.columns.length > 0);
  noteWholeInput({ extent }, hasWhole ? 'concat with a whole table' : undefined);
  return stack(relations, extent);
}

/** As `concat`, for parts of one source whose extent the caller knows. */
export async function stack(relations: readonly Relation[], extent: Extent): Promise<Relation> {
  const parts = relations.filter((relation) => relation.columns.length > 0);
  const [first] = parts;
  if (!first || parts.length === 1) return { ...(first ?? NOTHING), extent };

  const names = [...new Set(parts.flatMap((part) => namesOf(part.columns)))];
  refuseDuplicateNames(names);
  const columns: Column[] = [];
  for (const name of names) {
    const sides = parts.flatMap((part) => part.columns.filter((c) => c.name === name).map((c) => valuesOf(part, c)));
    const sources = sides.map((side) => side.column);
    const type = await commonType(sides);
    const others = new Set(sources.filter((c) => !c.untyped && c.type !== TEXT).map((c) => typeLabel(c.type)));
    if (type === TEXT && others.size > 0)
      warn(`column "${name}" becomes text; in places it is ${[...others].join(' or ')}`);
    columns.push({
      name,
      type,
      origins: mergeOrigins(sources),
      ...(sources.every((c) => c.untyped) && { untyped: true }),
    });
  }
  const sql = parts.map((part) => selectAs(part, columns)).join('\nunion all\n');
  const rows = parts.reduce((sum, part) => sum + (part.rows ?? Number.NaN), 0);
  const sharesKey = parts.every((part) => part.key.join('\0') === first.key.join('\0'));
  return { sql, columns, key: sharesKey ? first.key : [], extent, rows: Number.isNaN(rows) ? undefined : rows };
}
