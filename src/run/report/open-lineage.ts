import { resolve } from 'node:path';
import { postJson } from '../../connectors/http/post-json.js';
import { environment } from '../../support/environment.js';
import { folded } from '../../support/names.js';
import { mapTexts, redact } from '../../support/secrets.js';
import { isUrl, openWarehouse } from '../../warehouse/open.js';
import { storesTable } from '../graph/action.js';
import type { Pipeline } from '../graph/pipeline.js';
import { stepsBehind, targetOf } from '../graph/pipeline.js';
import type { LineageNode } from '../inspect/column-graph.js';
import { ColumnGraph } from '../inspect/column-graph.js';
import type { PlannedOutput, PlannedStep } from '../inspect/plan.js';
import { planOf } from '../inspect/plan.js';
import { hashOf } from '../state/fingerprint.js';
import type { RunRecord } from '../state/run-record.js';

/** A run as OpenLineage events: one job for the run, and within it one for each step that stores a table. */

const SPEC = 'https://openlineage.io/spec';
const PRODUCER = 'https://www.npmjs.com/package/rowsmith';

interface Dataset {
  namespace: string;
  name: string;
}

const facet = (name: string, version: string, fields: object): object => ({
  _producer: PRODUCER,
  _schemaURL: `${SPEC}/facets/${version}/${name}.json#/$defs/${name}`,
  ...fields,
});

/** The specification wants a UUID, and a retry must give the same. */
const runIdOf = (...parts: string[]): string => hashOf(parts).replace(/^(.{8})(.{4}).(.{3}).(.{3})/, '$1-$2-4$3-8$4-');

const jobOf = (name: string): Dataset => ({ namespace: environment().OPENLINEAGE_NAMESPACE || 'rowsmith', name });

function event(eventType: string, eventTime: string | undefined, job: string, run: object, datasets = {}): object {
  return {
    eventType,
    eventTime,
    producer: PRODUCER,
    schemaURL: `${SPEC}/2-0-2/OpenLineage.json#/$defs/RunEvent`,
    job: jobOf(job),
    run,
    ...datasets,
  };
}

function send(events: readonly object[]): Promise<void> {
  const { OPENLINEAGE_URL: url = '', OPENLINEAGE_ENDPOINT: path, OPENLINEAGE_API_KEY: key } = environment();
  return postJson(
    `${url.replace(/\/+$/, '')}/${(path || 'api/v1/lineage').replace(/^\//, '')}`,
    mapTexts(events, redact),
    key ? { authorization: `Bearer ${key}` } : {},
  );
}

export const sendStart = (record: RunRecord): Promise<void> =>
  send([event('START', record.startedAt, record.pipeline, { runId: runIdOf(record.id) })]);

export async function sendEnd(pipeline: Pipeline, record: RunRecord): Promise<void> {
  const forecast = await planOf(pipeline, record.settings);
  const lineage = new ColumnGraph(forecast.steps);
  const stores = ({ role }: PlannedStep): boolean => role === 'load' || role === 'model';
  const tables = new Set(forecast.steps.filter(stores).flatMap(({ outputs }) => outputs.map(({ id }) => id)));
  for (const { action } of pipeline.steps.values())
    for (const { schema, name } of action.reads ?? []) tables.add(`${schema}.${name}`);
  const known = new Set([...tables].map(folded));
  const datasetOf = ({ source, step }: Pick<LineageNode, 'source' | 'step'>): Dataset => {
    if (known.has(folded(source))) return tableDataset(pipeline.warehouse, source);
    const { read: file } = (pipeline.steps.get(step ?? '')?.options ?? {}) as { read?: string };
    if (file === undefined || isUrl(file)) return jobOf(`${record.pipeline}.${source}`);
    return { namespace: 'file', name: resolve(pipeline.directory, file) };
  };
  /** The nearest tables, files and sources behind a column. */
  const rootsOf = ({ next }: LineageNode): LineageNode[] =>
    next.flatMap((node) => (known.has(folded(node.source)) || node.end === 'source' ? [node] : rootsOf(node)));

  const described = ({ id, columns }: PlannedOutput): { output: object; inputs: Dataset[] } => {
    const fields = lineage.columns
      .filter(({ source }) => source === id)
      .map((column) => lineage.trace(column, 'upstream'))
      .map(
        (node) =>
          [node.column, rootsOf(node).map((root) => ({ ...datasetOf(root), field: root.column ?? '' }))] as const,
      );
    const facets = {
      schema: facet('SchemaDatasetFacet', '1-1-1', { fields: columns.map(({ name, type }) => ({ name, type })) }),
      columnLineage: facet('ColumnLineageDatasetFacet', '1-2-0', {
        fields: Object.fromEntries(fields.map(([name, inputFields]) => [name, { inputFields }])),
      }),
    };
    return {
      output: { ...tableDataset(pipeline.warehouse, id), facets },
      inputs: fields.flatMap(([, roots]) => roots.map(({ namespace, name }) => ({ namespace, name }))),
    };
  };

  const sourcesOf = (load: string): Dataset[] =>
    stepsBehind(pipeline, load)
      .filter(({ from, action }) => from.length === 0 || storesTable(action))
      .map((step) => datasetOf({ source: storesTable(step.action) ? targetOf(step) : step.name, step: step.name }));

  const parent = { run: { runId: runIdOf(record.id) }, job: jobOf(record.pipeline) };
  const ofSteps = forecast.steps.filter(stores).flatMap(({ name, outputs }) => {
    const { status = 'skipped' } = record.steps[name] ?? {};
    if (status === 'skipped') return [];
    const parts = outputs.filter(({ columns }) => columns.length > 0).map(described);
    // A plan knows no columns behind a server, but the run knows what it read and wrote.
    const planned = new Set(outputs.flatMap(({ id, columns }) => (columns.length > 0 ? folded(id) : [])));
    for (const { table } of record.steps[name]?.tables ?? [])
      if (!planned.has(folded(table)))
        parts.push({ output: tableDataset(pipeline.warehouse, table), inputs: sourcesOf(name) });
    const read = (pipeline.steps.get(name)?.action.reads ?? []).map((table) =>
      tableDataset(pipeline.warehouse, `${table.schema}.${table.name}`),
    );
    const inputs = [
      ...new Map(
        [...read, ...parts.flatMap((part) => part.inputs)].map((input) => [JSON.stringify(input), input]),
      ).values(),
    ];
    const run = { runId: runIdOf(record.id, name), facets: { parent: facet('ParentRunFacet', '1-0-1', parent) } };
    const [job, datasets] = [`${record.pipeline}.${name}`, { inputs, outputs: parts.map(({ output }) => output) }];
    return [event('START', record.startedAt, job, run), event(endingOf(status), record.endedAt, job, run, datasets)];
  });
  await send([...ofSteps, event(endingOf(record.status), record.endedAt, record.pipeline, parent.run)]);
}

const endingOf = (status: string): string => ({ failed: 'FAIL', interrupted: 'ABORT' })[status] ?? 'COMPLETE';

function tableDataset(location: string, table: string): Dataset {
  if (!isUrl(location)) return { namespace: `duckdb://${location}`, name: table };
  const { hostname, port, pathname } = new URL(openWarehouse(location).label);
  return { namespace: `postgres://${hostname}:${port || 5432}`, name: `${pathname.slice(1)}.${table}` };
}
