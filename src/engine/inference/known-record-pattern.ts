/**
 * The fast lane of a survey. A survey learns from a record in JavaScript, then asks for a regular expression that
 * matches every record that would teach it nothing new. Such records, which is nearly all, are passed over at the
 * speed of compiled code, and the result is the same as if each had been studied.
 */
export class Matcher {
  readonly #build: () => string;
  #expression = /(?!)/y;
  #source = '';
  #missesLeft = 8;

  constructor(build: () => string) {
    this.#build = build;
  }

  /** The present expression; empty until there is one. */
  get source(): string {
    return this.#source;
  }

  /** Where the record at `start` ends, or -1 if it must be studied. */
  skip(text: string, start: number): number {
    this.#expression.lastIndex = start;
    try {
      if (this.#expression.test(text)) return this.#expression.lastIndex;
    } catch {
      // The record or the expression is too large for the engine; studying the record is always right.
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
