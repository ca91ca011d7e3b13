/** The size and seed of a property test. `npm run test:soak` raises the first and varies the second. */
export const cases = (quick: number) => Number(process.env.ROWSMITH_TEST_CASES ?? quick);
export const SEED = Number(process.env.ROWSMITH_TEST_SEED ?? 7);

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
