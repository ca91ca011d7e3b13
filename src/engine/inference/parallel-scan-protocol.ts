/** What a survey and its helper threads tell each other. The survey's own messages are its matcher's patterns. */

export const SEGMENT_BYTES = 2 ** 21;
/** A string of this size stays in V8's young heap, which is reused; each larger one costs fresh pages. */
export const BLOCK_BYTES = 2 ** 16;

export interface Assignment {
  descriptor: number;
  size: number;
  encoding: 'latin1' | 'utf8';
  /** Holds the segment that the survey is in. */
  reached: Int32Array;
  /** A helper takes one segment in every `shares`. */
  share: number;
  shares: number;
}

/** The lines that start in one segment, all of them valid UTF-8 and matched. */
export interface Stretch {
  start: number;
  end: number;
  lines: number;
  /** No line has more bytes than this. */
  longest: number;
}
