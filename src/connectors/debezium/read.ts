import { isUtf8 } from 'node:buffer';
import { DataError } from '../../engine/errors.js';
import { lineBlocks } from '../../engine/json/survey.js';
import { distinctNames } from '../../engine/names.js';
import type { Relation, SourceTable } from '../../engine/relation.js';
import { placed, type ReadRequest, setAside } from '../files/options.js';
import { bytesOf, type SourceFile } from '../files/source.js';
import { changeOf } from './message.js';
import { TableChanges } from './table.js';

export interface DebeziumOptions extends Pick<ReadRequest, 'reject'> {
  /** The key's columns, for messages that come without a key. */
  key?: readonly string[];
  /** Whether to take a table, given the names that it has at its source. All are taken unless set. */
  wanted?(schema: string, table: string): boolean;
  /** Taken off the start of each schema's name. */
  trimSchemaPrefix?: string;
  /** Put before each schema's name, after any data origin has been split off. */
  addSchemaPrefix?: string;
  /** Whether a FOLIO module's schema is shortened, as `mod_users_storage` to `users`. True unless set. */
  trimModuleNames?: boolean;
}

export function sourceTable(schema: string, table: string, options: DebeziumOptions): SourceTable {
  const { trimSchemaPrefix = '', addSchemaPrefix, trimModuleNames = true } = options;
  const bare = (schema.startsWith(trimSchemaPrefix) && schema.slice(trimSchemaPrefix.length)) || schema;
  const isModule = trimModuleNames && /(^|_)mod_./.test(bare);
  const trimmed = isModule
    ? bare
        .replace(/^mod_/, '')
        .replace(/(?<=.)_storage$/, '')
        .replace('_mod_', '_')
    : bare;
  return { schema: trimmed, table, schemaPrefix: addSchemaPrefix };
}

/**
 * The changes in files of Debezium messages, one on a line, by table. Tables of one name in several schemas are called
 * `SCHEMA_TABLE`.
 */
export async function readDebezium(
  files: readonly SourceFile[],
  options: DebeziumOptions = {},
): Promise<Map<string, Relation>> {
  const tables = new Map<string, TableChanges>();
  const take = (text: string, line: number): void => {
    const change = changeOf(text, options.key);
    if (!change || options.wanted?.(change.schema, change.table) === false) return;
    const id = JSON.stringify([change.schema, change.table]);
    if (!tables.has(id)) tables.set(id, new TableChanges(sourceTable(change.schema, change.table, options)));
    tables.get(id)?.add(change, line);
  };
  for (const file of files) {
    await eachLine(file, options, take, async () => {
      for (const table of tables.values()) await table.flush();
    });
  }
  const sources = [...tables.values()].map(({ source }) => source);
  const wish = (id: string): string => {
    const { schema, table } = (tables.get(id) as TableChanges).source;
    return sources.filter((other) => other.table === table).length > 1 ? `${schema}_${table}` : table;
  };
  const names = distinctNames(tables.keys(), { clean: wish });
  const outputs = new Map<string, Relation>();
  const label = files.map((file) => file.label).join(', ');
  for (const [id, table] of tables) outputs.set(names.get(id) as string, await table.relation(label));
  return outputs;
}

async function eachLine(
  file: SourceFile,
  options: DebeziumOptions,
  take: (text: string, line: number) => void,
  afterBlock: () => Promise<void>,
): Promise<void> {
  let line = 0;
  try {
    for await (const block of lineBlocks(bytesOf(file))) {
      for (let start = 0, end = 0; start < block.length; start = end) {
        end = block.indexOf(10, start) + 1;
        const record = block.toString('utf8', start, end).trim();
        line++;
        try {
          if (!isUtf8(block.subarray(start, end))) throw new DataError('the text is not UTF-8');
          if (record) take(record, line);
        } catch (error) {
          if (!(error instanceof DataError)) throw error;
          setAside(options, file, { line, cause: error.message, record }, 'Mend the message');
        }
      }
      await afterBlock();
    }
  } catch (error) {
    throw placed(error, file, line + 1);
  }
}
