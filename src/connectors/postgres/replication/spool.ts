import { appendFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { scratchFolder, uniqueName } from '../../../engine/duckdb/scratch.js';
import type { Relation } from '../../../engine/frame/relation.js';
import { fileLiteral, literals } from '../../../sql/quote.js';
import type { ReadRequest } from '../../files/options.js';
import { type PostgresField, typedColumns } from '../types.js';
import type { FollowedTable } from './followed-table.js';
import { hasLimit, MAY_MISFIT, withoutMisfits } from './misfits.js';
import type { Tuple } from './pgoutput.js';
import { columnNames } from './tables.js';

/**
 * Changes wait in a file that DuckDB reads. JSON is full of quotes, so rather than quoting values, the file is cut at
 * a control character, and the few characters that would confuse that are escaped.
 */
const SEPARATOR = '\x01';
const ESCAPE = '\x02';
const NULL = `${ESCAPE}N`;
const SPECIALS = ['\n', '\r', SEPARATOR, ESCAPE];
const SPECIAL = new RegExp(`[${SPECIALS.join('')}]`, 'g');
const BUFFER_BYTES = 2 ** 18;

/** One table's changes while its columns stay the same. It may be begun in the scope of one batch, for the next. */
export class Spool {
  readonly fields: readonly PostgresField[];
  rows = 0;
  readonly #path = join(scratchFolder(), uniqueName('changes'));
  readonly #isLimited: boolean[];
  readonly #buffer = Buffer.allocUnsafe(BUFFER_BYTES);
  #buffered = 0;
  #longest = 0;
  #hasEscapes = false;
  #mayMisfit = false;

  constructor(fields: readonly PostgresField[]) {
    this.fields = fields;
    this.#isLimited = fields.map(hasLimit);
  }

  /** Returns the bytes that it took. */
  add(operation: 'upsert' | 'delete' | 'truncate', microseconds: string, values: Tuple): number {
    let [line, unavailable] = [operation + SEPARATOR + microseconds, ''];
    for (let index = 0; index < this.fields.length; index++) {
      const value = values[index];
      if (value === undefined && operation !== 'truncate') unavailable += `${unavailable && ','}${index + 1}`;
      if (value && this.#isLimited[index]) this.#mayMisfit ||= MAY_MISFIT.test(value);
      line += SEPARATOR + (typeof value === 'string' ? this.#escaped(value) : NULL);
    }
    line += `${SEPARATOR}${unavailable || NULL}\n`;
    if (this.#buffered + line.length > BUFFER_BYTES) this.#flush();
    if (line.length > BUFFER_BYTES) appendFileSync(this.#path, line, 'latin1');
    else this.#buffered += this.#buffer.write(line, this.#buffered, 'latin1');
    this.#longest = Math.max(this.#longest, line.length);
    this.rows++;
    return line.length;
  }

  async relation({ schema, name: table, key }: FollowedTable, reject: ReadRequest['reject']): Promise<Relation> {
    this.#flush();
    const aliases = this.fields.map((_, index) => `c${index}`);
    const unescaped = (value: string): string =>
      SPECIALS.reduce(
        (sql, special, index) => `replace(${sql}, chr(2) || '${index}', chr(${special.charCodeAt(0)}))`,
        value,
      );
    const lineBytes = Math.max(2 ** 21, this.#longest);
    const source = `(
      select op, microseconds, unavailable, ${aliases.map((alias) => (this.#hasEscapes ? `${unescaped(alias)} as ${alias}` : alias)).join(', ')}
      from read_csv(${fileLiteral(this.#path)}, auto_detect = false, header = false, delim = '${SEPARATOR}', quote = '',
        escape = '', comment = '', nullstr = '${NULL}', max_line_size = ${lineBytes}, buffer_size = ${lineBytes * 4},
        hive_partitioning = false,
        columns = {op: 'varchar', microseconds: 'bigint', ${aliases.map((alias) => `${alias}: 'varchar'`).join(', ')}, unavailable: 'varchar'})
    )`;
    const names = columnNames(this.fields.map(({ name }) => name));
    const fields = this.fields.map((field) => ({ ...field, name: names.get(field.name) as string }));
    const read = { fields, source, count: this.rows };
    const text = this.#mayMisfit ? await withoutMisfits(read, `${schema}.${table}`, reject) : read;
    const { columns, selectList } = await typedColumns(text.fields, text.source);
    const sql = `
      select ${selectList}, op as __op, make_timestamptz(microseconds) as __at,
        list_select([${literals(fields.map(({ name }) => name))}], string_split(unavailable, ',')::integer[]) as __unavailable
      from ${text.source}`;
    return { sql, columns, key: key.map((name) => names.get(name) ?? name), extent: 'changes', rows: text.count };
  }

  discard(): Promise<void> {
    return rm(this.#path, { force: true });
  }

  #escaped(value: string): string {
    if (!SPECIALS.some((special) => value.includes(special))) return value;
    this.#hasEscapes = true;
    return value.replace(SPECIAL, (special) => ESCAPE + SPECIALS.indexOf(special));
  }

  #flush(): void {
    appendFileSync(this.#path, this.#buffer.subarray(0, this.#buffered));
    this.#buffered = 0;
  }
}
