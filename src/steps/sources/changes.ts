import { resolve } from 'node:path';
import { z } from 'zod';
import { sourceAddress } from '../../connectors/databases/address.js';
import type { DebeziumOptions } from '../../connectors/debezium/collector.js';
import { findFiles } from '../../connectors/files/find.js';
import { matchingPaths } from '../../connectors/files/source.js';
import { checkNodeForKafka, parseKafkaUrl, SASL_MECHANISMS } from '../../connectors/kafka/client.js';
import { isPostgresUrl } from '../../connectors/postgres/url.js';
import { withPeers } from '../../connectors/shared/optional-packages.js';
import type { Relation } from '../../engine/frame/relation.js';
import { columnName, listOf, text } from '../../project/option-types.js';
import { type Action, NO_INPUTS } from '../../run/graph/action.js';
import { OptionError, type StepKind, type StepSite, stepKind } from '../../run/graph/step-kind.js';
import { hashOf } from '../../run/state/fingerprint.js';
import { listPositions } from '../../run/state/manage-positions.js';
import { refuseCopyingCopies } from '../shared/chosen-tables.js';
import { checkLostColumns } from '../shared/lost-columns.js';
import { rejecter, rejectOptions, withRejects } from '../shared/rejects.js';
import { withOwnMemory } from '../shared/schema-drift.js';
import { refuseRereading } from '../shared/standard-input.js';

const debeziumOptions = {
  key: listOf(columnName).optional().describe("The key's columns, for messages that come without a key."),
  schemaName: text
    .regex(/^([^{}]|\{(server|db|schema)\})+$/, 'only {server}, {db} and {schema} can stand in braces')
    .optional()
    .describe("Each schema's name, made of the source's {server}, {db} and {schema}."),
  trimSchemaPrefix: text.optional().describe("Taken off the start of each schema's name."),
  addSchemaPrefix: text.optional().describe("Put before each schema's name."),
  trimModuleNames: z
    .boolean()
    .optional()
    .describe('Shorten the names of FOLIO modules, so that mod_users_storage becomes users.'),
};

const kafkaOptions = {
  topics: listOf(text).optional().describe('Kafka topics, with * for any text; those named after tables unless set.'),
  tls: z
    .union([z.boolean(), z.object({ ca: text.optional(), cert: text.optional(), key: text.optional() })])
    .optional()
    .describe('Use TLS for Kafka: true, or { ca, cert, key } with the paths of PEM files.'),
  sasl: z
    .object({
      mechanism: z.enum(SASL_MECHANISMS).optional(),
      user: text,
      password: text,
    })
    .optional()
    .describe('The login for Kafka: { user, password }, and a mechanism, which is plain unless set.'),
  schemaRegistry: z
    .url({ protocol: /^https?$/ })
    .optional()
    .describe('The URL of the registry, for messages in Avro.'),
};

const options = z.object({
  changes: text.describe('A postgres:// or kafka:// URL; or a file of Debezium messages, a glob, or -.'),
  tables: listOf(text).optional().describe('The tables to take, as table or schema.table, with * for any text.'),
  except: listOf(text)
    .optional()
    .describe('The tables to leave out; for PostgreSQL, also generated columns as table.column.'),
  slot: z
    .string()
    .regex(/^[a-z_][a-z\d_]{0,62}$/, 'expected lower-case letters, digits and _')
    .optional()
    .describe('The name of the replication slot and the publication.'),
  ...kafkaOptions,
  ...debeziumOptions,
  ...rejectOptions,
});

export type ChangesOptions = z.output<typeof options>;

/** A connection that drops, or a slot that a killed run still holds, is worth a short wait. */
const LIVE = { role: 'stream', isLive: true, inputs: NO_INPUTS, retry: { attempts: 5, delay: 500 } } as const;

/** A step's options, with what `trim_module_names` stands for. */
type Settings = ChangesOptions & Pick<DebeziumOptions, 'renameSchema'>;

const NAME = 'changes';

/** For the commands that look after such steps. */
export const isChangesStep = ({ kind }: { kind: string }): boolean => kind === NAME;

export const changes = (shortModuleName: (schema: string) => string): StepKind<typeof options> =>
  stepKind({
    name: NAME,
    options,
    prepare(given, site) {
      const [isPostgres, isKafka] = [isPostgresUrl(given.changes), /^kafka:/i.test(given.changes)];
      const foreign = [
        ...(isPostgres ? Object.keys(debeziumOptions) : ['slot']),
        ...(isKafka ? [] : Object.keys(kafkaOptions)),
      ];
      const stray = foreign.find((key) => given[key as keyof ChangesOptions] !== undefined);
      if (stray) throw new OptionError([stray], 'this option does not apply to this kind of source');
      const settings = { ...given, renameSchema: given.trimModuleNames ? shortModuleName : undefined };
      return (isPostgres ? fromPostgres : isKafka ? fromKafka : fromFiles)(settings, site);
    },
  });

/** A slot serves one reader, so by default its name stands for this step and warehouse. The position then keeps it. */
export function slotName(
  given: ChangesOptions,
  step: string,
  owner: { directory: string; warehouse: string; variant?: string },
  committed: string | undefined,
): string {
  const stored = committed === undefined ? undefined : (JSON.parse(committed) as { slot?: string }).slot;
  return (
    stored ??
    given.slot ??
    `rowsmith_${step
      .toLowerCase()
      .replace(/[^a-z\d]/g, '_')
      .slice(0, 40)}_${hashOf([step, owner]).slice(0, 8)}`
  );
}

