import { fillPlaceholders } from '../../connectors/http/placeholders.js';
import type { ApiRequest } from '../../connectors/http/request.js';
import { columnNamed } from '../../engine/frame/relation.js';
import { readRows } from '../../engine/frame/rows.js';
import { stringifyJson } from '../../engine/json/text.js';
import { type Output, single } from '../../run/graph/output.js';
import { hashOf } from '../../run/state/fingerprint.js';
import { idents } from '../../sql/quote.js';
import { DataError } from '../../support/errors.js';
import { isLoginName } from '../../support/secrets.js';

/** The placeholder for the cursor's value. */
export const CURSOR = 'cursor';
/** The name of a step's only request, and of the position from which a request without its own starts. */
export const ANY_REQUEST = 'cursor';

/** The request of one input row, or a step's only one. */
export interface RowRequest {
  /** What its position is stored under. */
  name: string;
  included?: Record<string, unknown>;
  /** Fills every placeholder in one go, so that a row's text is never taken for one. */
  fill(template: ApiRequest, cursor?: unknown): ApiRequest;
}

export const queryOf = ({ searchParams }: URL): string[][] =>
  [...searchParams].filter(([name]) => !isLoginName(name)).sort();

/** One for each distinct request that the input's rows make. `names` are the placeholders that stand for columns. */
export async function requestsFor(
  template: ApiRequest,
  names: readonly string[],
  input: Output | undefined,
  include: Readonly<Record<string, string>> | undefined,
): Promise<RowRequest[]> {
  const filler =
    (cell: (name: string) => unknown): RowRequest['fill'] =>
    (request, cursor) =>
      fillPlaceholders(request, (name) => (name === CURSOR && !names.includes(name) ? cursor : cell(name)));
  if (!input) return [{ name: ANY_REQUEST, fill: filler(() => undefined) }];
  const relation = single(input);
  if (relation.columns.length === 0) return [];
  const columns = [...new Set([...names, ...Object.values(include ?? {})].map((name) => columnNamed(relation, name)))];
  const sql = `select ${idents(columns.map(({ name }) => name))} from (${relation.sql})`;
  const requests = new Map<string, RowRequest>();
  for await (const rows of readRows({ ...relation, sql, columns })) {
    for (const row of rows) {
      const cell = (name: string): unknown => row[columnNamed(relation, name).name];
      const fill = filler((name) => {
        if ((cell(name) ?? '') !== '') return cell(name);
        throw new DataError(`a row has no value for {${name}}`, { hint: 'Filter those rows out.' });
      });
      const included =
        include && Object.fromEntries(Object.entries(include).map(([name, column]) => [name, cell(column)]));
      const { url, body } = fill(template);
      const ownBody = body && stringifyJson(body) !== stringifyJson(template.body) ? [stringifyJson(body)] : [];
      const name = hashOf([url.pathname, queryOf(url), included, ...ownBody]).slice(0, 16);
      requests.set(stringifyJson(row), { name, included, fill });
    }
  }
  return [...requests.values()];
}
