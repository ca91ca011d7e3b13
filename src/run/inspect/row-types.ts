import type { Column, Relation } from '../../engine/frame/relation.js';
import { capacityOf, isFloat, isNested } from '../../engine/types/rules.js';
import { folded } from '../../support/names.js';
import { ANY_NUMBER, tableLabel } from '../../warehouse/interface.js';
import { storesTable } from '../graph/action.js';
import { entriesOf } from '../graph/output.js';
import type { InputName, Pipeline, Step } from '../graph/pipeline.js';
import { inputLabel } from '../graph/pipeline.js';
import { storedTable } from '../graph/walk.js';
import { bindPipeline } from './infer-schemas.js';

/** The TypeScript declarations of a project's rows. */

/** A JavaScript number holds every decimal of this many digits. */
const SAFE_DIGITS = 15;

function valueType({ type, untyped }: Column): string {
  const capacity = capacityOf(type);
  if (untyped || type === 'JSON' || isNested(type)) return 'unknown';
  if (type === ANY_NUMBER) return 'number | bigint | ExactNumber';
  if (capacity && capacity.digits + capacity.scale > SAFE_DIGITS)
    return capacity.scale > 0 ? 'number | bigint | ExactNumber' : 'number | bigint';
  if (capacity || isFloat(type)) return 'number';
  return { BOOLEAN: 'boolean', BLOB: 'Buffer' }[type] ?? 'string';
}

/** Only a `not_null` check rules a null out. */
function rowType({ columns }: Relation, { expect }: Step): string[] {
  const present = new Set(expect?.notNull?.map(folded));
  return columns.map((column) => {
    const type = valueType(column);
    return `${JSON.stringify(column.name)}: ${type}${type === 'unknown' || present.has(folded(column.name)) ? '' : ' | null'};`;
  });
}

const block = (opening: string, lines: readonly string[], closing = '}'): string[] => [
  `${opening} {`,
  ...lines.map((line) => `  ${line}`),
  closing,
];

/** `unknown` lists the steps whose columns cannot be worked out, and why. */
export async function declareRowTypes(pipeline: Pipeline): Promise<{ text: string; unknown: [string, string][] }> {
  const { steps: bound } = await bindPipeline(pipeline);
  const types = new Map<string, string[]>();
  const unknown: [string, string][] = [];
  for (const step of [...pipeline.steps.values()].filter(({ action }) => action.role !== 'sink')) {
    const { output, error, note = '' } = bound.get(step.name) ?? {};
    if (!output) unknown.push([step.name, error?.message ?? note]);
    for (const [part, relation] of entriesOf(output)) {
      // A load checks what it is given, but its table may hold older rows too.
      const checked = step.action.role === 'load' ? { ...step, expect: undefined } : step;
      types.set(
        storesTable(step.action) ? `${part}` : inputLabel({ step: step.name, output: part }),
        rowType(relation, checked),
      );
    }
  }
  const frameOf = (input: InputName): string => {
    const table = storedTable(pipeline, input);
    const name = table ? tableLabel(table) : inputLabel(input);
    return types.has(name) ? `Frame<Rows[${JSON.stringify(name)}]>` : 'Frame';
  };
  const inputs = [...pipeline.steps.values()]
    .filter(({ traits, from }) => traits?.callsCode && from.length > 0)
    .map(({ name, from }) => `${JSON.stringify(name)}: [${from.map(frameOf).join(', ')}];`);
  const lines = [
    '// Written by rowsmith types. Check it in, and do not edit it.',
    'import type { ExactNumber, Frame } from "rowsmith";',
    '',
    ...block('declare module "rowsmith"', [
      ...block(
        'interface Rows',
        [...types].flatMap(([name, fields]) => block(`${JSON.stringify(name)}:`, fields, '};')),
      ),
      ...block('interface StepInputs', inputs),
    ]),
  ];
  return { text: `${lines.join('\n')}\n`, unknown };
}
