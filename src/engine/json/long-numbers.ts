import { literal } from '../../sql/quote.js';
import { NUMBER_MARK, RISKY_NUMBER } from './text.js';

/** SQL that carries long numbers through DuckDB's JSON functions, which would read them as doubles. */

/** Finds a number that DuckDB would print differently: `1.10`, `0.00001` or `-0`. */
const RESPELLED = String.raw`(?:^|[:,\[])\s*(?:-?\d+\.\d|-0)`;
const TOKENS = literal(String.raw`"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*|[^"\d-]+`);

/**
 * SQL for the document with its numbers as marked strings, if any could lose digits. With `spelling`, also if any would
 * be printed differently.
 */
export function markNumbers(json: string, spelling = false): string {
  // A warehouse's macros hold this SQL, and DuckDB 1.x cannot run an `if` that is stored in one.
  return `case
    when regexp_matches(${json}, ${literal(spelling ? `${RISKY_NUMBER}|${RESPELLED}` : RISKY_NUMBER)})
    then array_to_string(list_transform(
      regexp_extract_all(${json}, ${TOKENS}),
      lambda token: case when regexp_matches(token, '^-?\\d') then '"${NUMBER_MARK}' || token || '"' else token end
    ), '')
    else ${json}::varchar
  end`;
}

/** JSON text from a marked document, with its numbers restored. */
export function unmarkJson(json: string): string {
  return `regexp_replace(${json}, '"${NUMBER_MARK}([^"]*)"', '\\1', 'g')`;
}

/** A scalar's text from a marked document. */
export function unmarkScalar(text: string): string {
  return `replace(${text}, '${NUMBER_MARK}', '')`;
}

/** A JSON Pointer, which unlike a JSONPath can name any key. */
export function pointer(...keys: string[]): string {
  return keys.map((key) => `/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`).join('');
}
