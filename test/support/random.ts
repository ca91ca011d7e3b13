const { ROWSMITH_TEST_CASES, ROWSMITH_TEST_SCALE = 1, ROWSMITH_TEST_SEED = 7 } = process.env;

/** How many cases a property test tries: an exact number from the environment, or else a multiple of its usual one. */
export const cases = (usual: number) => Number(ROWSMITH_TEST_CASES ?? Math.ceil(usual * Number(ROWSMITH_TEST_SCALE)));
export const SEED = Number(ROWSMITH_TEST_SEED);

/** The options of `fc.assert` and `fc.sample`. */
export const runs = (usual: number) => ({ seed: SEED, numRuns: cases(usual) });

/** A seeded source of choices, for tests whose next step depends on the last one's outcome. */
export function randomFrom(seed: number) {
  let state = Math.imul(seed, 2654435761);
  const next = () => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), 1 | state);
    mixed = (mixed + Math.imul(mixed ^ (mixed >>> 7), 61 | mixed)) ^ mixed;
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
  const below = (limit: number) => Math.floor(next() * limit);
  return {
    below,
    chance: (odds: number) => next() < odds,
    pick: <T>(items: readonly T[]) => items[below(items.length)],
  };
}
