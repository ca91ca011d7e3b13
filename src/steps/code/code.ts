import { normalize } from 'node:path';
import { z } from 'zod';
import { declaredProfiles, setAside } from '../../connectors/files/options.js';
import { Frame } from '../../engine/frame/frame.js';
import type { Relation } from '../../engine/frame/relation.js';
import { materialize } from '../../engine/frame/relation.js';
import { dateFormat } from '../../engine/inference/dates.js';
import { syntaxFault } from '../../engine/json/infer.js';
import { declaredType } from '../../engine/types/rules.js';
import { checkedBy, columnName, duration, listOf, text } from '../../project/option-types.js';
import type { Stream } from '../../run/graph/action.js';
import { type Action, NO_INPUTS } from '../../run/graph/action.js';
import { entriesOf, type Output, single } from '../../run/graph/output.js';
import type { RunContext } from '../../run/graph/run-context.js';
import { OptionError, type StepSite, stepKind } from '../../run/graph/step-kind.js';
import { mentionedVars } from '../../run/state/fingerprint.js';
import { ConfigError, TimeoutError } from '../../support/errors.js';
import { adjustScope, currentScope, pause } from '../../support/scope.js';
import { isSecretName } from '../../support/secrets.js';
import { rejectOptions, withRejects } from '../shared/rejects.js';
import { withLastColumns } from '../shared/schema-drift.js';
import { callUserCode, inputsOf, type OutputRules, outputOf } from './call.js';
import type { SourceFunction } from './define.js';
import { type Block, isBlock } from './define.js';
import { sourceBatches } from './source.js';

const DEFAULT_INTERVAL = 10_000;
const DEFAULT_DEADLINE = 3_600_000;

/** What a loader or a transformer may say of the rows that it returns. */
const rowOptions = {
  columns: z.record(z.string(), checkedBy(declaredType)).optional().describe('Declared types, by column.'),
  dateFormat: checkedBy(dateFormat).optional().describe('How the declared dates are written.'),
  decimal: z.enum(['.', ',']).optional().describe('The decimal mark of the declared numbers.'),
  key: listOf(columnName).optional().describe('The columns that identify a row, for a load to merge by.'),
  ...rejectOptions,
};

type Work = (...inputs: Frame[]) => unknown;

export const code = stepKind({
  name: 'code',
  traits: { callsCode: true },
  options: z.object({
    code: z
      .union([text, z.custom<Block>(isBlock, 'expected a file, or a function wrapped in transformer() or the like')])
      .describe('A .ts or .js file that exports a loader, source, transformer, exporter or sensor.'),
    interval: duration.optional().describe('How long a sensor waits between calls; 10s unless set.'),
    deadline: duration.optional().describe('How long a sensor waits in all; 1h unless set.'),
    ...rowOptions,
  }),
  async prepare(options, site): Promise<Action> {
    const { block, files } =
      typeof options.code === 'string' ? await importBlock(options.code, site) : { block: options.code, files: [] };
    const work = block as unknown as Work;
    const base = { inputs: inputsOf(block), files: () => files };
    const ofRows = Object.keys(rowOptions).find((key) => options[key as keyof typeof rowOptions] !== undefined);
    if (ofRows && ['sensor', 'exporter'].includes(block.rowsmithRole))
      throw new OptionError(
        [ofRows],
        `it describes the rows that code returns, and this ${block.rowsmithRole} returns none`,
      );
    if (block.rowsmithRole === 'sensor') {
      return {
        ...base,
        role: 'sink',
        isSensor: true,
        deliver: (inputs, context) => sense(work, inputs, context, options).then(() => ({})),
      };
    }
    const misplaced = (['interval', 'deadline'] as const).find((key) => options[key] !== undefined);
    if (misplaced)
      throw new OptionError([misplaced], `only a sensor has a ${misplaced}`, {
        hint: 'Use timeout to limit any step.',
      });
    if (block.rowsmithRole === 'exporter')
      return {
        ...base,
        role: 'sink',
        deliver: (inputs, context) => exportAll(work, inputs, context).then((rows) => ({ rows })),
      };
    const resultOf = (context: RunContext, inputs: readonly Relation[], call: () => unknown): Promise<Output> =>
      withRejects(context, options, (reject) => {
        const rules: OutputRules = {
          declared: declaredProfiles(options),
          key: options.key,
          onInvalid: (misfit) => setAside({ reject }, { label: site.name }, misfit),
        };
        return callUserCode(context, async () => outputOf(await call(), inputs, rules));
      });
    if (block.rowsmithRole === 'source') {
      const { columns, dateFormat: format, decimal } = options;
      const stream: Stream = {
        ...base,
        role: 'stream',
        inputs: NO_INPUTS,
        givesOnlyNewRows: true,
        // The code may be edited freely, so only its file tells one source from another.
        source: async () => ({ location: typeof options.code === 'string' ? normalize(options.code) : 'code' }),
        positionAt: (value) => (syntaxFault(value) ? JSON.stringify(value) : value),
        batches: (request, context) =>
          sourceBatches(
            block as unknown as SourceFunction<unknown>,
            request,
            context,
            { columns, format, decimal },
            async (rows) => single(await resultOf(context, [], () => rows)),
          ),
      };
      const named = await mentionedVars({ options, action: stream }, site.vars);
      return { ...stream, vars: { selecting: named.filter((name) => !isSecretName(name)), computing: [] } };
    }
    return {
      ...base,
      role: 'compute',
      lazy: false,
      isSafeToPlan: block.rowsmithRole === 'transformer' && work.length > 0,
      async run(inputs, context) {
        const relations = inputs.map(single);
        return withLastColumns(await resultOf(context, relations, () => work(...relations.map(Frame.of))), context);
      },
    };
  },
});

async function importBlock(path: string, site: StepSite): Promise<{ block: Block; files: string[] }> {
  const { exports, files } = await site.importModule(path);
  const [block, other] = isBlock(exports.default) ? [exports.default] : Object.values(exports).filter(isBlock);
  if (block && !other) return { block, files };
  throw new ConfigError(`${path} exports ${other ? 'several steps' : 'no step'}`, {
    hint: 'Write: export default transformer((input) => ...), or loader, source, exporter or sensor.',
  });
}

async function exportAll(work: Work, inputs: readonly Output[], context: RunContext): Promise<number | undefined> {
  const [first, ...others] = inputs;
  const rest = others.map((input) => Frame.of(single(input)));
  if (!first) return callUserCode(context, () => work()).then(() => undefined);
  let rows = 0;
  for (const [name, relation] of entriesOf(first)) {
    // The function may read its input more than once, and should see the same rows each time.
    const stored = await materialize(relation);
    await callUserCode(context, () => work(Frame.of(stored), ...rest), name);
    rows += stored.rows;
  }
  return rows;
}

async function sense(
  work: Work,
  inputs: readonly Output[],
  context: RunContext,
  timing: { interval?: number; deadline?: number },
): Promise<void> {
  const { interval = DEFAULT_INTERVAL, deadline = DEFAULT_DEADLINE } = timing;
  const frames = inputs.map((input) => Frame.of(single(input)));
  const expiry = new AbortController();
  const timer = setTimeout(
    () => expiry.abort(new TimeoutError(`the sensor was still false after ${deadline / 1000} s`)),
    deadline,
  );
  await adjustScope({ signal: AbortSignal.any([currentScope().signal, expiry.signal]) }, async () => {
    while (!(await callUserCode(context, () => work(...frames)))) {
      context.progress('waiting');
      await pause(interval);
    }
  }).finally(() => clearTimeout(timer));
}
