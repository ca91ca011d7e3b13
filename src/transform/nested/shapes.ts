import { scratchPath } from '../../engine/duckdb/scratch.js';
import type { Queryable } from '../../engine/duckdb/session.js';
import type { Column } from '../../engine/frame/relation.js';
import { JsonSurvey } from '../../engine/json/infer.js';
import type { Shape } from '../../engine/json/shape.js';
import { ident, literal } from '../../sql/quote.js';
import { DataError } from '../../support/errors.js';

/** The shape of a JSON column of `sql`, whose rows have a `__place`. It is surveyed unless a reader has done so. */
export async function shapeOf(scratch: Queryable, sql: string, column: Column): Promise<Shape> {
  if (column.shape) return column.shape;
  const path = scratchPath('.jsonl');
  const oneLine = `replace(replace(coalesce(cast(${ident(column.name)} as varchar), 'null'), chr(10), ' '), chr(13), ' ')`;
  await scratch.run(`
    copy (select ${oneLine} from (${sql})) to ${literal(path)}
    (format csv, header false, quote '', escape '', delimiter '\x01')`);
  const survey = new JsonSurvey({ anyValue: true });
  try {
    await survey.scan(survey.scanInParallel(path), ({ cause }) => {
      throw new DataError(cause);
    });
  } catch (error) {
    if (!(error instanceof DataError)) throw error;
    const [record] = await scratch.rows<{ place: string }>(
      `select __place as place from (${sql}) limit 1 offset ${survey.line - 1}`,
    );
    throw new DataError(`record ${record?.place}, column "${column.name}": ${error.message}`, { hint: error.hint });
  }
  return survey.shape;
}
