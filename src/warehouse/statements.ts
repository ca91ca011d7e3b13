import { STRINGS_AND_COMMENTS } from '../engine/syntax.js';

export interface Statement {
  text: string;
  /** The line on which it starts, from 1. */
  line: number;
  /** Whether a semicolon ended it. */
  isComplete: boolean;
}

/** The last choice is a quote that is never closed, which takes the rest of the script. */
const TOKEN = new RegExp(`${STRINGS_AND_COMMENTS}|;|(?:['"]|\\$[a-z_]*\\$)[\\s\\S]*`, 'g');

export const GIVES_ROWS = /^[(\s]*(select|with|from|values|table|describe|show|summarize|pivot|unpivot)\b/i;

/** The same text, with each comment blanked out. */
export function withoutComments(sql: string): string {
  return sql.replace(TOKEN, (token) => (/^(--|\/\*)/.test(token) ? token.replace(/[^\n]/g, ' ') : token));
}

/** Cuts a script at the semicolons that are outside strings, names, function bodies and comments. */
export function splitStatements(script: string): Statement[] {
  const ends = [...script.matchAll(TOKEN)].filter(([token]) => token === ';').map(({ index }) => index);
  const statements: Statement[] = [];
  let [start, line] = [0, 1];
  const linesIn = (text: string): number => text.split('\n').length - 1;
  for (const end of [...ends, script.length]) {
    const piece = script.slice(start, end);
    const lead = withoutComments(piece).search(/\S/);
    if (lead >= 0)
      statements.push({
        text: piece.slice(lead).trimEnd(),
        line: line + linesIn(piece.slice(0, lead)),
        isComplete: end < script.length,
      });
    [start, line] = [end + 1, line + linesIn(piece)];
  }
  return statements;
}
