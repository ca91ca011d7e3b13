import { DataError } from '../../support/errors.js';
import { fieldsOf, isEnvelope, isObject, type Json, type Message, objectOf } from './envelope.js';
import type { FieldSchema } from './types.js';

/** What a message's value says, whether it is a change event or a row that `ExtractNewRecordState` has flattened. */

export interface Event {
  op: unknown;
  before?: unknown;
  after?: unknown;
  source: Json;
  /** The row's. */
  fields?: FieldSchema[];
}

/** Each kind of message that changes no row: a member that marks it, and all the others that it may have. */
const NOTICES: [mark: string, ...others: string[]][] = [
  ['ts_ms'],
  ['ddl', 'source', 'position', 'ts_ms', 'databaseName', 'schemaName', 'tableChanges'],
];
const TRANSACTION_MEMBERS = ['status', 'id', 'event_count', 'data_collections', 'ts_ms'];

/** A heartbeat, a transaction's boundary, a change of schema or a message from `pg_logical_emit_message`. */
function isNotice(payload: Json, key: Json): boolean {
  const names = Object.keys(payload);
  if (payload.op === 'm' && (names.length === 1 || isObject(payload.source))) return true;
  if ((payload.status === 'BEGIN' || payload.status === 'END') && 'event_count' in payload)
    return names.every((name) => TRANSACTION_MEMBERS.includes(name));
  // Unlike a notice, a row holds its own key.
  const isRow = Object.keys(key).some((name) => name !== 'databaseName' && name in payload);
  return !isRow && NOTICES.some((members) => members[0] in payload && names.every((name) => members.includes(name)));
}

/** Debezium names a topic `prefix.schema.table`, or `prefix.database.schema.table`. */
export function tableOfTopic(topic = ''): { schema?: string; table?: string } {
  const parts = topic.split('.');
  return parts.length < 3 ? {} : { schema: parts.at(-2), table: parts.at(-1) };
}

/** Undefined for a notice. */
export function eventOf(message: Message): Event | undefined {
  const { payload, fields } = message.value;
  if (!isObject(payload)) throw notAnEvent();
  if (payload.op === 'm' || !isEnvelope(payload))
    return isNotice(payload, objectOf(message.key.payload)) ? undefined : flattened(payload, message);
  const source = objectOf(payload.source);
  const row = fields?.find(({ field }) => field === 'after') ?? fields?.find(({ field }) => field === 'before');
  return {
    op: payload.op,
    before: payload.before,
    after: payload.after,
    source: typeof source.ts_ms === 'number' ? source : { ...source, ts_ms: source.ts_ms ?? payload.ts_ms },
    fields: fieldsOf(row),
  };
}

const notAnEvent = (): DataError =>
  new DataError('not a Debezium change event, nor a flattened row whose topic or __table names its table');

/** The members that `add.fields` and the handling of deletes add, and that say what an envelope would. */
const ADDED = /^__(op|deleted|(source_)?(name|db|schema|table|ts_ms))$/;

function flattened(payload: Json, { value, topic, timestamp }: Message): Event {
  const added = (name: string): unknown => payload[`__source_${name}`] ?? payload[`__${name}`];
  const named = tableOfTopic(topic);
  const source = {
    name: added('name'),
    db: added('db'),
    schema: added('schema') ?? named.schema,
    table: added('table') ?? named.table,
    ts_ms: added('ts_ms') ?? timestamp,
  };
  if (source.table === undefined) throw notAnEvent();
  const row = Object.fromEntries(Object.entries(payload).filter(([name]) => !ADDED.test(name)));
  const fields = value.fields?.filter(({ field = '' }) => !ADDED.test(field));
  const isDelete = String(payload.__deleted) === 'true' || payload.__op === 'd';
  return isDelete ? { op: 'd', before: row, source, fields } : { op: 'c', after: row, source, fields };
}
