/** Mappings use Python's regular expressions. Syntax that JavaScript would refuse or misread is translated. */

const FLAGS = /^(?:\(\?[aimsux]+\))+/;
/** An escape, a character class, or other syntax that may need translating. */
const TOKEN = /\\.|\[\^?\]?(?:\\.|[^\\\]])*\]|\(\?#[^)]*\)|\(\?P=\w+\)|\(\?P<|\(\?i:|\{,\d*\}|#.*|\s/g;
const RESPELLED = new Map(Object.entries({ '\\A': '^', '\\Z': '$', '\\z': '$', '(?P<': '(?<', '(?i:': '(?:' }));

function respelled(source: string, isVerbose: boolean): string {
  return source.replace(TOKEN, (token) => {
    if (token.startsWith('(?#') || (isVerbose && /^[#\s]/.test(token))) return '';
    if (token.startsWith('#')) return `#${respelled(token.slice(1), isVerbose)}`;
    if (token.startsWith('(?P=')) return `\\k<${token.slice(4, -1)}>`;
    return RESPELLED.get(token) ?? token.replace(/^\{,/, '{0,').replace(/^(\[\^?)\]/, '$1\\]');
  });
}

/** A case-insensitive regular expression; undefined if `source` is invalid. */
export function coursePattern(source: string): RegExp | undefined {
  const flags = FLAGS.exec(source)?.[0] ?? '';
  try {
    return new RegExp(respelled(source.slice(flags.length), flags.includes('x')), 'i');
  } catch {
    return undefined;
  }
}
