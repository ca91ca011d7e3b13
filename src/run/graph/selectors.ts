import { ConfigError } from '../../support/errors.js';
import { escapeRegExp, suggest } from '../../support/messages.js';
import { tableLabel } from '../../warehouse/interface.js';
import { storesTable } from './action.js';
import type { InputName } from './pipeline.js';
import { type Pipeline, parentsOf, reach, type Step, stepNamed } from './pipeline.js';

export interface Selection {
  /** As in dbt: `x`, `+x`, `x+`, `2+x`, `stg_*`, `tag:daily`. A space means or, and a comma means and. */
  select?: readonly string[];
  exclude?: readonly string[];
}

/** The steps to run: those chosen, and those whose rows they need. Tables in the warehouse are read as they stand. */
export function selectSteps(pipeline: Pipeline, { select = [], exclude = [] }: Selection): Set<string> {
  const excluded = matching(pipeline, exclude);
  const chosen = [...(select.length > 0 ? matching(pipeline, select) : pipeline.steps.keys())].filter(
    (name) => !excluded.has(name),
  );
  if (chosen.length === 0) throw new ConfigError('the selection leaves no step to run');
  const { environment } = pipeline;
  if (environment) return new Set(chosen.filter((name) => environment.steps.has(name)));
  const inputsOf = ({ from, when }: Step): InputName[] => (when ? [...from, when] : from);
  return reach(chosen, (name) =>
    inputsOf(stepNamed(pipeline, name)).flatMap(({ step }) => {
      if (storesTable(stepNamed(pipeline, step).action)) return [];
      if (!excluded.has(step)) return [step];
      throw new ConfigError(`"${step}" is excluded, but "${name}" needs its rows`, {
        hint: `Exclude ${step}+ instead.`,
      });
    }),
  );
}

const TERM = /^(?:(\d*)\+)?(tag:)?(.*?)(?:\+(\d*))?$/s;

export function matching(pipeline: Pipeline, selectors: readonly string[]): Set<string> {
  // A model is named after its table, and so may have a space, a comma or a star in its name.
  const split = (text: string, separator: RegExp): string[] =>
    [text, TERM.exec(text)?.[3] ?? ''].some((name) => pipeline.steps.has(name)) ? [text] : text.trim().split(separator);
  const unions = selectors.flatMap((selector) => split(selector, /\s+/));
  return new Set(
    unions.flatMap((union) => {
      const [first = [], ...others] = split(union, /,/).map((term) => matchingTerm(pipeline, term));
      const names = [...first].filter((name) => others.every((other) => other.has(name)));
      if (names.length === 0)
        throw new ConfigError(`the selector "${union}" matches no step`, {
          hint: 'A comma means "and"; use a space for "or".',
        });
      return names;
    }),
  );
}

/** A model also goes by its table's name, and by that of the step that it is one of. */
function namesOf({ name, group, action }: Step): string[] {
  const table = action.role === 'model' ? (action.model.environment?.production ?? action.writes) : undefined;
  return [...new Set([name, group ?? name, table ? tableLabel(table) : name])];
}

/** The step that a user means by a name, and which of its outputs. */
export function findTarget(pipeline: Pipeline, text: string): InputName {
  const step =
    pipeline.steps.get(text) ??
    [...pipeline.steps.values()].find((one) => one.group !== text && namesOf(one).includes(text));
  const dot = text.indexOf('.');
  return step || dot < 0 ? { step: step?.name ?? text } : { step: text.slice(0, dot), output: text.slice(dot + 1) };
}

function matchingTerm(pipeline: Pipeline, term: string): Set<string> {
  const [, up, tag, pattern = '', down] = pipeline.steps.has(term)
    ? [term, undefined, undefined, term]
    : (TERM.exec(term) ?? []);
  const glob = new RegExp(
    `^${escapeRegExp(pattern.replace(/\*+/g, '*')).replaceAll('\\*', '.*').replaceAll('\\?', '.')}$`,
  );
  const steps = [...pipeline.steps.values()];
  const labels = (step: Step): string[] => (tag ? step.tags : namesOf(step));
  const isMeant = (label: string): boolean => (pipeline.steps.has(pattern) ? label === pattern : glob.test(label));
  const names = steps.filter((step) => labels(step).some(isMeant)).map((step) => step.name);
  if (names.length === 0) {
    throw new ConfigError(`the selector "${term}" matches no step`, {
      hint: suggest(pattern, new Set(steps.flatMap(labels))),
    });
  }
  const parents = (name: string): string[] => parentsOf(stepNamed(pipeline, name));
  const children = (name: string): string[] =>
    steps.filter((step) => parentsOf(step).includes(name)).map((step) => step.name);
  return new Set([...spread(names, up, parents), ...spread(names, down, children)]);
}

/** `depth` is undefined for none, and '' for no limit. */
function spread(names: string[], depth: string | undefined, next: (name: string) => string[]): Set<string> {
  if (depth === '') return reach(names, next);
  let found = new Set(names);
  for (let level = 0, size = 0; level < Number(depth ?? 0) && found.size > size; level++) {
    size = found.size;
    found = new Set([...found, ...[...found].flatMap(next)]);
  }
  return found;
}
