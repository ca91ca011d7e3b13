import pLimit from 'p-limit';
import type { Connection, FieldDef, Submittable } from 'pg';
import { Postgres } from '../../../connectors/postgres/connection.js';
import type { Row } from '../../../engine/frame/rows.js';
import { parseJson } from '../../../engine/json/text.js';
import { literal } from '../../../sql/quote.js';
import { ConnectionError, QueryError } from '../../../support/errors.js';

/** A service's own queries: on a few kept connections, read-only, and in one round trip each. */

const MAX_CONNECTIONS = 10;
const IDLE_MILLISECONDS = 30_000;

type Parser = (text: string) => unknown;

const exact: Parser = (text) => (text.length < 16 || !/^-?\d/.test(text) ? Number(text) : parseJson(text));
const timestamp: Parser = (text) => text.replace(' ', 'T').replace(/\+00$/, 'Z');
const instant: Parser = (text) => {
  const [, local, offset] = /^(\d{4}-.*?:\d\d:\d\d)(?:\.\d+)?([+-][\d:]+)$/.exec(text) ?? [];
  if (!local || !offset || offset === '+00') return timestamp(text);
  const [hours = 0, minutes = 0, seconds = 0] = offset.slice(1).split(':').map(Number);
  const shift = (hours * 3600 + minutes * 60 + seconds) * (offset[0] === '-' ? -1000 : 1000);
  const utc = new Date(Date.parse(`${local.replace(' ', 'T')}Z`) - shift).toISOString().slice(0, 19);
  return `${utc}${text.slice(local.length, -offset.length)}Z`;
};

/** The oid of a type, that of its arrays, and what gives the value that `rowsmith types` declares. Any other is text. */
const TYPES: [number, number, Parser][] = [
  [16, 1000, (text) => text === 't'],
  [17, 1001, (text) => Buffer.from(text.slice(2), 'hex')],
  [20, 1016, exact],
  [21, 1005, Number],
  [23, 1007, Number],
  [26, 1028, Number],
  [700, 1021, Number],
  [701, 1022, Number],
  [1700, 1231, exact],
  [114, 199, (text) => parseJson(text)],
  [3802, 3807, (text) => parseJson(text)],
  [1114, 1115, timestamp],
  [1184, 1185, instant],
  [25, 1009, String],
  [1042, 1014, String],
  [1043, 1015, String],
  [1082, 1182, String],
  [1083, 1183, String],
  [2950, 2951, String],
];

async function loadParsers(): Promise<Map<number, Parser>> {
  const { default: pg } = await import('pg');
  const split = (pg.types.getTypeParser as (oid: number) => Parser)(1009);
  const each = (value: unknown, parse: Parser): unknown =>
    Array.isArray(value) ? value.map((item) => each(item, parse)) : value === null ? null : parse(value as string);
  return new Map(
    TYPES.flatMap(([oid, arrayOid, parse]): [number, Parser][] => [
      [oid, parse],
      [arrayOid, (text) => each(split(text), parse)],
    ]),
  );
}

/** A query within a transaction that is rolled back, all sent at once. So a pooler's session is left as it was. */
class Exchange implements Submittable {
  readonly rows: Promise<Row[]>;
  readonly #statements: { text: string; values?: (string | Buffer | null)[] }[];
  readonly #parsers: ReadonlyMap<number, Parser>;
  readonly #found: Row[] = [];
  #columns: { name: string; parse: Parser | undefined }[] = [];
  #settle!: { resolve(rows: Row[]): void; reject(error: unknown): void };

  constructor(
    opening: readonly string[],
    text: string,
    values: (string | Buffer | null)[],
    parsers: ReadonlyMap<number, Parser>,
  ) {
    this.#statements = [...opening.map((one) => ({ text: one })), { text, values }, { text: 'rollback' }];
    this.#parsers = parsers;
    this.rows = new Promise((resolve, reject) => {
      this.#settle = { resolve, reject };
    });
  }

  submit(connection: Connection): void {
    connection.stream.cork();
    for (const { text, values } of this.#statements) {
      connection.parse({ name: '', text, types: [] }, true);
      connection.bind({ values }, true);
      if (values) connection.describe({ type: 'P', name: '' }, true);
      connection.execute({}, true);
    }
    connection.sync();
    connection.stream.uncork();
  }

  handleRowDescription({ fields }: { fields: FieldDef[] }): void {
    this.#columns = fields.map(({ name, dataTypeID }) => ({ name, parse: this.#parsers.get(dataTypeID) }));
  }

