import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { ident } from '../../engine/sql/quote.js';
import { ConfigError } from '../../support/errors.js';
import { fullQuery } from './full-query.js';
import type { DbtNode, Manifest } from './manifest.js';
import { COMPILE_HINT, readManifest } from './manifest.js';
import type { Checks } from './tests.js';
import { addByKey, hasNoThreshold } from './tests.js';

/** Turns a compiled dbt project into the files of a Rowsmith one. */

export interface Conversion {
  files: Map<string, string | Buffer>;
  /** What was not carried over, or not as it was. */
  notes: string[];
}

/** The settings of a model or seed that have no counterpart. */
const LOST_SETTINGS = ['pre-hook', 'post-hook', 'grants', 'sql_header'];

const SEED_TYPES: [RegExp, string][] = [
  [/^(var)?char|^character|^text$|^string$/, 'text'],
  [/^(int|int4|integer)$/, 'integer'],
  [/^(float8?|double( precision)?)$/, 'double'],
  [/^bool(ean)?$/, 'boolean'],
  [/^(numeric|decimal)(\(\d+, ?\d+\))?$/, 'decimal$2'],
  [/^(smallint|bigint|date|time|timestamp|timestamptz|uuid|json)$/, '$1'],
];

const tableOf = (node: DbtNode): string => `${node.schema}.${node.alias ?? node.name}`;
const safeName = (name: string): string => name.replace(/[^\p{L}\p{N}_-]/gu, '_').replace(/^(?!\p{L})/u, 'x');
const isEmpty = (value: unknown): boolean => !value || (typeof value === 'object' && Object.keys(value).length === 0);
const withoutEmpty = (keys: object): object =>
  Object.fromEntries(Object.entries(keys).filter(([, value]) => !isEmpty(value)));
/** `${` would be read as a reference to the environment. */
const yamlOf = (keys: object): string => stringify(keys, { lineWidth: 0 }).replaceAll('${', () => '$${');

export function convertDbtProject(project: string): Conversion {
  return new Converter(project, readManifest(project)).convert();
}

class Converter {
  readonly #project: string;
  readonly #manifest: Manifest;
  readonly #result: Conversion = { files: new Map(), notes: [] };
  /** The models and seeds that are carried over, by dbt's id. */
  readonly #kept = new Map<string, { node: DbtNode; sql?: string; expect: Checks; warn: Checks }>();
  /** Each table as dbt spells it, and without its database. */
  readonly #spellings = new Map<string, string>();

  constructor(project: string, manifest: Manifest) {
    this.#project = project;
    this.#manifest = manifest;
    const sources = Object.values(manifest.sources).map((source) => ({ ...source, alias: source.identifier }));
    for (const { relation_name: full, schema, alias } of [...Object.values(manifest.nodes), ...sources]) {
      if (!full || !schema || !alias || full.startsWith("'")) continue;
      const quoted = ident(schema, alias);
      this.#spellings.set(full, full.endsWith(quoted) ? quoted : full.split('.').slice(-2).join('.'));
    }
  }

