import { kinds } from '../../api/step-kinds.js';
import { projectKinds } from '../../project/load.js';
import { editorSchema } from '../../project/schema.js';
import { projectCommand } from '../flags/common.js';

export const command = projectCommand('schema')
  .description("print a JSON Schema of rowsmith.yaml for editors, with the keys of the project's plugins")
  .action(async (project: string | undefined) => {
    process.stdout.write(`${JSON.stringify(editorSchema(await projectKinds(project, kinds)), null, 2)}\n`);
  });
