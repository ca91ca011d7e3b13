import { isUtf8 } from 'node:buffer';
import { DataError } from '../../support/errors.js';
import { SchemaRegistry, schemaIdOf } from '../debezium/avro.js';
import type { Collector } from '../debezium/collector.js';
import { JsonParts, type Message, type Part } from '../debezium/envelope.js';
import type { Replays } from '../debezium/replays.js';
import type { Partition } from './position.js';
import type { KafkaRecord } from './records.js';

/** Opens records as Debezium messages, in JSON or in Avro. */
export class MessageOpener {
  readonly #registry: SchemaRegistry | undefined;
  readonly #replays: Replays;
  readonly #json = new Map<string, { keys: JsonParts; values: JsonParts }>();

  constructor(schemaRegistry: string | undefined, replays: Replays) {
    this.#replays = replays;
    this.#registry = schemaRegistry === undefined ? undefined : new SchemaRegistry(schemaRegistry);
  }

  async addTo(collector: Collector, { id, topic }: Partition, records: readonly KafkaRecord[]): Promise<void> {
    const json = this.#json.get(topic) ?? { keys: new JsonParts(), values: new JsonParts() };
    this.#json.set(topic, json);
    for (const { key, value, offset, timestamp } of records) {
      for (const schemaId of this.#registry ? [schemaIdOf(key), schemaIdOf(value)] : [])
        if (schemaId !== undefined && !this.#registry?.has(schemaId)) await this.#registry?.fetch(schemaId);
      const open = (): Message | undefined => {
        const message = { key: this.#open(key, json.keys), value: this.#open(value, json.values), topic, timestamp };
        return this.#replays.isReplay(id, offset, message) ? undefined : message;
      };
      collector.add(open, { file: `${id} at offset ${offset}` }, () =>
        JSON.stringify({ topic, timestamp, key: shown(key), value: shown(value) }),
      );
    }
  }

  #open(bytes: Buffer, json: JsonParts): Part {
    if (bytes.length === 0) return { payload: null };
    const schemaId = schemaIdOf(bytes);
    if (schemaId === undefined) return json.open(bytes);
    if (!this.#registry) throw new DataError('it seems to be Avro, which needs schema_registry');
    return this.#registry.open(schemaId, bytes);
  }
}

const shown = (bytes: Buffer): string => bytes.toString(isUtf8(bytes) && bytes[0] !== 0 ? 'utf8' : 'base64');
