import { resolve } from 'node:path';
import { z } from 'zod';
import type { Plugin } from '../../project/option-types.js';
import { OptionError, type StepKind } from '../../run/graph/step-kind.js';
import { ConfigError } from '../../support/errors.js';
import type { Scalar } from '../../support/scope.js';
import { code } from './code.js';
import { type Block, isBlock } from './define.js';

/** Leaves out the function's signature, from which TypeScript would infer its inputs to be `never`. */
type AnyBlock = Pick<Block, 'rowsmithRole'>;

/** A step kind as a user writes it. */
export interface StepKindDefinition<Schema extends z.ZodObject> {
  /** The key that selects the kind and takes its main argument, in camelCase. */
  name: string;
  /** The kind's own keys, `name` included, in camelCase. Editors show each key's `describe()` text. */
  options: Schema;
  /** The data files that a step reads. If one changes, a retry runs the step again. */
  files?(options: z.output<Schema>): readonly string[];
  /**
   * Returns the step's function, wrapped in `loader`, `transformer`, `exporter` or `sensor`. It is called whenever the
   * project is checked, so it should read no data. What it throws is reported at the step's line.
   */
  prepare(
    options: z.output<Schema>,
    project: { directory: string; vars: Readonly<Record<string, Scalar>> },
  ): AnyBlock | Promise<AnyBlock>;
}

/**
 * Defines a step kind for a project's `plugins`.
 *
 * @example
 * export default stepKind({
 *   name: 'sample',
 *   options: z.object({ sample: z.int().min(1).describe('How many rows to keep.') }),
 *   prepare: ({ sample }) => transformer((input) => input.head(sample)),
 * });
 */
export function stepKind<Schema extends z.ZodObject>(definition: StepKindDefinition<Schema>): Plugin<Schema> {
  const kind: StepKind<Schema> & Plugin<Schema> = {
    isRowsmithPlugin: true,
    name: definition.name,
    options: definition.options,
    async prepare(options, site) {
      await checkRefinements(definition.options, options);
      const { directory, vars } = site;
      const block = await definition.prepare(options, { directory, vars });
      if (!isBlock(block))
        throw new ConfigError(`prepare() of the step kind "${definition.name}" returned no step`, {
          hint: 'Return transformer((input) => ...), or loader, exporter or sensor.',
        });
      return {
        ...(await code.prepare({ code: block }, site)),
        code: `${definition.prepare}\n${block}`,
        files: () => (definition.files?.(options) ?? []).map((path) => resolve(directory, path)),
      };
    },
  };
  return kind;
}

/** A step's schema takes only the keys of `options`, so a `refine()` of the whole object is run here. */
async function checkRefinements({ def }: z.ZodObject, options: unknown): Promise<void> {
  const refined = z.unknown().check(...((def.checks ?? []) as z.core.$ZodCheck<unknown>[]));
  const [issue] = (await refined.safeParseAsync(options)).error?.issues ?? [];
  if (issue) throw new OptionError(issue.path, issue.message);
}
