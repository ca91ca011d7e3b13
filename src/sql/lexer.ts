/** Separates SQL code from strings, quoted names and comments, inside which punctuation has no meaning. */

/** How a dialect writes strings, quoted names and comments. */
export interface Lexis {
  /** Finds a word, which is skipped, or the start of a quote or a comment. */
  readonly opener: RegExp;
  /** For each way to open a quote or a line comment, in lower case, what may follow before it closes. */
  readonly bodies: Readonly<Record<string, RegExp | undefined>>;
  readonly nestsComments: boolean;
}

export interface Token {
  /** `unclosed` is a quote or a comment that never ends, and so takes the rest of the text. */
  kind: 'code' | 'quoted' | 'comment' | 'unclosed';
  text: string;
  index: number;
}

const LETTER = String.raw`A-Za-z_\x80-\uffff`;
const DOLLAR_QUOTE = String.raw`\$(?:[${LETTER}][${LETTER}\d]*)?\$`;

const opener = (choices: string): RegExp =>
  new RegExp(String.raw`${choices}|/\*|(?<word>[${LETTER}][${LETTER}\d$]*)`, 'g');
const doubling = (quote: string): RegExp => new RegExp(`[^${quote}]*(?:${quote}${quote}[^${quote}]*)*`, 'y');
const escaping = (quote: string, gap = ''): RegExp =>
  new RegExp(String.raw`[^${quote}\\]*(?:(?:\\[^]|${quote}${gap}${quote})[^${quote}\\]*)*`, 'y');

export const DUCKDB_LEXIS: Lexis = {
  opener: opener(`[eE]?'|"|--|${DOLLAR_QUOTE}`),
  bodies: { "'": doubling("'"), "e'": escaping("'"), '"': doubling('"'), '--': /[^\n\r]*/y },
  nestsComments: true,
};

/** In PostgreSQL, a string that continues on a later line keeps its escape rules. */
const LINE_BREAK = String.raw`(?:[ \t\f]*(?:--[^\n\r]*)?[\n\r](?:[ \t\f\n\r]|--[^\n\r]*[\n\r])*)?`;

export const POSTGRES_LEXIS: Lexis = {
  ...DUCKDB_LEXIS,
  bodies: { ...DUCKDB_LEXIS.bodies, "e'": escaping("'", LINE_BREAK) },
};

const REST_OF_LINE = /[^\n]*/y;

export const SQLITE_LEXIS: Lexis = {
  opener: opener('[\'"`[]|--'),
  bodies: { "'": doubling("'"), '"': doubling('"'), '`': doubling('`'), '[': /[^\]]*/y, '--': REST_OF_LINE },
  nestsComments: false,
};

export function mysqlLexis(backslashEscapes: boolean): Lexis {
  const string = backslashEscapes ? escaping : doubling;
  return {
    opener: opener('[\'"`#]|--(?![!-~\\x80-\\uffff])'),
    bodies: { "'": string("'"), '"': string('"'), '`': doubling('`'), '#': REST_OF_LINE, '--': REST_OF_LINE },
    nestsComments: false,
  };
}

function matchFrom(pattern: RegExp, sql: string, index: number): RegExpExecArray | null {
  pattern.lastIndex = index;
  return pattern.exec(sql);
}

function blockCommentEnd(sql: string, start: number, nests: boolean): number | undefined {
  const marks = nests ? /\/\*|\*\//g : /\*\//g;
  marks.lastIndex = start;
  for (let depth = 1, mark = marks.exec(sql); mark; mark = marks.exec(sql)) {
    depth += mark[0] === '/*' ? 1 : -1;
    if (depth === 0) return marks.lastIndex;
  }
  return undefined;
}

const isLineComment = (opening: string): boolean => opening === '--' || opening === '#';

/** Where the quote or comment ends whose `opening` stands just before `start`; undefined if it never does. */
function endOf(sql: string, opening: string, start: number, lexis: Lexis): number | undefined {
  if (opening === '/*') return blockCommentEnd(sql, start, lexis.nestsComments);
  const body = lexis.bodies[opening.toLowerCase()];
  if (!body) {
    const closing = sql.indexOf(opening, start);
    return closing < 0 ? undefined : closing + opening.length;
  }
  const end = start + (matchFrom(body, sql, start)?.[0].length ?? 0);
  if (isLineComment(opening)) return end;
  return end < sql.length && sql[end] !== '\\' ? end + 1 : undefined;
}

