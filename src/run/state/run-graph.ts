import { typeLabel } from '../../engine/types/rules.js';
import { redact } from '../../support/secrets.js';
import type { Output } from '../graph/output.js';
import { entriesOf } from '../graph/output.js';
import type { Pipeline, Step } from '../graph/pipeline.js';
import { parentsOf } from '../graph/pipeline.js';

/** The steps as a run had them. It is kept with the run, since the project's files may change. */

export interface OutputShape {
  /** Set on each of several outputs. */
  name?: string;
  columns: { name: string; type?: string }[];
}

export interface GraphStep {
  name: string;
  kind: string;
  role: string;
  parents: string[];
  description?: string;
  /** As its user wrote it. */
  text?: string;
  checks: string[];
  outputs: OutputShape[];
}

function checkLabels({ warn, ...own }: NonNullable<Step['expect']>, prefix = ''): string[] {
  const labels = Object.entries(own).flatMap(([key, value]) =>
    value === undefined
      ? []
      : `${prefix}${key.replace(/[A-Z]/, (letter) => `_${letter.toLowerCase()}`)}: ${redact(JSON.stringify(value))}`,
  );
  return [...labels, ...(warn ? checkLabels(warn, 'warn ') : [])];
}

export function graphOf({ steps }: Pipeline): GraphStep[] {
  return [...steps.values()].map((step) => {
    const { name, kind, action, description, expect } = step;
    const text = action.text ?? (action.role === 'model' ? action.model.query.text : undefined);
    return {
      name,
      kind,
      role: action.role,
      parents: parentsOf(step),
      description: description && redact(description),
      text: text && redact(text),
      checks: checkLabels(expect ?? {}),
      outputs: [],
    };
  });
}

export const shapeOf = (
  columns: readonly { name: string; type: string; nativeType?: string }[],
  name?: string,
): OutputShape => ({
  name,
  columns: columns.map((column) => ({ name: column.name, type: typeLabel(column.nativeType ?? column.type) })),
});

export const shapesOf = (output: Output): OutputShape[] =>
  entriesOf(output).map(([name, { columns }]) => shapeOf(columns, name));
