import { appendFile } from 'node:fs/promises';
import { scratchPath } from '../../engine/duckdb/scratch.js';
import {
  CHANGE_COLUMNS,
  type Column,
  commonType,
  materialize,
  type Relation,
  type SourceTable,
  valuesOf,
} from '../../engine/frame/relation.js';
import { jsonRelation } from '../../engine/json/columns.js';
import { JsonSurvey } from '../../engine/json/infer.js';
import { convert, TEXT } from '../../engine/types/rules.js';
import { ident } from '../../sql/quote.js';
import { DataError, type Place } from '../../support/errors.js';
import { distinctNames } from '../../support/names.js';
import { adjustScope, warn } from '../../support/scope.js';
import { bytesOf } from '../files/source.js';
import type { Change } from './message.js';
import type { Codec } from './types.js';

/** One column with one type. A column whose type changes within the file has several, which are merged at the end. */
interface Variant {
  alias: string;
  codec: Codec;
}

/** Gathers the changes to one table in a scratch file. */
export class TableChanges {
  readonly source: SourceTable;
  readonly #path = scratchPath('.jsonl');
  readonly #columns = new Map<string, Variant[]>();
  #variants = 0;
  #key: readonly string[] = [];
  #pending: string[] = [];
  /** Those of the last row that was written. */
  #lastCells: Change['cells'] | undefined;
  readonly #places: Place[] = [];

  constructor(source: SourceTable) {
    this.source = source;
  }

  add({ op, at, key, cells }: Change, place: Place): void {
    if (this.#key.length === 0) this.#key = key;
    if (op !== 'truncate' && key.join() !== this.#key.join())
      throw new DataError(`its key is (${key.join(', ')}), and that of earlier changes was (${this.#key.join(', ')})`);
    if (op === 'upsert') this.#lastCells = cells;
    let record = `{"op":"${op}","at":${at}`;
    for (const { name, codec, json } of cells) record += `,"${this.#alias(name, codec)}":${json ?? 'null'}`;
    const unavailable = cells.filter((cell) => cell.isUnavailable).map(({ name }) => name);
    const left = op === 'upsert' && unavailable.length > 0 ? JSON.stringify(JSON.stringify(unavailable)) : 'null';
    this.#pending.push(`${record},"left":${left}}\n`);
    this.#places.push(place);
  }

  async flush(): Promise<void> {
    if (this.#pending.length > 0) await appendFile(this.#path, this.#pending.splice(0).join(''));
  }

  async relation(): Promise<Relation> {
    await this.flush();
    const raw = await this.#read();
    const names = distinctNames(this.#columns.keys(), { taken: CHANGE_COLUMNS });
    const columns: Column[] = [];
    const items: string[] = [];
    for (const [key, variants] of this.#columns) {
      const name = names.get(key) as string;
      const { column, sql } = await merged(raw, key, variants);
      columns.push({ ...column, name, origins: [], ...(name !== key && { spelling: key }) });
      items.push(`${sql} as ${ident(name)}`);
    }
    const sql = `
      select ${[...items, 'op as __op'].join(', ')},
        cast(make_timestamp("at" * 1000) as timestamptz) as __at, from_json("left", '["VARCHAR"]') as __unavailable
      from (${raw.sql})`;
    const key = this.#key.map((name) => names.get(name) as string);
    const source = { ...this.source, columns: this.#lastCells?.map(({ name }) => names.get(name) as string) };
    return { sql, columns, key, extent: 'changes', rows: raw.rows, source };
  }

  async #read(): Promise<Relation> {
    const survey = new JsonSurvey();
    try {
      await survey.scan(bytesOf({ path: this.#path, label: '', gzip: false }), ({ cause }) => {
        throw new DataError(cause);
      });
    } catch (error) {
      if (!(error instanceof DataError)) throw error;
      throw new DataError(error.message, { place: this.#places[survey.line - 1] });
    }
    const declared = [...this.#columns.values()].flat().filter(({ codec }) => codec.type);
    const types = new Map(['op', 'left', ...declared.map(({ alias }) => alias)].map((alias) => [alias, TEXT]));
    // The reader's warnings would name the aliases.
    const aliases = new Map(
      [...this.#columns].flatMap(([name, all]) => all.map(({ alias }) => [`"${alias}"`, `"${name}"`])),
    );
    const messages: string[] = [];
    const raw = adjustScope({ warn: (message) => messages.push(message) }, () =>
      jsonRelation([{ path: this.#path }], survey, { types }),
    );
    for (const message of messages) warn(message.replace(/"v\d+"/, (alias) => aliases.get(alias) ?? alias));
    return [...this.#columns.values()].some((variants) => variants.length > 1) ? materialize(raw) : raw;
  }

  #alias(name: string, codec: Codec): string {
    const variants = this.#columns.get(name) ?? [];
    const known = variants.find((variant) => variant.codec.label === codec.label);
    if (known) return known.alias;
    if (codec.misfit)
      warn(`column "${name}" of ${this.source.table} is read as text, because it holds ${codec.misfit}`);
    const alias = `v${++this.#variants}`;
    this.#columns.set(name, [...variants, { alias, codec }]);
    return alias;
  }
}

async function merged(
  raw: Relation,
  name: string,
  variants: readonly Variant[],
): Promise<{ column: Column; sql: string }> {
  const parts = variants.map(({ alias, codec }) => {
    const read = raw.columns.find((column) => column.name === alias) as Column;
    const type = codec.type ?? (codec.numeric && read.untyped ? 'BIGINT' : undefined);
    if (!type) return { column: { ...read, numeric: codec.numeric }, sql: alias };
    return {
      column: { name: alias, type, numeric: codec.numeric },
      sql: codec.sql?.(alias) ?? `cast(${alias} as ${type})`,
    };
  });
  const typed = parts.filter(({ column }) => !column.untyped);
  const [only = parts[0], ...others] = typed;
  if (only && others.length === 0) return only;
  const values = {
    ...raw,
    sql: `select ${typed.map(({ column, sql }) => `${sql} as ${column.name}`).join(', ')} from (${raw.sql})`,
  };
  const type = await commonType(typed.map(({ column }) => valuesOf(values, column)));
  const numeric = type !== TEXT && typed.some(({ column }) => column.numeric);
  return {
    column: { name, type, numeric },
    sql: `coalesce(${typed.map(({ column, sql }) => convert(`(${sql})`, column.type, type)).join(', ')})`,
  };
}
