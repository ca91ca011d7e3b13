/** Checks of single values. The tables that they follow are laid out by src/engine/inference/scanner.ts. */

/** Works out a transition that no value has taken yet. */
declare function nextState(state: usize, byte: u32): usize;
declare function survivesDouble(start: usize, end: usize): bool;

export const TAB: u8 = 9;
export const LF: u8 = 10;
export const CR: u8 = 13;
export const SPACE: u8 = 32;
export const QUOTE: u8 = 34;
export const COMMA: u8 = 44;
const NINE: u8 = 57;
export const BACKSLASH: u8 = 92;
export const OPEN_OBJECT: u8 = 123;
export const CLOSE_OBJECT: u8 = 125;

/** Where a state says whether a value may end in it, after its 256 transitions. */
const ACCEPTS = 1024;

/** What the last call passed over: records, their lines, and the bytes of the longest. */
export const found = memory.data(12, 4);

export function report(records: u32, lines: u32, longest: u32): void {
  store<u32>(found, records);
  store<u32>(found, lines, 4);
  store<u32>(found, longest, 8);
}

/** The state that a value leads to, with any transitions that it is the first to take. */
function learn(first: usize, start: usize, end: usize): usize {
  let state = first;
  for (let at = start; at < end; at++) {
    const byte = <u32>load<u8>(at);
    const next = load<usize>(state + (byte << 2));
    state = next ? next : nextState(state, byte);
  }
  return state;
}

/** A rule is the first state of an automaton, plus 1 if long numbers must also survive a double. */
export function follows(rule: usize, start: usize, end: usize): bool {
  let state = rule & ~1;
  // An unknown transition is 0, and so are all that follow it, since the first kilobyte of memory is never written.
  for (let at = start; at < end; at++) state = load<usize>(state + ((<usize>load<u8>(at)) << 2));
  if (!state) state = learn(rule & ~1, start, end);
  if (!load<u32>(state, ACCEPTS)) return false;
  // Of 16 digits, only those from 9e15 up may be changed by a double.
  const isLong = end - start > 16 || (end - start === 16 && load<u8>(start) === NINE);
  return rule & 1 && isLong ? survivesDouble(start, end) : true;
}

export function equal(bytes: v128, byte: u8): v128 {
  return i8x16.eq(bytes, i8x16.splat(byte));
}
