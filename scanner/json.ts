import {
  BACKSLASH,
  CLOSE_OBJECT,
  COMMA,
  CR,
  equal,
  follows,
  LF,
  OPEN_OBJECT,
  QUOTE,
  report,
  SPACE,
  TAB,
} from './values';

/** Each function returns where its value ends, or 0 if it does not fit. The zeros after the input stop every loop. */

const COLON: u8 = 58;
const OPEN_LIST: u8 = 91;
const CLOSE_LIST: u8 = 93;
const NULL: u32 = 0x6c6c756e;
const TRUE: u32 = 0x65757274;
const FALS: u32 = 0x736c6166;
const ANY_STRING: usize = 1;

/** The words of a JSON plan. Each is 0 for a kind of value that has not been seen. */
const BOOLEANS = 0;
const STRINGS = 4;
const NUMBERS = 8;
const ELEMENTS = 12;
const ENTRIES = 16;
const MAY_REPEAT_KEYS = 20;
const MEMBERS = 24;
const SLOT_MASK = 28;
/** The slot of the key that came first in the last object. */
const FIRST = 32;

/** The words of a slot in the hash table of an object's members. */
const KEY = 0;
const KEY_BYTES = 4;
const VALUE = 8;
const GUARD = 12;
const LAST_OBJECT = 16;
/** The slot of the key that last came after this one. */
const NEXT = 20;
const SLOT_BYTES: usize = 24;

/** 2^64 divided by the golden ratio. */
const MIXER: u64 = ((<u64>0x9e3779b9) << 32) | 0x7f4a7c15;

let objects: u32 = 0;
let hasEscape = false;

function skipSpace(start: usize): usize {
  let at = start;
  while (load<u8>(at) === SPACE || load<u8>(at) === TAB) at++;
  return at;
}

/** The code unit of a `\uXXXX` escape, or -1. */
function codeUnit(at: usize): i32 {
  if (load<u8>(at) !== BACKSLASH || load<u8>(at, 1) !== 117) return -1;
  let unit = 0;
  for (let index: usize = 2; index < 6; index++) {
    const byte = <u32>load<u8>(at + index);
    if (byte - 48 < 10) unit = (unit << 4) | (byte - 48);
    else if ((byte | 32) - 97 < 6) unit = (unit << 4) | ((byte | 32) - 87);
    else return -1;
  }
  return unit;
}

function escapeEnd(at: usize): usize {
  const byte = load<u8>(at, 1);
  const isLetter = byte === 98 || byte === 102 || byte === 110 || byte === 114 || byte === 116;
  if (isLetter || byte === QUOTE || byte === BACKSLASH || byte === 47) return at + 2;
  const unit = codeUnit(at);
  if (unit < 0 || unit >> 10 === 0x37) return 0;
  if (unit >> 10 !== 0x36) return at + 6;
  return codeUnit(at + 6) >> 10 === 0x37 ? at + 12 : 0;
}

function stringEnd(start: usize): usize {
  let at = start + 1;
  hasEscape = false;
  while (at) {
    const bytes = v128.load(at);
    const controls = i8x16.lt_u(bytes, i8x16.splat(SPACE));
    const marks = i8x16.bitmask(v128.or(controls, v128.or(equal(bytes, QUOTE), equal(bytes, BACKSLASH))));
    at += <usize>ctz(marks | 0x10000);
    if (!marks) continue;
    if (load<u8>(at) === QUOTE) return at + 1;
    hasEscape = true;
    at = load<u8>(at) === BACKSLASH ? escapeEnd(at) : 0;
  }
  return 0;
}

function wordEnd(start: usize): usize {
  let at = start;
  let marks = 0;
  for (; !marks; at += 16) {
    const bytes = v128.load(at);
    const closes = v128.or(equal(bytes, CLOSE_LIST), equal(bytes, CLOSE_OBJECT));
    marks = i8x16.bitmask(v128.or(closes, v128.or(equal(bytes, COMMA), i8x16.le_u(bytes, i8x16.splat(SPACE)))));
  }
  return at - 16 + ctz(marks);
}

/** Up to eight bytes of a key, as one number. */
function wordOf(at: usize, left: usize): u64 {
  return load<u64>(at) << (left < 8 ? 64 - 8 * <u64>left : 0);
}

/** The slot that holds a key, or else the empty one where it belongs. */
export function slotOf(plan: usize, key: usize, bytes: usize): usize {
  let hash: u64 = 0;
  for (let at: usize = 0; at < bytes; at += 8)
    hash = (rotl<u64>(hash, 23) ^ inline.always(wordOf(key + at, bytes - at))) * MIXER;
  let index = <usize>(((hash ^ (hash >> 32)) * MIXER) >> 40);
  while (true) {
    const slot = load<usize>(plan, MEMBERS) + (index++ & load<usize>(plan, SLOT_MASK)) * SLOT_BYTES;
    const known = load<usize>(slot, KEY);
    if (!known) return slot;
    if (load<usize>(slot, KEY_BYTES) !== bytes) continue;
    let at: usize = 0;
    while (at < bytes && inline.always(wordOf(key + at, bytes - at)) === inline.always(wordOf(known + at, bytes - at)))
      at += 8;
    if (at >= bytes) return slot;
  }
}

