import type avsc from 'avsc';
import { AccessError, ConfigError, DataError, messageOf } from '../../support/errors.js';
import { type Login, readBody, statusOf, withHttpClient } from '../http/client.js';
import { parseHttpUrl } from '../http/location.js';
import { basicLogin } from '../http/logins.js';
import { withPeers } from '../shared/optional-packages.js';
import type { Part } from './envelope.js';
import type { FieldSchema } from './types.js';

/** Avro in Confluent's framing: a zero byte, the schema's id in four more, and the data. */

const HEADER_BYTES = 5;

export const schemaIdOf = (bytes: Buffer | null): number | undefined =>
  bytes && bytes.length >= HEADER_BYTES && bytes[0] === 0 ? bytes.readUInt32BE(1) : undefined;

interface AvroObject {
  type: AvroSchema;
  name?: string;
  fields?: { name: string; type: AvroSchema }[];
  items?: AvroSchema;
  'connect.name'?: string;
  'connect.type'?: string;
  'connect.parameters'?: FieldSchema['parameters'];
}
type AvroSchema = string | AvroObject | AvroSchema[];

const CONNECT_TYPES = new Map([
  ['int', 'int32'],
  ['long', 'int64'],
  ['record', 'struct'],
  ['enum', 'string'],
  ['fixed', 'bytes'],
]);

const shortName = (name: string): string => name.slice(name.lastIndexOf('.') + 1);

/** The schema that Connect's converter started from. `named` gathers the records that later fields refer to. */
function connectSchema(schema: AvroSchema, named: Map<string, FieldSchema>): FieldSchema {
  if (Array.isArray(schema)) return connectSchema(schema.find((choice) => choice !== 'null') ?? 'string', named);
  if (typeof schema === 'string') return named.get(shortName(schema)) ?? { type: CONNECT_TYPES.get(schema) ?? schema };
  const plain = connectSchema(schema.type, named);
  const own: FieldSchema = {
    ...plain,
    type: schema['connect.type'] ?? plain.type,
    name: schema['connect.name'] ?? plain.name,
    parameters: schema['connect.parameters'],
    items: schema.items ? connectSchema(schema.items, named) : undefined,
    fields: schema.fields?.map(({ name, type }) => ({ ...connectSchema(type, named), field: name })),
  };
  if (schema.name) named.set(shortName(schema.name), own);
  return own;
}

/** A value as Connect's JSON converter would have written it. */
function asJson(value: unknown): unknown {
  if (typeof value === 'bigint') return Number.isSafeInteger(Number(value)) ? Number(value) : value;
  if (typeof value === 'number') return Number.isFinite(value) ? value : String(value);
  if (typeof value !== 'object' || value === null) return value;
  if (Buffer.isBuffer(value)) return value.toString('base64');
  if (Array.isArray(value)) return value.map(asJson);
  return Object.fromEntries(Object.entries(value).map(([name, member]) => [name, asJson(member)]));
}

/** The library's own longs are doubles. */
const exactLong = (avro: typeof avsc): avsc.Type =>
  avro.types.LongType.__with({
    fromBuffer: (bytes: Buffer) => bytes.readBigInt64LE(),
    toBuffer: (value: bigint) => Buffer.from(new BigInt64Array([value]).buffer),
    fromJSON: BigInt,
    toJSON: Number,
    isValid: (value: unknown) => typeof value === 'bigint',
    compare: (left: bigint, right: bigint) => Math.sign(Number(left - right)),
  });

/** A schema registry with Confluent's HTTP interface. Its URL may hold a login. */
export class SchemaRegistry {
  readonly #url: URL;
  readonly #login: Login | undefined;
  /** Null for an id that the registry does not know. */
  readonly #schemas = new Map<number, { type: avsc.Type; fields?: FieldSchema[] } | null>();

  constructor(url: string) {
    const { url: bare, user, password } = parseHttpUrl(url.replace(/\/*$/, '/'));
    this.#url = bare;
    this.#login = user ? basicLogin(user, password) : undefined;
  }

  has(id: number): boolean {
    return this.#schemas.has(id);
  }

  async fetch(id: number): Promise<void> {
    const { default: avro } = await withPeers('Avro', ['avsc'], () => import('avsc'));
    const answer = await this.#get(new URL(`schemas/ids/${id}`, this.#url));
    if (answer === undefined) return void this.#schemas.set(id, null);
    try {
      // Reading needs no defaults, and the library cannot check one that is an exact long.
      const schema = JSON.parse((JSON.parse(answer) as { schema: string }).schema, (name, value) =>
        name === 'default' ? undefined : value,
      );
      const type = avro.Type.forSchema(schema, { registry: { long: exactLong(avro) }, wrapUnions: 'auto' });
      this.#schemas.set(id, { type, fields: connectSchema(schema, new Map()).fields });
    } catch (error) {
      throw new ConfigError(`schema ${id} of ${this.#url} cannot be read as Avro: ${messageOf(error)}`);
    }
  }

  /** The schema must have been fetched. */
  open(id: number, bytes: Buffer): Part {
    const schema = this.#schemas.get(id);
    if (!schema) throw new DataError(`the registry ${this.#url} has no schema ${id}`);
    try {
      return { payload: asJson(schema.type.fromBuffer(bytes.subarray(HEADER_BYTES))), fields: schema.fields };
    } catch {
      throw new DataError(`not valid Avro of schema ${id}`);
    }
  }

  /** The feed as a whole is retried, so a request is not. */
  #get(url: URL): Promise<string | undefined> {
    return withHttpClient({ origin: url.origin, login: this.#login, retry: { attempts: 1 } }, (client) =>
      client.fetch({ url, method: 'GET' }, readBody).then(String, (error: unknown) => {
        if (statusOf(error) === 404) return undefined;
        if (statusOf(error) === undefined || !(error instanceof AccessError)) throw error;
        throw new AccessError(`${this.#url} refused the login`, { hint: 'Write it as https://user:password@host.' });
      }),
    );
  }
}