  convert(): Conversion {
    const { nodes, metadata, sources } = this.#manifest;
    const all = Object.entries(nodes);
    for (const [id, node] of all) if (node.resource_type !== 'test') this.#keep(id, node);
    for (const [, node] of all) if (node.resource_type === 'test') this.#addTest(node);
    const steps: Record<string, object> = {};
    for (const { node, sql, expect, warn } of this.#kept.values()) {
      if (sql === undefined) Object.assign(steps, this.#seedSteps(node, { expect, warn }));
      else {
        this.#writeModel(node, sql, { expect, warn });
        steps.models = { models: 'models' };
      }
    }
    if (isEmpty(steps)) throw new ConfigError(`${this.#project} has no models or seeds that can be carried over`);

    for (const kind of ['exposures', 'metrics', 'semantic_models', 'unit_tests'] as const)
      for (const { name } of Object.values(this.#manifest[kind]))
        this.#note(name, `${kind.replace('_', ' ')} are not carried over`);
    for (const { schema, identifier } of Object.values(sources))
      this.#note(`${schema}.${identifier}`, 'a source, which is read as it stands; add a step that loads it');
    const adapter = metadata.adapter_type ?? 'unknown';
    if (!['duckdb', 'postgres'].includes(adapter))
      this.#note('every model', `its SQL is for ${adapter}, and was not translated`);
    const warehouse = adapter === 'postgres' ? `\${WAREHOUSE_URL}` : `\${WAREHOUSE_URL:-warehouse.duckdb}`;
    const top = stringify({ name: metadata.project_name ?? undefined, warehouse });
    this.#result.files.set(
      'rowsmith.yaml',
      `# yaml-language-server: $schema=.rowsmith/schema.json\n${top}\n${yamlOf({ steps })}`,
    );
    return this.#result;
  }

  #note(subject: string, text: string): void {
    this.#result.notes.push(`${subject}: ${text}`);
  }

  #sqlOf({ name, compiled_code: sql }: DbtNode, text = sql): string {
    if (typeof text !== 'string') throw new ConfigError(`${name} has not been compiled`, { hint: COMPILE_HINT });
    return [...this.#spellings].reduce((code, [full, short]) => code.replaceAll(full, () => short), text).trim();
  }

  #keep(id: string, node: DbtNode): void {
    const { resource_type: type, name, config, raw_code, compiled_code, relation_name } = node;
    const checks = { expect: {}, warn: {} };
    // An ephemeral model is compiled into those that read it.
    if (config.materialized === 'ephemeral') return;
    if (type === 'snapshot') return void this.#note(name, 'a snapshot; load its rows with mode: history instead');
    if (type !== 'model' && type !== 'seed')
      return void this.#note(name, `${type === 'operation' ? 'a hook' : `its kind, ${type},`} is not carried over`);
    if (node.language === 'python') return void this.#note(name, 'a Python model; write it as a code step');
    for (const key of LOST_SETTINGS.filter((one) => !isEmpty(config[one])))
      this.#note(name, `its ${key} is not carried over`);
    if (type === 'seed') return void this.#kept.set(id, { node, ...checks });

    const isIncremental = config.materialized === 'incremental' && compiled_code;
    const sql = isIncremental ? fullQuery(raw_code ?? '', compiled_code, relation_name ?? '') : compiled_code;
    if (isIncremental && sql === undefined) {
      const isFirstRun = !compiled_code.includes(relation_name ?? '');
      if (!isFirstRun)
        throw new ConfigError(`${name} was compiled for an incremental run, and reads its own table`, {
          hint: COMPILE_HINT,
        });
      this.#note(
        name,
        'check that its SQL has nothing of is_incremental() left, as it has not after dbt compile --full-refresh',
      );
    }
    if (isIncremental) this.#note(name, 'now its full query, so rows that have left its inputs will leave it too');
    else if (!['table', 'view'].includes(`${config.materialized}`))
      this.#note(name, `a table, in place of ${config.materialized}`);
    this.#kept.set(id, { node, sql: this.#sqlOf(node, sql ?? compiled_code), ...checks });
  }

  #addTest(test: DbtNode): void {
    const read = test.depends_on?.nodes ?? [];
    const id = test.attached_node ?? read.findLast((one) => this.#kept.get(one)?.sql !== undefined) ?? '';
    const subject = this.#kept.get(id);
    if (!subject) return void this.#note(test.name, 'a test of something that no step builds');
    if (!hasNoThreshold(test)) return void this.#note(test.name, 'a test with a threshold; write it as an empty check');
    const checks = `${test.config.severity}`.toLowerCase() === 'warn' ? subject.warn : subject.expect;
    const otherId = read.find((one) => one !== id) ?? id;
    const [other, source] = [this.#manifest.nodes[otherId], this.#manifest.sources[otherId]];
    const related = other ? tableOf(other) : `${source?.schema}.${source?.identifier}`;
    if (other?.config.materialized !== 'ephemeral' && addByKey(checks, test, related)) return;
    if (subject.sql === undefined)
      return void this.#note(test.name, 'a test of a seed in SQL; write it as an empty check');
    checks.empty = [...(checks.empty ?? []), this.#sqlOf(test)];
  }

  #writeModel(node: DbtNode, sql: string, checks: { expect: Checks; warn: Checks }): void {
    const { config, description, tags } = node;
    const hasContract = (config.contract as { enforced?: boolean } | undefined)?.enforced;
    const columns = Object.entries(node.columns).map(([name, column]) => [
      name,
      hasContract ? withoutEmpty({ description: column.description, type: column.data_type }) : column.description,
    ]);
    const [schema, name] = [safeName(node.schema ?? ''), safeName(node.alias ?? node.name)];
    const indexes = (config.indexes ?? []) as { columns: string[]; unique?: boolean }[];
    const keys = withoutEmpty({
      into: `${schema}.${name}` !== tableOf(node) && tableOf(node),
      materialize: config.materialized === 'view' && 'view',
      description,
      tags,
      columns: withoutEmpty(Object.fromEntries(columns)),
      indexes: config.materialized !== 'view' && indexes.map(({ columns, unique }) => ({ columns, unique })),
      ...checks,
    });
    const yaml = yamlOf(keys);
    // A comment's own marks can be escaped only in JSON, which is YAML too.
    const safe = /\/\*|\*\//.test(yaml)
      ? `${JSON.stringify(keys, null, 2)
          .replaceAll('*', '\\u002a')
          .replaceAll('${', () => '$${')}\n`
      : yaml;
    this.#result.files.set(
      join('models', schema, `${name}.sql`),
      `${isEmpty(keys) ? '' : `/* ---\n${safe}--- */\n`}${sql}\n`,
    );
  }

  #seedSteps(node: DbtNode, checks: { expect: Checks; warn: Checks }): Record<string, object> {
    const { config, description, tags, package_name, original_file_path: path } = node;
    const isOwn = package_name === this.#manifest.metadata.project_name;
    const source = join(this.#project, ...(isOwn ? [] : ['dbt_packages', package_name]), path);
    if (!existsSync(source)) throw new ConfigError(`there is no seed ${source}`, { hint: COMPILE_HINT });
    const name = safeName(node.name);
    this.#result.files.set(join('seeds', `${name}.csv`), readFileSync(source));
    const types = Object.entries(config.column_types ?? {}).flatMap(([column, written]) => {
      const type = String(written).toLowerCase();
      const [pattern, ours = ''] = SEED_TYPES.find(([one]) => one.test(type)) ?? [];
      if (!pattern) this.#note(node.name, `the type ${type} of ${column} is not carried over`);
      return pattern ? [[column, ours.includes('$') ? type.replace(pattern, ours) : ours]] : [];
    });
    const delimiter = config.delimiter !== ',' && config.delimiter;
    return {
      [`read_${name}`]: withoutEmpty({ read: `seeds/${name}.csv`, delimiter, columns: Object.fromEntries(types) }),
      [`seed_${name}`]: withoutEmpty({ load: tableOf(node), from: `read_${name}`, description, tags, ...checks }),
    };
  }
}
