import { resolve } from 'node:path';
import { z } from 'zod';
import { listOf, text } from '../../project/option-types.js';
import { stepKind } from '../../run/graph/step-kind.js';

export const dbt = stepKind({
  name: 'dbt',
  options: z.object({
    dbt: text.describe("The folder of a dbt project, whose last build's tables and views are kept current."),
    takeOver: listOf(text)
      .optional()
      .describe(
        'Models to keep although they are incremental, or hold values from the run of dbt. Rows that their queries do not give are deleted.',
      ),
    targetPath: text.optional().describe("Where in that folder dbt writes its manifest; the project's own unless set."),
  }),
  async prepare({ dbt: folder, ...options }, site) {
    const { dbtMembers } = await import('./members.js');
    const members = await dbtMembers(resolve(site.directory, folder), options, site);
    return { members, checksHint: "Write them as tests in dbt's project." };
  },
});