/** The tokens' texts, joined, are `sql`. */
export function tokensOf(sql: string, lexis: Lexis = DUCKDB_LEXIS): Token[] {
  const tokens: Token[] = [];
  let done = 0;
  const add = (kind: Token['kind'], end: number): void => {
    if (end > done) tokens.push({ kind, text: sql.slice(done, end), index: done });
    done = end;
  };
  for (let found = matchFrom(lexis.opener, sql, 0); found; ) {
    const { 0: opening, index, groups } = found;
    if (groups?.word === undefined) {
      add('code', index);
      const end = endOf(sql, opening, index + opening.length, lexis);
      const kind = opening === '/*' || isLineComment(opening) ? 'comment' : 'quoted';
      add(end === undefined ? 'unclosed' : kind, end ?? sql.length);
    }
    found = matchFrom(lexis.opener, sql, Math.max(done, index + opening.length));
  }
  add('code', sql.length);
  return tokens;
}

const blanked = (text: string): string => text.replace(/[^\n]/g, ' ');

/** The same text, with each comment blanked out. */
export function withoutComments(sql: string, lexis?: Lexis): string {
  return tokensOf(sql, lexis)
    .map(({ kind, text }) => (kind === 'comment' ? blanked(text) : text))
    .join('');
}

/** A text of the same length that is safe to search: comments are spaces, and all that is quoted is quote marks. */
export function codeOnly(sql: string, lexis?: Lexis): string {
  return tokensOf(sql, lexis)
    .map(({ kind, text }) => (kind === 'code' ? text : (kind === 'comment' ? ' ' : "'").repeat(text.length)))
    .join('');
}

/** Replaces what a global `pattern` matches outside strings, quoted names and comments. */
export function replaceInCode(sql: string, pattern: RegExp, replace: (match: string) => string, lexis?: Lexis): string {
  return tokensOf(sql, lexis)
    .map(({ kind, text }) => (kind === 'code' ? text.replace(pattern, replace) : text))
    .join('');
}

/** Where the first parenthesis from `start` on has been closed. */
export function callEnd(sql: string, start: number): number {
  let depth = 0;
  for (const { 0: bracket, index } of codeOnly(sql).slice(start).matchAll(/[()]/g)) {
    depth += bracket === '(' ? 1 : -1;
    if (depth === 0) return start + index + 1;
  }
  return sql.length;
}

/** A name in some SQL, with those that dots join to it. */
export interface WrittenName {
  /** A part without quotes is in lower case. */
  path: string[];
  /** Whether a parenthesis follows it. */
  isCalled: boolean;
}

const NAME_PART = new RegExp(String.raw`"(?:[^"]|"")*"|[${LETTER}][${LETTER}\d$]*`, 'g');
const DOTTED_NAME = new RegExp(String.raw`((?:${NAME_PART.source})(?:\s*\.\s*(?:${NAME_PART.source}))*)(\s*\()?`, 'g');

/**
 * The names and keywords of a text that no parser here takes, such as a procedure. With `inBodies`, a string in dollar
 * quotes or after AS counts as SQL too.
 */
export function namesIn(sql: string, lexis?: Lexis, { inBodies = false } = {}): WrittenName[] {
  const codeOf = (text: string): string =>
    tokensOf(text, lexis)
      .map(({ kind, text: part, index }) => {
        if (kind === 'code' || part.startsWith('"')) return part;
        const [, quote, body] = /^(\$\w*\$|')(.*)\1$/s.exec(part) ?? [];
        const isBody =
          inBodies && body && (quote !== "'" || /\bas\s*$/i.test(text.slice(Math.max(0, index - 40), index)));
        return isBody ? ` ${codeOf(quote === "'" ? body.replaceAll("''", "'") : body)} ` : ' 0 ';
      })
      .join('');
  return [...codeOf(withoutComments(sql, lexis)).matchAll(DOTTED_NAME)].map(([, written = '', parenthesis]) => ({
    path: (written.match(NAME_PART) ?? []).map((part) =>
      part.startsWith('"') ? part.slice(1, -1).replaceAll('""', '"') : part.toLowerCase(),
    ),
    isCalled: parenthesis !== undefined,
  }));
}
