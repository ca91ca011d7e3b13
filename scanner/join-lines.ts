import { BACKSLASH, CLOSE_OBJECT, COMMA, CR, equal, LF, OPEN_OBJECT, QUOTE, report, SPACE, TAB } from './values';

let written: usize = 0;
let breaks: u32 = 0;

/**
 * Copies the object at `start` to `written`, with a tab for each line end and its indent. Returns where it ends, or 0
 * if it runs past `end` or has a line end in a string.
 */
function copyObject(start: usize, end: usize): usize {
  let at = start;
  let depth = 0;
  let isInString = false;
  while (at < end) {
    const bytes = v128.load(at);
    v128.store(written, bytes);
    // One bit tells a square bracket from a curly one.
    const curly = v128.or(bytes, i8x16.splat(32));
    const brackets = v128.or(equal(curly, OPEN_OBJECT), equal(curly, CLOSE_OBJECT));
    const others = v128.or(equal(bytes, QUOTE), v128.or(equal(bytes, BACKSLASH), equal(bytes, LF)));
    let copied: usize = 16;
    let indent: usize = 0;
    for (let marks = i8x16.bitmask(v128.or(brackets, others)); marks; marks &= marks - 1) {
      const index = <usize>ctz(marks);
      const byte = load<u8>(at + index);
      if (byte === QUOTE) isInString = !isInString;
      else if (byte === LF) {
        if (isInString) return 0;
        breaks++;
        copied = index + 1;
        store<u8>(written + index, TAB);
        if (load<u8>(written + index - 1) === CR) store<u8>(written + index - 1, TAB);
        while (load<u8>(at + copied + indent) === SPACE || load<u8>(at + copied + indent) === TAB) indent++;
        break;
      } else if (byte === BACKSLASH) {
        if (!isInString || load<u8>(at + index, 1) === LF) return 0;
        copied = index + 2;
        store<u8>(written + index, load<u8>(at + index, 1), 1);
        break;
      } else if (!isInString) {
        depth += (byte | 32) === OPEN_OBJECT ? 1 : -1;
        if (depth > 0) continue;
        written += index + 1;
        return at + index + 1;
      }
    }
    at += copied + indent;
    written += copied;
  }
  return 0;
}

/**
 * Copies consecutive whole objects to `out`, one on a line, and notes in `startLines` how many line ends came before
 * each. Returns where it stopped, and reports the bytes that it wrote in place of the longest record.
 */
export function joinLines(start: usize, end: usize, out: usize, startLines: usize): usize {
  let at = start;
  let kept = out;
  let records: u32 = 0;
  let lines: u32 = 0;
  written = out;
  while (load<u8>(at) === OPEN_OBJECT) {
    breaks = 0;
    const next = copyObject(at, end);
    if (!next) break;
    store<u8>(written++, LF);
    store<u32>(startLines + 4 * records++, lines);
    kept = written;
    lines += breaks;
    at = next;
    for (
      let byte = load<u8>(at);
      byte === COMMA || byte === SPACE || (byte >= TAB && byte <= CR);
      byte = load<u8>(++at)
    )
      lines += <u32>(byte === LF);
  }
  report(records, lines, <u32>(kept - out));
  return at;
}
