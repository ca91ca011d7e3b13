import { isMap } from '../../project/interpolate.js';
import { reach } from '../../run/graph/pipeline.js';
import type { Artifacts } from './artifacts.js';
import type { DbtNode } from './manifest.js';

/** Finds what dbt works out anew each time that it renders a node, by reading the Jinja and the macros that it calls. */

const SIGNS = {
  "a query's result": /\b(?:run_query|statement|adapter\s*\.\s*execute)\s*\(/,
  "the run's time": /\brun_started_at\b|\bmodules\s*\.\s*datetime\b[\s\S]*\.\s*(?:now|utcnow|today)\s*\(/,
  "the run's id": /\b(?:invocation_id|thread_id)\b/,
  'an environment variable': /\benv_var\s*\(/,
  'a random value': /\|\s*random\b/,
  "dbt's command": /\bflags\s*\.\s*WHICH\b|\binvocation_args_dict\b|\bselected_resources\b/,
};

export type RunValue = keyof typeof SIGNS;

/** dbt's own macros that ask only which tables and columns there are, which is for a deploy to change. */
const CATALOG_MACROS = /^macro\.dbt\.(?:get_columns_in_(?:relation|query)|get_column_schema_from_query)$/;

/** dbt counts these among a test's macros, although they run the test and add nothing to its SQL. */
const RUNNING_MACROS = /^macro\.dbt\.(?:statement|run_query)$/;

/** Only what is inside tags. Settings are left out, since they do not reach the SQL. */
function jinjaIn(source: string): string {
  const tags = source.match(/\{#.*?#\}|\{\{.*?\}\}|\{%.*?%\}/gs) ?? [];
  return tags.filter((tag) => !/^\{#|^\{\{-?\s*config\s*\(/.test(tag)).join('\n');
}

const signsIn = (code: string): RunValue[] =>
  (Object.keys(SIGNS) as RunValue[]).filter((value) => SIGNS[value].test(code));

interface Reading {
  values: RunValue[];
  /** The ids of the macros that it may call. */
  calls: string[];
}

export class RunValues {
  readonly #artifacts: Artifacts;
  readonly #idsByName = new Map<string, string[]>();
  readonly #macros = new Map<string, Reading>();
  /** The vars that `dbt_project.yml` gives as Jinja, which is rendered where they are used. */
  readonly #vars = new Map<string, string>();

  constructor(artifacts: Artifacts) {
    this.#artifacts = artifacts;
    for (const id of Object.keys(artifacts.manifest.macros)) {
      const name = id.slice(id.lastIndexOf('.') + 1);
      this.#idsByName.set(name, [...(this.#idsByName.get(name) ?? []), id]);
    }
    const addVars = (vars: unknown): void => {
      for (const [name, value] of Object.entries(isMap(vars) ? vars : {})) {
        this.#vars.set(name, (this.#vars.get(name) ?? '') + jinjaIn(JSON.stringify(value)));
        addVars(value);
      }
    };
    addVars(artifacts.settings.vars);
  }

  /** `source` stands in for the node's own Jinja. */
  of(node: DbtNode, source?: string): Set<RunValue> {
    const { nodes } = this.#artifacts.manifest;
    const testArguments = JSON.stringify([node.test_metadata?.kwargs, node.test_metadata && node.config.where]);
    const own = this.#read(`${source ?? node.raw_code ?? ''}\n${testArguments}`);
    const values = new Set(own.values);
    const listed = source === undefined ? node.depends_on.macros.filter((id) => !RUNNING_MACROS.test(id)) : [];
    for (const id of this.#reached([...own.calls, ...listed]))
      for (const value of this.#macro(id).values) values.add(value);
    // An ephemeral model is pasted into those that read it.
    for (const parent of node.depends_on.nodes.flatMap((id) => nodes[id] ?? []))
      if (parent.config.materialized === 'ephemeral') for (const value of this.of(parent)) values.add(value);
    return values;
  }

  /** Whether some Jinja calls `is_incremental()`, at any depth. */
  asksIfIncremental(source: string): boolean {
    return [...this.#reached(this.#read(source).calls)].some((id) => id.endsWith('.is_incremental'));
  }

  /** The text of the project's and its packages' macros that some Jinja may call. */
  macrosBehind(source: string): string[] {
    return [...this.#reached(this.#read(source).calls)]
      .filter((id) => !/^macro\.dbt(?:_postgres|_duckdb)?\./.test(id))
      .map((id) => this.#artifacts.manifest.macros[id]?.macro_sql ?? '');
  }

  #reached(ids: string[]): Set<string> {
    return reach(ids, (id) => this.#macro(id).calls);
  }

  #macro(id: string): Reading {
    const source = CATALOG_MACROS.test(id) ? '' : (this.#artifacts.manifest.macros[id]?.macro_sql ?? '');
    const reading = this.#macros.get(id) ?? this.#read(source);
    this.#macros.set(id, reading);
    return reading;
  }

  #read(source: string): Reading {
    const written = jinjaIn(source);
    const vars = [...written.matchAll(/\bvar\s*\(\s*\\?['"]([^'"\\]+)/g)].map(([, name = '']) => this.#vars.get(name));
    const code = [written, ...vars].join('\n');
    const named = (name: string): string[] => this.#idsByName.get(name) ?? [];
    const direct = [...code.matchAll(/(\bmacro\s+)?(?:\b(\w+)\s*\.\s*)?\b(\w+)\s*\(/g)].flatMap(
      ([, isDefinition, owner, name = '']) =>
        // The macros of dbt's adapters are called as dbt's own.
        named(name).filter((id) => !isDefinition && (!owner || owner === 'dbt' || id === `macro.${owner}.${name}`)),
    );
    const prefixes = ['default', this.#artifacts.manifest.metadata.adapter_type];
    const dispatched = [...code.matchAll(/\bdispatch\s*\(\s*(?:macro_name\s*=\s*)?['"](\w+)/g)].flatMap(([, name]) =>
      prefixes.flatMap((prefix) => named(`${prefix}__${name}`)),
    );
    return { values: signsIn(code), calls: [...direct, ...dispatched] };
  }
}