function fedBy(feed: string, output: ReadonlyMap<string, Relation>): Map<string, Relation> {
  return new Map(
    [...output].map(([name, table]) => [name, { ...table, source: table.source && { ...table.source, feed } }]),
  );
}

function fromPostgres(given: ChangesOptions, { name, directory }: StepSite): Action {
  const { changes: url, except } = given;
  if (!given.tables?.length) throw new OptionError(['changes'], 'name the tables to follow with tables');
  const tables = { tables: given.tables, except };
  return {
    ...LIVE,
    source: async () => ({ location: sourceAddress(url) }),
    async *batches({ position, committed, variant, whole, follow = false, isPreview }, context) {
      const { warehouse, fullRefresh } = context;
      refuseCopyingCopies(url, tables.tables, context);
      const [rejects, remembering] = [rejecter(context, given), withOwnMemory(context)];
      const { previewTables, replicate } = await import('../../connectors/postgres/replication/feed.js');
      if (isPreview) return yield { output: await previewTables(url, tables) };
      const slot = slotName(given, name, { directory, warehouse: warehouse.label, variant }, committed);
      for await (const batch of replicate({
        url,
        tables,
        slot,
        ownsSlot: given.slot === undefined || fullRefresh,
        whole,
        follow,
        position: position && JSON.parse(position),
        reject: rejects.reject,
        isStored: async (first) =>
          (await listPositions(warehouse)).some(({ value }) => value === JSON.stringify(first)),
      })) {
        rejects.warn();
        await checkLostColumns(batch.output, remembering);
        yield { ...batch, output: fedBy(name, batch.output), position: JSON.stringify(batch.position) };
      }
    },
  };
}

async function decodingOf({ tables = ['*'], except = [], ...given }: Settings): Promise<DebeziumOptions> {
  const { default: picomatch } = await import('picomatch');
  const matcher = (patterns: string[]): NonNullable<DebeziumOptions['wanted']> => {
    // A star spans dots, so only a pattern of three parts is tried with the database's name.
    const [matches, matchesInFull] = [patterns, patterns.filter((name) => name.split('.').length > 2)].map((some) =>
      picomatch(some),
    );
    return ({ db, schema, table }) =>
      patterns.includes('*') ||
      Boolean(matches?.(table) || matches?.(`${schema}.${table}`) || matchesInFull?.(`${db}.${schema}.${table}`));
  };
  const [isChosen, isExcepted] = [matcher(tables), matcher(except)];
  return { ...given, wanted: (address) => isChosen(address) && !isExcepted(address) };
}

function fromKafka(given: Settings, { name, directory }: StepSite): Action {
  const { changes: url, sasl, schemaRegistry } = given;
  const named = [...parseKafkaUrl(url).topics, ...(given.topics ?? [])];
  const topics = named.length > 0 ? named : given.tables?.flatMap((table) => [table, `*.${table}`]);
  if (!topics?.length) throw new OptionError(['changes'], 'name the topics to read with topics');
  const tls =
    typeof given.tls === 'object'
      ? Object.fromEntries(Object.entries(given.tls).map(([name, path]) => [name, path && resolve(directory, path)]))
      : given.tls;
  return {
    ...LIVE,
    source: async () => ({ location: `kafka://${parseKafkaUrl(url).brokers.sort().join(',')}` }),
    async *batches({ position, whole, follow = false }, context) {
      checkNodeForKafka();
      const { consume } = await withPeers(
        'Kafka',
        ['@platformatic/kafka'],
        () => import('../../connectors/kafka/feed.js'),
      );
      const rejects = rejecter(context, given);
      const decoding = { ...(await decodingOf(given)), reject: rejects.reject };
      const remembering = withOwnMemory(context);
      const start = position ? JSON.parse(position) : { offsets: {}, names: {} };
      for await (const batch of consume({
        url,
        tls,
        sasl,
        topics,
        schemaRegistry,
        decoding,
        whole,
        follow,
        position: start,
        acceptsExpired: context.force || context.fullRefresh,
      })) {
        rejects.warn();
        await checkLostColumns(batch.output, remembering);
        yield { ...batch, output: fedBy(name, batch.output), position: JSON.stringify(batch.position) };
      }
    },
  };
}

function fromFiles(given: Settings, site: StepSite): Action {
  const pattern = given.changes;
  return {
    role: 'compute',
    lazy: false,
    isSafeToPlan: pattern !== '-' && !pattern.includes('://'),
    inputs: NO_INPUTS,
    files: () => (pattern === '-' ? [] : matchingPaths(pattern, site.directory)),
    async run(_, context) {
      refuseRereading(pattern, context);
      const { readDebezium } = await import('../../connectors/debezium/read.js');
      const [files, decoding] = [await findFiles(pattern), await decodingOf(given)];
      const output = await withRejects(context, given, (reject) => readDebezium(files, { ...decoding, reject }));
      // Files may be loaded in any order, so what an earlier run saw says nothing of this one.
      await checkLostColumns(output, { ...context, recall: async () => undefined, remember() {} });
      return fedBy(site.name, output);
    },
  };
}
