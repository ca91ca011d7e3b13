import { CR, equal, follows, LF, report, SPACE } from './values';

/** A CSV plan is these words, and then a rule for each column, which is 0 for any text. */
const WIDTH = 0;
const DELIMITER = 4;
const DELIMITER_BYTES = 8;
const LINE_END = 12;
const LINE_END_BYTES = 16;
const QUOTE = 20;
const RULES = 24;
/** How a quoted cell starts that holds Excel's `="007"`. */
const TEXT_FORMULA = 0x22223d22;

/** The first quote, line end or `other` byte from `start` on, or a place at or past `end`. */
function nextMark(start: usize, end: usize, quote: u8, other: u8): usize {
  let at = start;
  for (; at < end; at += 16) {
    const bytes = v128.load(at);
    const ends = v128.or(equal(bytes, LF), equal(bytes, CR));
    const marks = i8x16.bitmask(v128.or(ends, v128.or(equal(bytes, quote), equal(bytes, other))));
    if (marks) return at + ctz(marks);
  }
  return at;
}

function startsWith(at: usize, bytes: u32, count: u32): bool {
  return (load<u32>(at) ^ bytes) << (32 - 8 * count) === 0;
}

/** Whether a cell surely holds more than white space, of which some kinds lie outside ASCII. */
function isFilled(start: usize, end: usize): bool {
  for (let at = start; at < end; at++) {
    const byte = load<u8>(at);
    if (byte < 0x80 ? byte > SPACE : byte > 0xc2 && byte !== 0xef && (byte < 0xe1 || byte > 0xe3)) return true;
    if ((byte === 0xe1 && load<u8>(at, 1) !== 0x9a) || (byte === 0xe3 && load<u8>(at, 1) !== 0x80)) return true;
  }
  return false;
}

/** Whether each line of a record has a whole row's delimiters, as when a quote that is not meant as one joins rows. */
function mayJoinRows(plan: usize, start: usize, end: usize): bool {
  const delimiter = load<u32>(plan, DELIMITER);
  let cells: u32 = 1;
  for (let at = start, line = start; at < end; at++) {
    at = inline.always(nextMark(at, end, <u8>delimiter, <u8>delimiter));
    const byte = load<u8>(at);
    if (byte !== LF && byte !== CR) cells += <u32>startsWith(at, delimiter, load<u32>(plan, DELIMITER_BYTES));
    else {
      if (at > line && cells !== load<u32>(plan, WIDTH)) return false;
      cells = 1;
      line = at + 1;
    }
  }
  return true;
}

let breaksInRecord: u32 = 0;
/** Where the next cell that breaks its rule is noted, as its column, start and end. If 0, such a cell fails its record. */
let unfit: usize = 0;

/** The end of the strict record at `start`, if it is not blank and each cell follows its rule; otherwise 0. */
function record(plan: usize, start: usize, end: usize): usize {
  const width = load<u32>(plan, WIDTH);
  const delimiter = load<u32>(plan, DELIMITER);
  const delimiterBytes = load<u32>(plan, DELIMITER_BYTES);
  const quote = load<u8>(plan, QUOTE);
  let at = start;
  let hasValue = false;
  breaksInRecord = 0;
  for (let column: u32 = 0; column < width; column++) {
    if (column > 0) {
      if (!inline.always(startsWith(at, delimiter, delimiterBytes))) return 0;
      at += delimiterBytes;
    }
    const rule = load<usize>(plan + (column << 2), RULES);
    const isQuoted = load<u8>(at) === quote;
    const first = at + <usize>isQuoted;
    if (isQuoted) {
      if (load<u32>(at) === TEXT_FORMULA) return 0;
      for (at = first; ; at++) {
        at = inline.always(nextMark(at, end, quote, quote));
        if (at >= end) return 0;
        const byte = load<u8>(at);
        if (byte !== quote) breaksInRecord += <u32>(byte === LF || load<u8>(at, 1) !== LF);
        else if (load<u8>(at, 1) !== quote) break;
        else if (rule) return 0;
        else at++;
      }
    } else {
      for (; ; at++) {
        at = inline.always(nextMark(at, end, quote, <u8>delimiter));
        if (at >= end) return 0;
        if (load<u8>(at) < 0x80 || startsWith(at, delimiter, delimiterBytes)) break;
      }
    }
    if (rule && (isQuoted || at > first) && !inline.always(follows(rule, first, at))) {
      if (!unfit) return 0;
      store<u32>(unfit, column);
      store<usize>(unfit, first, 4);
      store<usize>(unfit, at, 8);
      unfit += 12;
    }
    if (!hasValue) hasValue = isFilled(first, at);
    at += <usize>isQuoted;
  }
  const lineEndBytes = load<u32>(plan, LINE_END_BYTES);
  if (!hasValue || !startsWith(at, load<u32>(plan, LINE_END), lineEndBytes)) return 0;
  at += lineEndBytes;
  // A CR may be the first half of a CRLF.
  if (load<u8>(at - 1) === CR && (at >= end || load<u8>(at) === LF)) return 0;
  if (at > end || (breaksInRecord && width > 1 && mayJoinRows(plan, start, at))) return 0;
  return at;
}

/** Passes over records that fit the plan and start within `maxLines` lines. Returns where it stopped. */
export function skipCsv(plan: usize, start: usize, end: usize, maxLines: u32): usize {
  let at = start;
  let records: u32 = 0;
  let lines: u32 = 0;
  let longest: u32 = 0;
  while (at < end && lines < maxLines) {
    const next = record(plan, at, end);
    if (!next) break;
    records++;
    lines += 1 + breaksInRecord;
    longest = max(longest, <u32>(next - at));
    at = next;
  }
  report(records, lines, longest);
  return at;
}

/**
 * Lists the cells that break their rule in one strict record, and reports their number in place of the records.
 * Returns where the record ends, or 0.
 */
export function listUnfit(plan: usize, start: usize, end: usize, list: usize): usize {
  unfit = list;
  const next = record(plan, start, end);
  report(<u32>(unfit - list) / 12, 1 + breaksInRecord, <u32>(next - start));
  unfit = 0;
  return next;
}
