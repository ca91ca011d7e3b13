import { createWriteStream } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { shownPath } from '../../../connectors/files/source.js';
import type { Relation } from '../../../engine/frame/relation.js';
import { type Row, readRows } from '../../../engine/frame/rows.js';
import { stringifyJson } from '../../../engine/json/text.js';
import { writeAtomically } from '../../../support/atomic-file.js';
import { CodeError, ConfigError, messageOf } from '../../../support/errors.js';
import { excerpt, someOf } from '../../../support/messages.js';
import { warn } from '../../../support/scope.js';

/** Raw records through a TypeScript mapper. */

/** An asset, a plain entity, or null to leave the record out. */
export type Mapped =
  { typeName: string; toJSON(): object } | { typeName: string; attributes: object; [field: string]: unknown } | null;

/** The column in which each record carries its line in the raw file. */
export const LINE = '__line';

export interface Mapping {
  name: string;
  map(record: Row): Mapped | Promise<Mapped>;
  rawFile: string;
  connectionName: string | undefined;
  /** Whether records that map to one qualified name are overloads, and not a mistake. */
  hasOverloads: boolean;
}

interface Entity {
  attributes: { qualifiedName?: string; connectionName?: string };
}

type Pair = { record: Row; entity: Entity };

/** Returns how many entities were written. */
export async function mapRecords(records: Relation, mapping: Mapping, path: string): Promise<number> {
  const names = new Set<string | undefined>();
  const repeated = new Set<string>();
  let count = 0;
  async function* lines(): AsyncGenerator<string> {
    const batches = mappedBatches(records, mapping);
    for await (const pairs of mapping.hasOverloads ? withOverloadsApart(batches) : batches) {
      for (const { qualifiedName } of pairs.map(({ entity }) => entity.attributes)) {
        if (qualifiedName && names.has(qualifiedName)) repeated.add(qualifiedName);
        names.add(qualifiedName);
      }
      count += pairs.length;
      yield pairs.map(({ entity }) => `${stringifyJson(entity)}\n`).join('');
    }
  }
  await writeAtomically(path, (draft) => pipeline(lines, createWriteStream(draft)));
  if (repeated.size > 0) {
    warn(
      `${mapping.name} gave several records one qualified name: ${someOf([...repeated], 3)}. If names may hold /, join them with childName`,
    );
  }
  return count;
}

async function* mappedBatches(records: Relation, mapping: Mapping): AsyncGenerator<Pair[]> {
  for await (const rows of readRows(records)) {
    const pairs: Pair[] = [];
    for (const { [LINE]: line, ...record } of rows) {
      try {
        const mapped = await mapping.map(record);
        if (mapped !== null) pairs.push({ record, entity: entityOf(mapped, mapping.connectionName) });
      } catch (error) {
        if (error instanceof ConfigError) throw error;
        throw new CodeError(`${mapping.name} failed on ${recordLabel(record)}: ${messageOf(error)}`, {
          place: { file: shownPath(mapping.rawFile), line: Number(line) },
          cause: error,
        });
      }
    }
    yield pairs;
  }
}

function entityOf(mapped: Mapped | undefined, connectionName: string | undefined): Entity {
  const entity = (typeof mapped?.toJSON === 'function' ? mapped.toJSON() : mapped) as Partial<Entity> | undefined;
  if (typeof entity?.attributes !== 'object') {
    throw new Error('it must return an asset, an object with typeName and attributes, or null to leave the record out');
  }
  return {
    ...entity,
    attributes: { ...entity.attributes, connectionName: entity.attributes?.connectionName ?? connectionName },
  };
}

function recordLabel(record: Row): string {
  const texts = Object.entries(record).filter(([, value]) => typeof value === 'string');
  const naming = texts.filter(([key]) => /(name|schema|catalog)$/.test(key));
  const shown = (naming.length > 0 ? naming : texts).slice(0, 4).map(([key, value]) => `${key} ${excerpt(`${value}`)}`);
  return `the record with ${shown.join(', ') || 'no text'}`;
}

/**
 * Makes each duplicate qualified name unique with its signature, or else a number. Routines are few, so all are held in
 * memory.
 */
async function* withOverloadsApart(batches: AsyncIterable<Pair[]>): AsyncGenerator<Pair[]> {
  const byName = new Map<string | undefined, Pair[]>();
  for await (const pairs of batches) {
    for (const pair of pairs) {
      const { qualifiedName } = pair.entity.attributes;
      byName.set(qualifiedName, [...(byName.get(qualifiedName) ?? []), pair]);
    }
  }
  for (const [name, pairs] of byName) {
    if (name === undefined || pairs.length === 1) continue;
    pairs.sort((a, b) => (stringifyJson(a.record) < stringifyJson(b.record) ? -1 : 1));
    for (const [index, { record, entity }] of pairs.entries()) {
      const signature = record.identity_signature ?? record.argument_signature ?? `#${index + 1}`;
      entity.attributes.qualifiedName = name + `${signature}`.replaceAll('/', '%2F');
    }
  }
  yield [...byName.values()].flat();
}
