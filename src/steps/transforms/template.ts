import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { z } from 'zod';
import { startEngine } from '../../engine/duckdb/instance.js';
import { scalar, text } from '../../project/option-types.js';
import { ONE_INPUT } from '../../run/graph/action.js';
import { single } from '../../run/graph/output.js';
import { OptionError, stepKind } from '../../run/graph/step-kind.js';
import { ATTRIBUTE_NAMES, defaultAttributes } from '../../transform/template/attributes.js';
import { getYamlQueryTemplatePathMappings, isTypeName, templateAt } from '../../transform/template/folders.js';

export const template = stepKind({
  name: 'template',
  options: z.object({
    template: text.describe('A YAML template, or the name of a type such as TABLE.'),
    templates: text
      .optional()
      .describe('A folder of templates named after their types, to use before the built-in ones.'),
    attributes: z
      .partialRecord(z.enum(ATTRIBUTE_NAMES), scalar)
      .optional()
      .describe('Default attributes. One that is not set here is taken from the var of its name.'),
  }),
  async prepare({ template: name, templates, attributes }, site) {
    if (templates !== undefined && !existsSync(resolve(site.directory, templates))) {
      throw new OptionError(['templates'], `there is no folder ${templates}`);
    }
    const typename = isTypeName(name) ? name : undefined;
    const paths = getYamlQueryTemplatePathMappings({ customTemplatesPath: templates });
    const path = templateAt(name, paths);
    startEngine();
    const { loadTemplate } = await import('../../transform/template/template.js');
    const { applyTemplate } = await import('../../transform/template/apply.js');
    const compiled = await loadTemplate(path);
    return {
      role: 'compute',
      lazy: true,
      inputs: ONE_INPUT,
      files: () => [path],
      // The ids of a run only label its rows.
      vars: {
        selecting: [],
        computing: ATTRIBUTE_NAMES.filter((attribute) => !/^(workflow|last_sync)_/.test(attribute)),
      },
      run: ([input], { startedAt }) => {
        const values = defaultAttributes({ ...site.vars, ...attributes }, Date.parse(startedAt));
        return applyTemplate(compiled, single(input), values, { typename });
      },
    };
  },
});
