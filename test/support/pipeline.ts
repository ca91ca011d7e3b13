import { exporter, loader, runPipeline } from 'rowsmith';
import { folder } from './folder.js';

/** A folder in which pipelines run in this process. */
export function workplace(files: Record<string, string | Buffer> = {}, defaults = {}) {
  const place = folder(files);
  const run = (steps, options = {}) =>
    runPipeline({ name: 'test', steps }, { directory: place.path(), ...defaults, ...options });
  /** The rows of a query over the warehouse. */
  const select = async (sql: string) => {
    let rows = [];
    const keep = exporter(async (frame) => {
      rows = await frame.toRows();
    });
    await runPipeline(
      { name: 'select', steps: { rows: { sql }, keep: { code: keep, from: 'rows' } } },
      { directory: place.path(), ...defaults },
    );
    return rows;
  };
  /** Loads rows into `s.t`, and returns the load's warnings. */
  const load = async (rows, step = {}, options = {}) => {
    const record = await run(
      { rows: { code: loader(() => rows) }, keep: { load: 's.t', from: 'rows', ...step } },
      options,
    );
    return record.steps.keep.warnings.join('\n');
  };
  return { ...place, command: place.run, run, select, load };
}
