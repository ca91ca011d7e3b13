/** With more keys than this, a pattern that tries each in turn costs more than it saves. */
const MAX_KEYS = 200;

/** A key order that all the objects seen so far follow, though each may omit keys. */
export class KeyOrder {
  keys: string[] = [];
  readonly #before = new Map<string, Set<string>>();

  /** Records the keys of one object. Returns false if no order fits it and all the earlier ones. */
  add(keys: readonly string[]): boolean {
    let isNews = false;
    let previous: string | undefined;
    for (const key of keys) {
      if (!this.#before.has(key)) {
        this.#before.set(detached(key), new Set());
        isNews = true;
      }
      const before = this.#before.get(key) as Set<string>;
      if (previous !== undefined && !before.has(previous)) {
        before.add(detached(previous));
        isNews = true;
      }
      previous = key;
    }
    return !isNews || (this.#before.size <= MAX_KEYS && this.#sort());
  }

  #sort(): boolean {
    const [entered, sorted] = [new Set<string>(), new Set<string>()];
    const visit = (key: string): boolean => {
      if (entered.has(key)) return sorted.has(key);
      entered.add(key);
      return [...(this.#before.get(key) ?? [])].every(visit) && sorted.add(key).has(key);
    };
    const fits = [...this.#before.keys()].every(visit);
    this.keys = [...sorted];
    return fits;
  }
}

/** A copy that does not keep alive the large string that the key was sliced from. */
const detached = (key: string): string => Buffer.from(key, 'latin1').toString('latin1');