/** Whether the string at `start` is the key of a slot, which is stored with its closing quote. */
function isKeyOf(slot: usize, start: usize): bool {
  const known = load<usize>(slot, KEY);
  const bytes = load<usize>(slot, KEY_BYTES);
  let at: usize = 0;
  let same: usize = 16;
  for (; same === 16 && at <= bytes; at += same)
    same = <usize>ctz(~i8x16.bitmask(i8x16.eq(v128.load(start + 1 + at), v128.load(known + at))));
  return at > bytes;
}

/** Whether the value of a column with a declared type is known to fit it. */
function isGuarded(rule: usize, start: usize, end: usize): bool {
  const first = load<u8>(start);
  if (first === QUOTE) return !hasEscape && follows(rule, start + 1, end - 1);
  return load<u32>(start) === NULL || (first !== OPEN_LIST && first !== OPEN_OBJECT && follows(rule, start, end));
}

function objectEnd(plan: usize, start: usize): usize {
  if (!load<usize>(plan, MEMBERS)) return 0;
  const entries = load<usize>(plan, ENTRIES);
  const serial = ++objects;
  let at = inline.always(skipSpace(start + 1));
  if (load<u8>(at) === CLOSE_OBJECT) return at + 1;
  // Keys mostly come in the same order as before, and a right guess spares the search for the end and the hash.
  let guess = plan + FIRST;
  while (load<u8>(at) === QUOTE) {
    let slot = load<usize>(guess);
    const isGuessed = slot !== 0 && inline.always(isKeyOf(slot, at));
    const keyEnd = isGuessed ? at + load<usize>(slot, KEY_BYTES) + 2 : inline.always(stringEnd(at));
    if (!keyEnd) return 0;
    let member = entries;
    let guard: usize = 0;
    if (!entries) {
      if (!isGuessed) slot = inline.always(slotOf(plan, at + 1, keyEnd - at - 2));
      member = load<usize>(slot, VALUE);
      if (!member || (load<u32>(slot, LAST_OBJECT) === serial && !load<u32>(plan, MAY_REPEAT_KEYS))) return 0;
      store<u32>(slot, serial, LAST_OBJECT);
      guard = load<usize>(slot, GUARD);
      store<usize>(guess, slot);
      guess = slot + NEXT;
    }
    at = inline.always(skipSpace(keyEnd));
    if (load<u8>(at) !== COLON) return 0;
    at = inline.always(skipSpace(at + 1));
    const end = inline.always(valueEnd(member, at));
    if (!end || (guard && !isGuarded(guard, at, end))) return 0;
    at = inline.always(skipSpace(end));
    if (load<u8>(at) !== COMMA) return load<u8>(at) === CLOSE_OBJECT ? at + 1 : 0;
    at = inline.always(skipSpace(at + 1));
  }
  return 0;
}

function listEnd(plan: usize, start: usize): usize {
  const elements = load<usize>(plan, ELEMENTS);
  if (!elements) return 0;
  let at = skipSpace(start + 1);
  if (load<u8>(at) === CLOSE_LIST) return at + 1;
  for (at = valueEnd(elements, at); at; at = valueEnd(elements, skipSpace(at + 1))) {
    at = skipSpace(at);
    if (load<u8>(at) !== COMMA) return load<u8>(at) === CLOSE_LIST ? at + 1 : 0;
  }
  return 0;
}

export function valueEnd(plan: usize, at: usize): usize {
  const first = load<u8>(at);
  if (first === QUOTE) {
    const strings = load<usize>(plan, STRINGS);
    const end = strings ? inline.always(stringEnd(at)) : 0;
    return end && (strings === ANY_STRING || follows(strings, at + 1, end - 1)) ? end : 0;
  }
  if (first === OPEN_OBJECT) return objectEnd(plan, at);
  if (first === OPEN_LIST) return listEnd(plan, at);
  const word = load<u32>(at);
  if (word === NULL) return at + 4;
  if (word === TRUE || (word === FALS && load<u8>(at, 4) === 101))
    return load<u32>(plan, BOOLEANS) ? at + 4 + <usize>(word === FALS) : 0;
  const numbers = load<usize>(plan, NUMBERS);
  const end = inline.always(wordEnd(at));
  return numbers && inline.always(follows(numbers, at, end)) ? end : 0;
}

/** Passes over lines that each hold one value that fits the plan. Returns where it stopped. */
export function skipJson(plan: usize, start: usize, end: usize, objectsOnly: bool): usize {
  let at = start;
  let lines: u32 = 0;
  let longest: u32 = 0;
  while (at < end) {
    let next = skipSpace(at);
    next = objectsOnly && load<u8>(next) !== OPEN_OBJECT ? 0 : valueEnd(plan, next);
    if (!next) break;
    next = skipSpace(next);
    if (load<u8>(next) === CR) next++;
    if (load<u8>(next++) !== LF) break;
    lines++;
    longest = max(longest, <u32>(next - at));
    at = next;
  }
  report(lines, lines, longest);
  return at;
}
