import { escapeRegExp } from '../../support/messages.js';
import { ROUNDED } from './interpretations.js';
import type { ValueRule } from './plan.js';
import { isPlaceholder } from './stray-values.js';

const ID = '[0-9A-Z][-0-9A-Z]*';
const [IS_ID, IS_ROUNDED] = [new RegExp(`^${ID}$`), new RegExp(`^${ROUNDED}$`)];
const IS_LONG = /^(?=.*\d{4})[0-9A-Z]{12,40}$/;
const MAX_PLACEHOLDERS = 5;

/** Watches a column of long ids with letters, such as tracking numbers. A spreadsheet rounds those that have none. */
export class LongIds {
  #rounded: string | undefined;
  #hasLongId = false;
  #isOtherText = false;
  readonly #placeholders = new Set<string>();

  get rounded(): string | undefined {
    return this.#isWatched ? this.#rounded : undefined;
  }

  /** The values that need no `add`; undefined if that is all of them. */
  get rule(): ValueRule | undefined {
    return this.#isWatched ? { pattern: [ID, '', ...[...this.#placeholders].map(escapeRegExp)].join('|') } : undefined;
  }

  get #isWatched(): boolean {
    return this.#hasLongId && !this.#isOtherText;
  }

  /** `isText` says that the column is known to be text. If it has shown no long id by then, it is not watched. */
  add(value: string, isText: boolean): void {
    this.#isOtherText ||= isText && !this.#hasLongId;
    if (this.#isOtherText) return;
    if (IS_ROUNDED.test(value)) this.#rounded ??= value;
    else if (IS_ID.test(value)) this.#hasLongId ||= IS_LONG.test(value);
    else this.#isOtherText = !isPlaceholder(value) || this.#placeholders.add(value).size > MAX_PLACEHOLDERS;
  }
}
