/**
 * The fast path of a survey. After inspecting a record in JavaScript, the survey builds a regular expression for
 * records that would not change the inferred types. Nearly all records match it and are skipped, with the same result
 * as if each had been inspected.
 */
export class Matcher {
  readonly #build: () => string;
  #expression = /(?!)/y;
  #source = '';
  #missesLeft = 8;

  constructor(build: () => string) {
    this.#build = build;
  }

  /** The current regular expression; empty until there is one. */
  get source(): string {
    return this.#source;
  }

  /** Where the record at `start` ends if it matches, or -1 if it must be inspected. */
  skip(text: string, start: number): number {
    this.#expression.lastIndex = start;
    try {
      if (this.#expression.test(text)) return this.#expression.lastIndex;
    } catch {
      // The record or the expression is too large for V8. Inspecting the record is always correct.
    }
    if (--this.#missesLeft === 0) this.#rebuild();
    return -1;
  }

  #rebuild(): void {
    const source = this.#build();
    if (source !== this.#source) this.#expression = new RegExp(source, 'y');
    this.#source = source;
    // Compiling costs in proportion to the expression, so a large one waits for more misses.
    this.#missesLeft = 32 + (source.length >> 4);
  }
}
