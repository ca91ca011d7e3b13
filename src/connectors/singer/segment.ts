import { appendFileSync, truncateSync, writeFileSync } from 'node:fs';
import { scratchPath } from '../../engine/duckdb/scratch.js';
import { type Relation, selectAs } from '../../engine/frame/relation.js';
import { jsonRelation } from '../../engine/json/columns.js';
import { JsonSurvey } from '../../engine/json/infer.js';
import { isNumeric, TEXT, typeLabel } from '../../engine/types/rules.js';
import { warn } from '../../support/scope.js';
import { checkedProperties, columnType, type JsonSchema, settledType } from './schema.js';

/** A stream's records under one schema and version. They go to a file as they came, and DuckDB reads them from there. */
export class Segment {
  readonly schema: JsonSchema;
  readonly version: string | undefined;
  readonly survey: JsonSurvey;
  readonly #path = scratchPath('.jsonl');
  #unwritten: string[] = [];
  #bytes = 0;
  #marked = { bytes: 0, records: 0 };

  constructor(schema: JsonSchema, version: string | undefined) {
    this.schema = schema;
    this.version = version;
    this.survey = new JsonSurvey({ declared: checkedProperties(schema) });
    writeFileSync(this.#path, '');
  }

  /** Takes a record that the survey has counted, as UTF-8 bytes in a Latin-1 string. */
  add(record: string): void {
    this.#unwritten.push(record);
    this.#bytes += record.length + 1;
    if (record.length >= this.survey.longestLine) this.survey.longestLine = record.length + 1;
  }

  flush(): void {
    if (this.#unwritten.length > 0) appendFileSync(this.#path, `${this.#unwritten.join('\n')}\n`, 'latin1');
    this.#unwritten = [];
  }

  /** Notes that a state covers the records so far. */
  mark(): void {
    this.#marked = { bytes: this.#bytes, records: this.survey.records };
  }

  /** Forgets the records that no state covers. */
  rewind(): void {
    this.flush();
    truncateSync(this.#path, this.#marked.bytes);
    this.survey.records = this.#marked.records;
  }

  /** The schema's columns in its order, then any others that records have. */
  relation(): Relation {
    this.flush();
    const promised = new Map(
      Object.entries(this.schema.properties ?? {}).map(([name, schema]) => [name, columnType(schema)]),
    );
    const types = new Map<string, string>();
    for (const [name, type] of promised) {
      if (type === 'JSON' || (type === TEXT && !this.survey.shape.members?.get(name)?.isNested)) types.set(name, type);
    }
    const found = jsonRelation([{ path: this.#path }], this.survey, {
      times: false,
      types,
      keys: [...promised.keys()],
    });
    for (const [name, profile] of this.survey.declared) {
      if (profile.verdict().type === TEXT)
        warn(
          `column "${name}" is read as text, because ${typeLabel(profile.declared ?? TEXT)} cannot hold all its values`,
        );
    }
    const columns = found.columns.map((column) => {
      const promise = promised.get(column.spelling ?? column.name);
      const type = settledType(promise, column);
      const isKept = promise === 'BOOLEAN' ? type === promise : isNumeric(type);
      const seen = this.survey.shape.members?.get(column.spelling ?? column.name);
      const isTold = this.survey.declared.has(column.name) || (type === TEXT && (seen?.numbers || seen?.hasBooleans));
      if (!isKept && !isTold && ['BIGINT', 'DECIMAL', 'BOOLEAN'].includes(promise ?? ''))
        warn(`column "${column.name}" is read as ${typeLabel(type)}, because its values do not fit the tap's schema`);
      return { ...column, type };
    });
    return { ...found, sql: selectAs(found, columns), columns };
  }
}
