import { ConfigError } from '../../engine/errors.js';
import { literal } from '../../engine/sql.js';

/** Format strings, such as `{first name}.{surname}`. A doubled brace stands for itself. */

export type FormatPart = string | { placeholder: string };

export function parseFormat(format: string): FormatPart[] {
  return [...format.matchAll(/\{\{|\}\}|\{([^{}]+)\}|[^{}]+|[{}]/g)].map(([text, placeholder]) => {
    if (placeholder !== undefined) return { placeholder };
    if (text === '{' || text === '}')
      throw new ConfigError(`a "${text}" stands alone`, { hint: 'Write {column} for a value, or double the brace.' });
    return text === '{{' || text === '}}' ? text.slice(1) : text;
  });
}

export function placeholdersOf(parts: readonly FormatPart[]): string[] {
  return parts.flatMap((part) => (typeof part === 'string' ? [] : part.placeholder));
}

/** A blank value adds nothing to the text. */
export function formatSql(parts: readonly FormatPart[], sqlOf: (placeholder: string) => string): string {
  const pieces = parts.map((part) => (typeof part === 'string' ? literal(part) : sqlOf(part.placeholder)));
  return `concat(${["''", ...pieces].join(', ')})`;
}
