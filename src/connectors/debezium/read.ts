import { isUtf8 } from 'node:buffer';
import type { Relation, SourceTable } from '../../engine/frame/relation.js';
import { lineBlocks } from '../../engine/json/infer.js';
import { DataError, type Place } from '../../support/errors.js';
import { distinctNames } from '../../support/names.js';
import { documentsAsLines } from '../files/json-documents.js';
import { placed, type ReadRequest, setAside } from '../files/options.js';
import { bytesOf, firstBytes, type SourceFile, spool, textOf } from '../files/source.js';
import { type Choice, changesOf } from './message.js';
import { TableChanges } from './table.js';

export interface DebeziumOptions extends Choice, Pick<ReadRequest, 'reject'> {
  /** Taken off the start of each schema's name. */
  trimSchemaPrefix?: string;
  /** Put before each schema's name, after any data origin has been split off. */
  addSchemaPrefix?: string;
  /** Whether a FOLIO module's schema is shortened, as `mod_users_storage` to `users`. True unless set. */
  trimModuleNames?: boolean;
}

/** A file of messages, one on a line. `placeOf` says where a line came from, if that is not the line itself. */
export interface MessageFile extends SourceFile {
  placeOf?(line: number): Place;
}

function sourceTable(schema: string, table: string, options: DebeziumOptions): SourceTable {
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
  files: readonly MessageFile[],
  options: DebeziumOptions = {},
): Promise<Map<string, Relation>> {
  const tables = new Map<string, TableChanges>();
  const take = (text: string, place: Place): void => {
    for (const change of changesOf(text, options)) {
      const id = JSON.stringify([change.schema, change.table]);
      if (!tables.has(id)) tables.set(id, new TableChanges(sourceTable(change.schema, change.table, options)));
      tables.get(id)?.add(change, place);
    }
  };
  for (const file of files) {
    await eachLine(await asLines(file), options, take, async () => {
      for (const table of tables.values()) await table.flush();
    });
  }
  const sources = [...tables.values()].map(({ source }) => source);
  const requested = (id: string): string => {
    const { schema, table } = (tables.get(id) as TableChanges).source;
    return sources.filter((other) => other.table === table).length > 1 ? `${schema}_${table}` : table;
  };
  const names = distinctNames(tables.keys(), { clean: requested });
  const outputs = new Map<string, Relation>();
  for (const [id, table] of tables) outputs.set(names.get(id) as string, await table.relation());
  return outputs;
}

/** PowerShell saves a program's output as UTF-16, and jq spreads each message over many lines. */
async function asLines(source: MessageFile): Promise<MessageFile> {
  const startOf = async (file: SourceFile): Promise<string> => (await firstBytes(file)).toString('latin1');
  const [mark] = /^(\xef\xbb\xbf|\xff\xfe|\xfe\xff)/.exec(await startOf(source)) ?? [];
  const file = mark ? await spool(textOf(source, mark.length === 3 ? 'utf-8' : 'utf-16'), source.label) : source;
  if (!/^\s*(\[|\{\s*\n)/.test(await startOf(file))) return file;
  const starts: number[] = [];
  const lines = await spool(documentsAsLines(file, starts), source.label);
  return { ...lines, placeOf: (line) => ({ file: source.label, line: starts[line - 1] }) };
}

async function eachLine(
  file: MessageFile,
  options: DebeziumOptions,
  take: (text: string, place: Place) => void,
  afterBlock: () => Promise<void>,
): Promise<void> {
  let line = 0;
  try {
    for await (const block of lineBlocks(bytesOf(file))) {
      for (let start = 0, end = 0; start < block.length; start = end) {
        end = block.indexOf(10, start) + 1;
        const record = block.toString('utf8', start, end).trim();
        line++;
        const place = file.placeOf?.(line) ?? { file: file.label, line };
        try {
          if (!isUtf8(block.subarray(start, end))) throw new DataError('the text is not UTF-8');
          if (record) take(record, place);
        } catch (error) {
          if (!(error instanceof DataError)) throw error;
          const misfit = { line: place.line ?? 0, cause: error.message, record };
          setAside(options, { label: place.file }, misfit, 'Mend the message');
        }
      }
      await afterBlock();
    }
  } catch (error) {
    throw placed(error, file, line + 1);
  }
}
