import { resolve } from 'node:path';
import { z } from 'zod';
import { sqlText } from '../../project/option-types.js';
import { stepKind } from '../../run/graph/step-kind.js';
import { intoKey, modelKeys, modelMember, readModelFile } from './define.js';

const isFile = (value: string): boolean =>
  /^[^\n']+\.(sql|[cm]?[jt]s)$/i.test(value) && !/^\s*(select|with|from)\s/i.test(value);

export const model = stepKind({
  name: 'model',
  options: z.object({
    model: sqlText.describe(
      "One SELECT in the warehouse's own SQL, a .sql file, or a .ts file whose function gives one.",
    ),
    into: intoKey,
    ...modelKeys.shape,
  }),
  async prepare({ model: written, ...keys }, site) {
    const source = isFile(written)
      ? await readModelFile(resolve(site.directory, written), site)
      : { sql: written, keys: {}, files: [] };
    return { members: [await modelMember(site.name, { ...source, keys: { ...source.keys, ...keys } }, site)] };
  },
});
