import { z } from 'zod';
import { DURATION, parseDuration } from '../support/duration.js';
import { messageOf } from '../support/errors.js';

/** Kinds of value that many options share. */

const LONGEST_TIMER = 24 * 86_400_000;

const millisecondsOf = (value: string | number): number =>
  typeof value === 'number' ? value * 1000 : (parseDuration(value)?.milliseconds ?? 0);

const durationText = z.string().regex(DURATION, 'expected a duration such as 500ms, 5s or 10m');

/** How long something is kept: `10min`, `2h`, `30d`, `6w`, `18mo` or `2y`; read as milliseconds. */
export const ageText = durationText
  .refine((value) => !value.endsWith('m'), 'm could mean months or minutes here; write mo or min')
  .transform(millisecondsOf);

/** The same, a number of seconds, or `10m` for minutes. */
export const age = z.union([z.number().nonnegative(), durationText]).transform(millisecondsOf);

/** The same, for what a timer waits out. */
export const duration = age.refine((milliseconds) => milliseconds <= LONGEST_TIMER, 'the longest duration is 24d');

/** One item or a list of them; read as a list. */
export function listOf<Item extends z.ZodType>(
  item: Item,
): z.ZodType<z.output<Item>[], z.input<Item> | z.input<Item>[]> {
  return z.union([z.array(item), item]).transform((value) => (Array.isArray(value) ? value : [value])) as never;
}

export const text = z.string().min(1, 'must not be empty');

/** A column may be named 2024, which YAML reads as a number. */
export const columnName = z.union([text, z.number().transform(String)]);

export const scalar = z.union([z.string(), z.number(), z.boolean(), z.null()]);

/** Text in which `${NAME}` is refused, since pasting a value into SQL could change the statement. */
export const sqlText = text.meta({ holdsSql: true });

/** Text that `check` accepts; what it throws becomes the message. */
export function checkedBy(check: (value: string) => unknown): z.ZodString {
  return z.string().superRefine((value, context) => {
    try {
      check(value);
    } catch (error) {
      context.addIssue({
        code: 'custom',
        message: messageOf(error),
        params: { hint: (error as { hint?: string }).hint },
      });
    }
  });
}

/** What the public `stepKind()` returns. Inside the package it is also a `StepKind`. */
export interface Plugin<Schema extends z.ZodObject = z.ZodObject> {
  readonly isRowsmithPlugin: true;
  readonly name: string;
  readonly options: Schema;
}

export function isPlugin(value: unknown): value is Plugin {
  return typeof value === 'object' && value !== null && 'isRowsmithPlugin' in value;
}

export const plugin = z.union([text, z.custom<Plugin>(isPlugin, 'expected a file, a package or a stepKind()')]);
