import { runPipeline } from 'rowsmith';
import { stringify } from 'yaml';
import { folder } from './folder.js';

/** A folder with a mapping and its input files, and a way to run it in this process. */
export function mapped(mapping: object | string, inputs: Record<string, string | Buffer>, others = {}) {
  const project = folder({
    'm_mapping.yaml': typeof mapping === 'string' ? mapping : stringify(mapping),
    ...Object.fromEntries(Object.entries(inputs).map(([name, content]) => [`in/${name}`, content])),
    ...others,
  });
  const map = async ({ strict, force, ...options } = {}) => {
    const steps = { map: { mapping: 'm_mapping.yaml', input: 'in', output: 'out', ...options } };
    const { warnings, details } = (await runPipeline({ steps }, { directory: project.path(), strict, force })).steps
      .map;
    return { warnings: warnings.join('\n'), ...details };
  };
  /** An entity's rows as lines, without the header. */
  const lines = (entity: string) => project.read(`out/${entity}.csv`).split('\n').slice(1, -1);
  return { ...project, map, lines };
}
