import { codeOnly, type Lexis } from './lexer.js';

export interface Statement {
  text: string;
  /** The line on which it starts, from 1. */
  line: number;
  /** Whether a semicolon ended it. */
  isComplete: boolean;
}

export const GIVES_ROWS = /^[(\s]*(select|with|from|values|table|describe|show|summarize|pivot|unpivot)\b/i;

/** Where statements end. A function's `begin atomic … end` has semicolons of its own, and may hold `case … end`. */
function endsIn(code: string): number[] {
  const ends: number[] = [];
  let depth = 0;
  for (const { 0: token, index } of code.matchAll(/;|(?<!\.)\b(?:begin\s+atomic|case|end)\b/gi)) {
    if (/^begin/i.test(token)) depth++;
    else if (token !== ';' && depth > 0) depth += /^case/i.test(token) ? 1 : -1;
    else if (token === ';' && depth === 0) ends.push(index);
  }
  return ends;
}

/** Cuts a script at the semicolons that are outside strings, names, function bodies and comments. */
export function splitStatements(script: string, lexis?: Lexis): Statement[] {
  const code = codeOnly(script, lexis);
  const statements: Statement[] = [];
  let [start, line] = [0, 1];
  const linesIn = (text: string): number => text.split('\n').length - 1;
  for (const end of [...endsIn(code), script.length]) {
    const piece = script.slice(start, end);
    const lead = code.slice(start, end).search(/\S/);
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