  handleDataRow({ fields }: { fields: (string | null)[] }): void {
    const entries = this.#columns.map(({ name, parse }, index) => {
      const text = fields[index] ?? null;
      return [name, text !== null && parse ? parse(text) : text];
    });
    this.#found.push(Object.fromEntries(entries) as Row);
  }

  handleCommandComplete(): void {}

  handleEmptyQuery(): void {}

  handleError(error: unknown): void {
    this.#settle.reject(error);
  }

  handleReadyForQuery(): void {
    const names = this.#columns.map(({ name }) => name);
    const twice = names.find((name, index) => names.indexOf(name) < index);
    if (twice === undefined) this.#settle.resolve(this.#found);
    else
      this.#settle.reject(
        new QueryError(`the query has two columns named "${twice}"`, { hint: 'Give one another name with AS.' }),
      );
  }
}

interface Pooled {
  postgres: Postgres;
  /** What begins its transactions. */
  opening: string[];
  usedAt: number;
}

export class PostgresQueries {
  readonly #url: string;
  readonly #timeZone: string;
  readonly #idle: Pooled[] = [];
  readonly #limit = pLimit(MAX_CONNECTIONS);
  readonly #sweeper = setInterval(
    () => void this.#closeUnusedSince(Date.now() - IDLE_MILLISECONDS),
    IDLE_MILLISECONDS,
  ).unref();
  #parsers: Map<number, Parser> | undefined;
  #isClosed = false;

  constructor(url: string, timeZone: string) {
    this.#url = url;
    this.#timeZone = timeZone;
  }

  rows(sql: string, values: (string | Buffer | null)[]): Promise<Row[]> {
    return this.#limit(async () => {
      this.#parsers ??= await loadParsers();
      for (;;) {
        const kept = this.#idle.pop();
        try {
          return await this.#ask(kept ?? (await this.#connect()), sql, values, this.#parsers);
        } catch (error) {
          // A kept connection may have been cut since its last use, and a query that only reads can be asked again.
          if (!kept || !(error instanceof ConnectionError)) throw error;
        }
      }
    });
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    clearInterval(this.#sweeper);
    await this.#closeUnusedSince(Number.POSITIVE_INFINITY);
  }

  async #ask(
    pooled: Pooled,
    sql: string,
    values: (string | Buffer | null)[],
    parsers: Map<number, Parser>,
  ): Promise<Row[]> {
    const { postgres, opening } = pooled;
    let isSound = true;
    try {
      return await postgres.guarded(() => postgres.client.query(new Exchange(opening, sql, values, parsers)).rows);
    } catch (error) {
      isSound =
        error instanceof QueryError &&
        (await postgres.run('rollback').then(
          () => true,
          () => false,
        ));
      throw error;
    } finally {
      pooled.usedAt = Date.now();
      if (isSound && !this.#isClosed) this.#idle.push(pooled);
      else await postgres.close();
    }
  }

  /** Only the settings in which the server differs are set for each query. */
  async #connect(): Promise<Pooled> {
    const postgres = await Postgres.connect(this.#url, { keepsSettings: true });
    const wanted: [name: string, value: string, isEnough: (found: string) => boolean][] = [
      ['TimeZone', this.#timeZone, (found) => found.replace('Etc/', '') === this.#timeZone],
      ['DateStyle', 'ISO', (found) => found.startsWith('ISO')],
      ['IntervalStyle', 'postgres', (found) => found === 'postgres'],
      ['extra_float_digits', '3', (found) => Number(found) > 0],
      ['bytea_output', 'hex', (found) => found === 'hex'],
      ['client_encoding', 'UTF8', (found) => found === 'UTF8'],
    ];
    const [found = {}] = await postgres
      .rows<Record<string, string>>(`select ${wanted.map(([name]) => `current_setting('${name}') as "${name}"`)}`)
      .catch((error: unknown) => postgres.close().then(() => Promise.reject(error)));
    const settings = wanted
      .filter(([name, , isEnough]) => !isEnough(found[name] ?? ''))
      .map(([name, value]) => `set local ${name} = ${literal(value)}`);
    return { postgres, opening: ['begin read only', ...settings], usedAt: 0 };
  }

  async #closeUnusedSince(time: number): Promise<void> {
    const unused = this.#idle.splice(0, this.#idle.filter(({ usedAt }) => usedAt < time).length);
    await Promise.all(unused.map(({ postgres }) => postgres.close()));
  }
}
