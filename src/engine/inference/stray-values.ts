/** The few values, such as `n/a`, `kg` or `Total`, that keep a column of numbers or dates from having their type. */

const PLACEHOLDER = /^(#.{1,12}|n\/?a|n\.a\.|[-+]?(nan|inf(inity)?)|null|none|nil|\\N|[-–—?.*]*|0000-00-00.*)$/i;
/** Such as `1 000`, `1'000.50` or `<0.5`. */
const NEAR_NUMBER = /^[-−]?[1-9]\d{0,2}([ '’\u2009]\d{3})+([.,]\d+)?$|^[<>≤≥~]=? ?-?[\d.,]+$/;
const WORD = /^\D*$/;
/** With more distinct words than this, or twice as many stray values of any kind, a column is simply text. */
const MAX_WORDS = 5;
const LONGEST = 60;
/** With at least this many typed values, any word counts as a stray value. */
export const MANY_VALUES = 3;

export const isPlaceholder = (text: string): boolean => PLACEHOLDER.test(text);

/** Whether a text is a number with spreadsheet formatting, such as `$5`, `5%`, `(5)` or `５`. */
function isFormattedNumber(text: string): boolean {
  return /[^-\d.,]|-$/.test(text) && /^[-−(]?(\p{Sc} ?)?-?[\d.,]*\d( ?[\p{Sc}%])?[-)]?$/u.test(text.normalize('NFKC'));
}

export class Strays {
  readonly texts = new Set<string>();
  #words = 0;
  #nearNumber: string | undefined;
  #isText = false;

  /** Records a value that no interpretation fits. Returns false once the column is certain to be text. */
  add(text: string): boolean {
    if (this.texts.has(text)) return true;
    const value = text.trim();
    this.texts.add(text);
    if (isFormattedNumber(value) || NEAR_NUMBER.test(value)) this.#nearNumber = value;
    else if (!PLACEHOLDER.test(value)) {
      // A code such as `007` is meant to be text.
      this.#isText = !WORD.test(value) && !/\p{L}/u.test(value);
      this.#words++;
    }
    const isPlain = text.length <= LONGEST && !/["\r\n]/.test(text);
    const isFew = this.#words <= MAX_WORDS && this.texts.size <= 2 * MAX_WORDS;
    return isPlain && isFew && !this.#isText && this.#nearNumber === undefined;
  }

  /** The stray value to show in a warning, given how many values had a type. */
  example(typedValues: number): string | undefined {
    if (this.#nearNumber !== undefined) return this.#nearNumber;
    const texts = [...this.texts];
    const word = texts.find((text) => WORD.test(text) || PLACEHOLDER.test(text.trim()));
    if (word !== undefined && typedValues >= Math.min(Math.max(this.#words, 1), MANY_VALUES)) return word;
    return typedValues >= MANY_VALUES && !this.#isText ? texts[0] : undefined;
  }
}
